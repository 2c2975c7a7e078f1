"""Trees in memory, and batches of them."""
