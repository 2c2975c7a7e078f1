"""The declarations of the filters, with their portable forms and gradients."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._native import exports
from tf_plugin.image._ops.one_axis import carrier_dtype
from tf_plugin.image._pixel_values import truncated


def _margins(taps: int) -> list[int]:
    """How far a window reaches before its pixel, and after it."""
    return [(taps - 1) // 2, taps // 2]


def _paddings(height: int, width: int) -> list[list[int]]:
    return [[0, 0], _margins(height), _margins(width), [0, 0]]


def _even_if_empty(
    mirror: Callable[[tf.Tensor], tf.Tensor], values: tf.Tensor, height: int, width: int, sign: int
) -> tf.Tensor:
    """Calls a function that adds the window's margins, or removes them if `sign` is -1.

    TensorFlow's mirrors refuse empty images, so those get pixels, which are cut off afterwards.
    Padding other images by nothing, and slicing all of them, copies nothing.
    """
    growth = [0, sign * (height - 1), sign * (width - 1), 0]
    known = [x if x is None else x + more for x, more in zip(values.shape, growth, strict=True)]
    if all(known) and all(values.shape):
        return mirror(values)
    shape = tf.shape(values) + growth
    is_empty = 1 - tf.minimum(tf.reduce_min(tf.minimum(shape, tf.shape(values))), 1)
    extra = is_empty * tf.constant([[0, 1], [0, height], [0, width], [0, 1]])
    result = tf.slice(mirror(tf.pad(values, extra)), [0] * 4, shape)
    # LiteRT has no EnsureShape.
    return tf.reshape(result, [shape[axis] if x is None else x for axis, x in enumerate(known)])


def _padded(pixels: tf.Tensor, height: int, width: int, padding: str, fill: Any) -> tf.Tensor:
    paddings = _paddings(height, width)
    if padding == "constant":
        fill = tf.stop_gradient(tf.cast(fill, pixels.dtype))
        return tf.pad(pixels, paddings, constant_values=fill)
    return _even_if_empty(lambda x: tf.pad(x, paddings, padding), pixels, height, width, 1)


def _shifts(padded: tf.Tensor, taps: int, axis: int) -> list[tf.Tensor]:
    """What each tap along the axis reads."""
    whole = (slice(None),) * axis
    return [padded[(*whole, slice(tap, tap + 1 - taps or None))] for tap in range(taps)]


def _separable(pixels: tf.Tensor, down: Any, across: Any, fill: Any, padding: str) -> tf.Tensor:
    down, across = (tf.unstack(tf.stop_gradient(weights)) for weights in (down, across))
    sums = _padded(tf.cast(pixels, down[0].dtype), len(down), len(across), padding, fill)
    for axis, weights in ((1, down), (2, across)):
        shifts = _shifts(sums, len(weights), axis)
        sums = tf.add_n([shift * weight for shift, weight in zip(shifts, weights, strict=True)])
    return truncated(sums, pixels.dtype, len(down) + len(across))


def _separable_gradient(op: tf.Operation, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    """The reversed weights give the gradient of the padded pixels, which is then folded back."""
    _, down, across, _ = op.inputs
    padding = _native.attributes_of(op)["padding"]
    height, width = down.shape[0], across.shape[0]
    paddings = _paddings(height, width)
    spread = tf.convert_to_tensor(upstream)
    zero = tf.zeros([], spread.dtype)
    spread = tf.pad(spread, [margins[::-1] for margins in paddings])
    spread = SEPARABLE_FILTER(spread, down[::-1], across[::-1], zero, padding="constant")
    if padding == "constant":
        folded = spread[tuple(slice(before, -after or None) for before, after in paddings)]
    else:
        options = {"paddings": paddings, "mode": padding.upper()}
        folded = _even_if_empty(
            lambda x: tf.raw_ops.MirrorPadGrad(input=x, **options), spread, height, width, -1
        )
    return [folded, None, None, None]


def _by_rank(
    pixels: tf.Tensor, fill: Any, height: int, width: int, rank: int, padding: str
) -> tf.Tensor:
    values = tf.cast(pixels, carrier_dtype(pixels.dtype)) if pixels.dtype == tf.uint8 else pixels
    columns = tf.stack(_shifts(_padded(values, height, width, padding, fill), height, 1), -1)
    windows = tf.stack(_shifts(columns, width, 2), -1)
    windows = tf.reshape(windows, tf.concat([tf.shape(pixels), [height * width]], 0))
    place = height * width - rank  # Counted from the largest, which is 1.
    if not pixels.dtype.is_floating:
        return tf.cast(tf.math.top_k(windows, place).values[..., -1], pixels.dtype)
    is_nan = tf.math.is_nan(exports.compared(windows))
    ordered = tf.where(is_nan, tf.constant(float("inf"), pixels.dtype), windows)
    takes_nan = tf.reduce_sum(tf.cast(is_nan, tf.float32), -1) >= place
    nan = tf.constant(float("nan"), pixels.dtype)
    return tf.where(takes_nan, nan, exports.copied(tf.math.top_k(ordered, place).values[..., -1]))


def _rank_gradient(op: tf.Operation, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    """It goes to the pixel that was chosen, which the kernel never identifies."""
    pixels, fill = op.inputs
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(pixels)
        chosen = _by_rank(pixels, fill, **_native.attributes_of(op))
    return [tape.gradient(chosen, pixels, tf.convert_to_tensor(upstream)), None]


SEPARABLE_FILTER = _native.NativeOp(
    "SeparableFilter", portable=_separable, gradient=_separable_gradient
)
RANK_FILTER = _native.NativeOp("RankFilter", portable=_by_rank, gradient=_rank_gradient)
