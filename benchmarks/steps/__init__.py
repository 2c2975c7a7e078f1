"""Whole steps of training and prediction, beside Keras and PyTorch."""
