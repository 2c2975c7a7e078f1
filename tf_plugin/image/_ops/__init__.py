"""The sampling ops, with their portable forms, gradients and rules for `tf.vectorized_map`."""
