"""The ops of a region that work along axes. A reduction keeps its axes, with size 1."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tf_plugin._regions.program import Value


class AxisOperation(NamedTuple):
    portable: Callable[[tf.Tensor, list[int]], tf.Tensor]
    # Computes the operand's gradient from the result's gradient, the result, the operand and axes.
    derivative: Callable[[Value, Value, Value, int], Value] | None


def axes_in(mask: int) -> list[int]:
    """The axes of a mask as negative numbers, from the last axis backwards."""
    return [-1 - bit for bit in range(mask.bit_length()) if mask >> bit & 1]


def _reduction(reduce: Callable[..., tf.Tensor]) -> Callable[[tf.Tensor, list[int]], tf.Tensor]:
    return lambda x, axes: reduce(x, tf.constant(axes, tf.int32), keepdims=True)


def _shared_by_ties(g: Value, out: Value, x: Value, axes: int) -> Value:
    chosen = x("equal", out)
    return chosen("where", g / chosen.along("reduce_sum", axes), 0)


def _drop_axes(x: tf.Tensor, axes: list[int]) -> tf.Tensor:
    return tf.squeeze(x, axes) if axes else x


def _insert_axes(x: tf.Tensor, axes: list[int]) -> tf.Tensor:
    for axis in axes:
        x = tf.expand_dims(x, axis)
    return x


def _axes_size(x: tf.Tensor, axes: list[int]) -> tf.Tensor:
    sizes = tf.shape(x, tf.int64)
    return tf.reduce_prod([sizes[axis] for axis in axes])


AXIS_TABLE = {
    "reduce_sum": AxisOperation(
        _reduction(tf.reduce_sum), lambda g, _, x, __: g("broadcast_like", x)
    ),
    "reduce_max": AxisOperation(_reduction(tf.reduce_max), _shared_by_ties),
    "reduce_min": AxisOperation(_reduction(tf.reduce_min), _shared_by_ties),
    "drop_axes": AxisOperation(_drop_axes, lambda g, _, __, axes: g.along("insert_axes", axes)),
    "insert_axes": AxisOperation(_insert_axes, lambda g, _, __, axes: g.along("drop_axes", axes)),
    "axes_size": AxisOperation(_axes_size, None),
}
