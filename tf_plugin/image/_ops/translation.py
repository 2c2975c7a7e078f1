"""The portable form of one translation for a whole batch: padding and slices, with no gather."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin._native import exports
from tf_plugin._tf import graphs
from tf_plugin.image._arguments import MAX_SIDE, Sampling, dimensions
from tf_plugin.image._ops import one_axis

# A transform's t2 and t5: floats where constant, else float32 scalars.
Shift = tuple[Any, Any]


def of_transforms(known: Any) -> Shift | None:
    """The shift, if `known` is an array of transforms that are all the same translation."""
    if known is None or np.size(known) == 0:
        return None
    rows = np.asarray(known, np.float32).reshape(-1, 8)
    x, y = float(rows[0, 2]), float(rows[0, 5])
    # Further out, float32 coordinates are not the column plus the offset.
    exact = abs(x) < MAX_SIDE / 2 and abs(y) < MAX_SIDE / 2
    return (x, y) if exact and (rows == [1, 0, x, 0, 1, y, 0, 0]).all() else None


def of_translations(known: Any, transforms: tf.Tensor) -> Shift | None:
    if known is not None:
        return of_transforms(
            [[1, 0, -dx, 0, 1, -dy, 0, 0] for dx, dy in np.reshape(known, (-1, 2))]
        )
    # A run-time offset needs Roll, which only XLA makes cheap and which LiteRT lacks.
    if transforms.shape[0] == 1 and graphs.tracing_for_xla():
        return transforms[0, 2], transforms[0, 5]
    return None


def _is_whole(offset: Any) -> bool:
    return isinstance(offset, float) and offset.is_integer()


def _blends(shift: Shift, sampling: Sampling) -> bool:
    return sampling.interpolation != "nearest" and not all(map(_is_whole, shift))


def applies(
    images: tf.Tensor, shift: Shift, size: Sequence[Any], fill: tf.Tensor, sampling: Sampling
) -> bool:
    # tf2onnx would spread a NaN when it selects between two slices, or a fill that it cannot see.
    selects = sampling.interpolation == "nearest" and not all(map(_is_whole, shift))
    if exports.possible() and (selects or tf.get_static_value(fill) is None):
        return False
    # Only through XLA can a GPU pad or reverse int64.
    if images.dtype == tf.int64 and (_blends(shift, sampling) or not graphs.tracing_for_xla()):
        return False
    sides = [*images.shape[1:3], *size]
    return sampling.fill_mode == "constant" or all(isinstance(side, int) and side for side in sides)


def translate(
    images: tf.Tensor, shift: Shift, size: Sequence[Any], fill: tf.Tensor, sampling: Sampling
) -> tf.Tensor:
    blends = _blends(shift, sampling)
    carrier = one_axis.wide_dtype(images.dtype) if blends else one_axis.carrier_dtype(images.dtype)
    values, fill = tf.cast(images, carrier), tf.cast(fill, carrier)
    if not isinstance(shift[0], float):
        defined = one_axis.is_finite(shift[0]) & one_axis.is_finite(shift[1])
        values = tf.where(defined, values, fill)
        shift = tf.where(defined, shift[0], 0.0), tf.where(defined, shift[1], 0.0)
        if not blends and images.dtype.is_floating:  # A zero gradient, not None.
            values = tf.where(False, tf.cast(shift[0] + shift[1], carrier), values)
    values = _shift_axis(values, 2, shift[0], size[1], fill, sampling)
    values = _shift_axis(values, 1, shift[1], size[0], fill, sampling)
    pixels = one_axis.to_pixels(values, images.dtype, sampling.round_integers) if blends else values
    values = tf.cast(pixels, images.dtype)
    static_size = [side if isinstance(side, int) else None for side in size]
    values.set_shape([images.shape[0], *static_size, images.shape[3]])
    return values


def _along(axis: int, vector: tf.Tensor) -> tf.Tensor:
    return vector[:, None, None] if axis == 1 else vector[:, None]


def _at(axis: int, value: Any, others: Any) -> list[Any]:
    return [value if i == axis else others for i in range(4)]


def _slice(values: tf.Tensor, axis: int, start: Any, length: Any) -> tf.Tensor:
    if graphs.tracing_for_xla():  # There the gradient of Slice has no gradient itself.
        return values[tuple(_at(axis, slice(start, start + length), slice(None)))]
    return tf.slice(values, _at(axis, start, 0), _at(axis, length, -1))


def _roll_and_slice(values: tf.Tensor, axis: int, start: tf.Tensor, length: Any) -> tf.Tensor:
    """Becomes a dynamic slice. Given a run-time start, Slice would compile anew for each value."""
    return _slice(tf.roll(values, -start, axis), axis, 0, length)


def _shift_axis(
    values: tf.Tensor, axis: int, offset: Any, length: Any, fill: tf.Tensor, sampling: Sampling
) -> tf.Tensor:
    size, mode = dimensions(values)[axis], sampling.fill_mode
    if isinstance(offset, float):
        whole = start = math.floor(offset)
    else:
        whole = tf.stop_gradient(tf.floor(offset))
        start = one_axis.as_index(whole, size, mode, reach=length)
    if _is_whole(offset):
        return _window(values, axis, start, length, fill, mode)

    steps = one_axis.STEPS.get(sampling.interpolation, (0, 1))
    window = _window(values, axis, start + steps[0], length + len(steps) - 1, fill, mode)
    slices = [_slice(window, axis, i, length) for i in range(len(steps))]
    # Worked out for each pixel, so that rounding and ties are those of the general form.
    pixel = tf.range(length)
    position, before = (tf.cast(pixel, tf.float32) + x for x in (offset, whole))
    if sampling.interpolation == "nearest":
        first = one_axis.extend(pixel + start, size, mode)
        is_first = tf.equal(one_axis.nearest_index(position, size, mode), first)
        return tf.where(_along(axis, is_first), *slices)
    fraction = tf.cast(position, values.dtype) - tf.cast(before, values.dtype)
    return one_axis.blend(slices, _along(axis, exports.unquantized(fraction)))


def _window(
    values: tf.Tensor, axis: int, start: Any, length: Any, fill: tf.Tensor, mode: str
) -> tf.Tensor:
    """`length` pixels from `start` on, along the endlessly extended axis."""
    size = dimensions(values)[axis]
    cut = _slice if isinstance(start, int) else _roll_and_slice
    static = all(isinstance(number, int) for number in (start, length, size))
    if mode not in ("constant", "nearest"):
        period = one_axis.period(size, mode)
        if period > size:
            back = _slice(tf.reverse(values, [axis]), axis, int(mode == "mirror"), period - size)
            values = tf.concat([values, back], axis)
        start %= period
        repeats = math.ceil(((start if static else 0) + length) / period)
        return cut(tf.concat([values] * repeats, axis), axis, start, length)

    if static:
        start = min(max(start, -length), size)
        before, after = max(-start, 0), max(start + length - size, 0)
    else:
        start = tf.minimum(tf.maximum(start, -length), size)
        before = after = length
    if mode == "nearest":
        first = [tf.tile(_slice(values, axis, 0, 1), _at(axis, before, 1))] if before else []
        last = [tf.tile(_slice(values, axis, size - 1, 1), _at(axis, after, 1))] if after else []
        return cut(tf.concat([*first, values, *last], axis), axis, start + before, length)
    padded = tf.pad(values, _at(axis, [before, after], [0, 0]))
    # Not Pad's own constant, which has no gradient and cannot differ by channel.
    inside = one_axis.extend(tf.range(length) + start, size, mode) >= 0
    window = exports.copied(cut(padded, axis, start + before, length))
    return tf.where(_along(axis, inside), window, fill)
