"""Checks of values that are known only at run time. Each gives ops to depend on."""

import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_plugin._tf.graphs.state import tracing_for_xla


def require(valid: tf.Tensor, *message: Any) -> list[tf.Operation]:
    """Raises `InvalidArgumentError` unless all of `valid` is true. Code under XLA cannot raise."""
    if tracing_for_xla():
        return []
    return [tf.debugging.Assert(tf.reduce_all(valid), list(message), summarize=20)]


def require_sizes(actual: tf.Tensor, expected: tf.Tensor, message: str) -> list[tf.Operation]:
    """Requires equal sizes, which XLA can check too, since its compiler knows them."""
    equal = tf.raw_ops.Equal(x=actual, y=expected, incompatible_shape_error=False)
    equal = tf.reduce_all(equal) & tf.equal(tf.size(actual), tf.size(expected))
    if not tracing_for_xla():
        return require(equal, f"{message}:", expected, "got", actual)
    # The compiler's error names the op whose shape is wrong.
    empty = tf.zeros([1 - tf.cast(equal, tf.int32)])
    return [tf.ensure_shape(empty, [0], name="_".join(re.findall(r"\w+", message))).op]


def after(checks: Sequence[tf.Operation], value: tf.Tensor) -> tf.Tensor:
    if not checks:
        return value
    with tf.control_dependencies(checks):
        return tf.identity(value)
