"""What the package's own gradient rules are written with."""

from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

R = TypeVar("R", bound=Callable[..., Any])


def trusted(rule: R) -> R:
    """Marks one of this package's own rules, whose results need no checks at run time."""
    rule._tf_plugin_trusted = True  # type: ignore[attr-defined]
    return rule


def is_trusted(rule: Callable[..., Any]) -> bool:
    return hasattr(rule, "_tf_plugin_trusted")


def sum_to_shape(gradient: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    """Undoes the broadcasting of `value`."""
    if value.shape.rank == 0:
        return tf.reduce_sum(gradient)
    if value.shape.is_fully_defined() and value.shape == gradient.shape:
        return gradient
    axes = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(value), s1=tf.shape(gradient)).r0
    return tf.reshape(tf.reduce_sum(gradient, axes), tf.shape(value))
