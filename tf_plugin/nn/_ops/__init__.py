"""The native ops of layers, each with its portable form and its gradient."""
