"""`fuse`, for functions and for Keras's models, layers, losses and metrics."""

import functools
from typing import Any

import keras

from tf_plugin.elementwise._backend import resolve
from tf_plugin.elementwise._fused_function import Backends, FusedFunction
from tf_plugin.elementwise._fused_keras import FusedLoss, FusedMetric, FusedModel


def fuse(fn: Any = None, backends: Backends = ()) -> Any:
    """Replaces each element-wise region of a function or Keras model by one native op.

    It is also a decorator, with or without `backends`.

    Args:
        fn: A function, or a Keras model, layer, loss or metric.
        backends: Where to send the ops, in order of preference. The built-in backend comes last.

    Returns:
        Something that is used as `fn` is, shares its variables, and has an `explain` method.

    Example:
        >>> import tensorflow as tf
        >>> scale = fuse(lambda x, y: tf.nn.relu(x + y) * 2)
        >>> scale(tf.constant([-3.0, 1.0]), tf.constant(1.0)).numpy().tolist()
        [0.0, 4.0]
    """
    if fn is None:
        return functools.partial(fuse, backends=resolve(backends))
    if isinstance(fn, keras.Layer):
        return FusedModel(fn, backends)
    if isinstance(fn, keras.Loss):
        return FusedLoss(fn, backends)
    if isinstance(fn, keras.Metric):
        return FusedMetric(fn, backends)
    if not callable(fn):
        raise TypeError(f"`fn` must be a function or a Keras model; got {fn!r}")
    return FusedFunction(fn, backends)
