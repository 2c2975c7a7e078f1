"""Finds what the native ops can compute in a traced call, and replaces it."""
