"""The portable form along one axis: which pixels a position reads, and how they are blended.

Positions are finite and axes are not empty.
"""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_plugin._native import exports

FILL_INDEX = -1
# The pixels that an interpolation reads, counted from the one at or before the position.
STEPS = {"bilinear": (0, 1), "bicubic": (-1, 0, 1, 2)}


def is_finite(value: tf.Tensor) -> tf.Tensor:
    return tf.abs(value) < math.inf  # LiteRT has no IsFinite.


def _is_extreme(value: tf.Tensor) -> tf.Tensor:
    """Whether it is not finite, without the constant infinity that int8 cannot hold."""
    difference = value - value
    return tf.not_equal(difference, difference)


def wide_dtype(dtype: tf.DType) -> tf.DType:
    """The dtype in which pixels are blended."""
    return tf.float32 if dtype.size <= 2 or dtype == tf.float32 else tf.float64


def carrier_dtype(dtype: tf.DType) -> tf.DType:
    """The dtype in which pixels are moved: gradients add up in it, and LiteRT can select on it."""
    if dtype.is_integer and dtype.size <= 2 and exports.possible():
        return tf.int32  # LiteRT may quantize floats, which would change a mask's labels.
    return tf.float32 if dtype.size <= 2 else dtype


def selected(condition: tf.Tensor, pixels: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    """`tf.where` for any pixels. Unlike `exports.where`, it is also right in int8."""
    if not exports.possible():
        return tf.where(condition, pixels, others)

    carrier = carrier_dtype(pixels.dtype)
    if not pixels.dtype.is_floating:
        chosen = tf.where(condition, tf.cast(pixels, carrier), tf.cast(others, carrier))
        return tf.cast(chosen, pixels.dtype)

    def zero_unless(is_chosen: tf.Tensor, side: tf.Tensor) -> tf.Tensor:
        values = tf.cast(side, carrier)
        finite = exports.where(~is_chosen & _is_extreme(values), tf.zeros([], carrier), values)
        return finite * tf.cast(is_chosen, carrier)

    # A sum, since LiteRT may clip both sides of a selection to the range of its result.
    return tf.cast(zero_unless(condition, pixels) + zero_unless(~condition, others), pixels.dtype)


def or_else(valid: tf.Tensor, index: tf.Tensor, otherwise: int) -> tf.Tensor:
    return tf.where(valid, index, tf.constant(otherwise, index.dtype))


def period(size: Any, mode: str) -> Any:
    """For the wrap, reflect and mirror modes."""
    if mode == "mirror":
        return max(2 * size - 2, 1) if isinstance(size, int) else tf.maximum(2 * size - 2, 1)
    return size if mode == "wrap" else 2 * size


def _remainder(position: tf.Tensor, size: Any, mode: str) -> tf.Tensor:
    """Exact, with the sign of `position`."""
    distance, repeat = tf.abs(position), tf.cast(period(size, mode), position.dtype)
    if exports.possible():  # tf2onnx divides floats and multiplies again, which rounds.
        distance %= repeat * 2.0**30
        whole = tf.floor(distance)
        rest = tf.cast(whole, tf.int64) % tf.cast(repeat, tf.int64)
        distance = tf.cast(rest, position.dtype) + (distance - whole)
    else:
        distance %= repeat
    return tf.where(position < 0, -distance, distance)


def nearest_index(
    position: tf.Tensor, size: Any, mode: str, dtype: tf.DType = tf.int32
) -> tf.Tensor:
    side = tf.cast(size, position.dtype)
    inside = (position > -0.5) & (position - side < -0.5)
    if mode == "wrap":
        position = _remainder(position, size, mode)
        position = tf.where(position < 0, position + side, position)
    else:
        if mode in ("reflect", "mirror"):
            repeated_edge = float(mode == "reflect")
            position = _remainder(position, size, mode)
            position = tf.where(position < 0, -repeated_edge - position, position)
            turned = (tf.cast(period(size, mode), position.dtype) - position) - repeated_edge
            position = tf.minimum(position, turned)
        position = tf.minimum(tf.maximum(position, 0), side - 1)
    whole = tf.floor(position)
    index = tf.cast(whole, dtype) + tf.cast(position - whole >= 0.5, dtype)
    if mode == "constant":
        return or_else(inside, index, FILL_INDEX)
    return or_else(index < size, index, 0)


def as_index(
    whole: tf.Tensor, size: Any, mode: str, reach: Any = 0, dtype: tf.DType = tf.int32
) -> tf.Tensor:
    """An index from which the next `reach` pixels and their neighbours are as from `whole`."""
    if mode in ("constant", "nearest"):
        least, most = (tf.cast(limit, whole.dtype) for limit in (-4 - reach, size + 2))
        return tf.cast(tf.minimum(tf.maximum(whole, least), most), dtype)
    return tf.cast(_remainder(whole, size, mode), dtype)


def extend(index: tf.Tensor, size: Any, mode: str) -> tf.Tensor:
    """The pixel that stands at `index` once the image is extended without end."""
    if mode == "constant":
        return or_else((index >= 0) & (index < size), index, FILL_INDEX)
    if mode == "nearest":
        return tf.minimum(tf.maximum(index, 0), size - 1)
    index = exports.remainder(index, period(size, mode))
    return tf.where(index < size, index, period(size, mode) - index - int(mode == "reflect"))


def blend(values: Sequence[tf.Tensor], fraction: tf.Tensor) -> tf.Tensor:
    """Interpolates the values at `STEPS`, exactly where they are equal or the fraction is zero."""
    f, g = fraction, 1 - fraction
    if len(values) == 2:
        start, end = values
        result = start + f * (end - start)
        if exports.possible():
            # A weight of zero would make NaN of an infinite `start`.
            return _exported(result, tf.maximum(g, 2.0**-126) * start + f * end, start, f)
        overflowed = is_finite(start) & is_finite(end)
        extreme = tf.where(overflowed, g * start + f * end, start + end)
    else:  # Catmull-Rom.
        before, start, end, after = values
        weights = -0.5 * f * g * g, 0.5 * f * (1 + f * (4 - 3 * f)), -0.5 * g * f * f
        a, b, c = (w * (v - start) for w, v in zip(weights, (before, end, after), strict=True))
        result = extreme = start + ((a + b) + c)
        if exports.possible():
            return _exported(result, result, start, f)
    # Only infinities, NaN and overflow take the second branch.
    return tf.where(is_finite(result), result, tf.where(f > 0, extreme, start))


def _exported(
    result: tf.Tensor, extreme: tf.Tensor, start: tf.Tensor, fraction: tf.Tensor
) -> tf.Tensor:
    """The same choice, with conditions that are never true in int8."""
    is_extreme = _is_extreme(result)
    if extreme is not result:
        result = tf.where(is_extreme, extreme, result)
    is_start = is_extreme & ~(fraction > 0)
    # A product, or LiteRT would clip `start` itself to the range of the result.
    return exports.where(is_start, start * tf.cast(is_start, start.dtype), result)


def to_pixels(blended: tf.Tensor, dtype: tf.DType, round_integers: bool) -> tf.Tensor:
    if dtype.is_floating:
        return tf.cast(blended, dtype)
    if round_integers:
        blended = tf.where(exports.compared(blended) < 0, blended - 0.5, blended + 0.5)
    clipped = tf.minimum(tf.maximum(blended, float(dtype.min)), float(dtype.max))
    if dtype == tf.int64:  # Its limit rounds up to a float64 that it cannot hold.
        return tf.where(clipped < 2.0**63, tf.cast(clipped, dtype), dtype.max)
    return tf.cast(clipped, dtype)
