"""Element-wise regions: the table of ops, and how regions are found and run."""
