"""Batches of trees, as `tf.data` pipelines."""
