"""The samplers: their steps in both forms, for Keras and for TensorFlow 1."""
