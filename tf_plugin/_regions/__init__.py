"""Element-wise regions: the table of ops, how regions are found and run, and calls of C."""
