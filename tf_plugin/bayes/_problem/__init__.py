"""What is sampled: the data, the network, the prior and their joint density."""
