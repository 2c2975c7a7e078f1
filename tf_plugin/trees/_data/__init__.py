"""Trees in memory."""
