"""Brings targets and predictions to the same dtype and rank, for losses and metrics."""

from typing import Any

import tensorflow as tf


def floats(values: Any, dtype: Any) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(values, dtype_hint=dtype), dtype)


def same_rank(y_true: tf.Tensor, y_pred: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Otherwise shapes such as [n] and [n, 1] would broadcast, and pair all examples."""
    true, predicted = y_true.shape, y_pred.shape
    if true.rank is None or predicted.rank is None:
        return y_true, y_pred
    if predicted.rank == true.rank + 1 and (predicted[-1] == 1 or true.rank == 1):
        return y_true[..., None], y_pred
    if true.rank == predicted.rank + 1 and true[-1] == 1:
        return y_true, y_pred[..., None]
    return y_true, y_pred
