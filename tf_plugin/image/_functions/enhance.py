"""Blending, sharpening and equalizing, for pixels from 0 to 255."""

import math
from typing import Any

import tensorflow as tf

from tf_plugin import _checks, _native
from tf_plugin._native import exports
from tf_plugin._tf import graphs
from tf_plugin.image import _arguments
from tf_plugin.image._functions.filters import mean_filter2d
from tf_plugin.image._ops.one_axis import selected
from tf_plugin.image._pixel_values import sum_dtype, truncated
from tf_plugin.image._symbolic import takes_keras_tensors, with_get_concrete_function

_MOST_BINS = 2**16


def _as_factor(factor: Any, dtype: tf.DType) -> tf.Tensor:
    if not _arguments.holds_tensors(factor):
        return tf.constant(_checks.finite("factor", factor), dtype)
    factor = tf.cast(_arguments.as_floating(factor, "factor"), dtype)
    factor = _arguments.with_shape(factor, "factor", [], "[]", ValueError)
    return _arguments.checked_finite(factor, "factor")


def _blended(start: tf.Tensor, end: tf.Tensor, factor: Any, dtype: tf.DType) -> tf.Tensor:
    factor = _as_factor(factor, dtype)
    first, second = tf.cast(start, dtype), tf.cast(end, dtype)
    if start.dtype.is_floating or end.dtype.is_floating:
        mixed = (1 - factor) * first + factor * second  # This form is exact at both ends.
    else:
        mixed = tf.round(first + factor * (second - first))
    known = tf.get_static_value(factor)
    if known is not None and 0 <= known <= 1:
        return mixed
    return selected((factor < 0) | (factor > 1), _clipped(mixed, first, second), mixed)


def _clipped(mixed: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """To the range from 0 to 255, widened to hold the pixels that each image was mixed from."""
    axes = tf.range(tf.rank(mixed))[-3:]
    lower, upper = (
        exports.copied(pick(*map(exports.copied, (first, second))))
        for pick in (tf.minimum, tf.maximum)
    )
    least = tf.minimum(tf.reduce_min(lower, axes, keepdims=True), 0)
    most = tf.maximum(tf.reduce_max(upper, axes, keepdims=True), 255)
    # A NaN pixel must not spread through the limits.
    value, low, high = map(exports.compared, (mixed, least, most))
    return selected(value < low, least, selected(value > high, most, mixed))


@takes_keras_tensors
def blend(image1: Any, image2: Any, factor: Any) -> tf.Tensor:
    """Moves from one image towards another, or beyond it.

    Args:
        image1: What a `factor` of 0 gives.
        image2: What a `factor` of 1 gives. The two shapes must broadcast.
        factor: A scalar. Below 0 or above 1, the result is clipped to the range from 0 to 255, or
            as far beyond it as the two images reach. An image is the last three axes.

    Returns:
        `image1 + factor * (image2 - image1)` in float32, rounded if both images are integers.

    Examples:
        >>> dark, light = tf.constant([[100]], tf.uint8), tf.constant([[200]], tf.uint8)
        >>> tf_plugin.image.blend(dark, light, 0.5).numpy().tolist()
        [[150.0]]
    """
    with tf.name_scope("blend"):
        start = tf.convert_to_tensor(image1, name="image1")
        end = tf.convert_to_tensor(image2, name="image2")
        if start.dtype.is_complex or end.dtype.is_complex:
            raise TypeError(f"The images must be real; got {start.dtype.name} and {end.dtype.name}")
        return _blended(start, end, factor, tf.float32)


@with_get_concrete_function
@takes_keras_tensors
def sharpness(image: Any, factor: Any, name: str | None = None) -> tf.Tensor:
    """Softens or sharpens images, as Pillow's `ImageEnhance.Sharpness` does.

    It blends a smoothed copy, whose outermost pixels are not smoothed, with the image.

    Args:
        image: `[height, width]`, with optional channels and then batch.
        factor: A scalar. 0 gives the smoothed copy and 1 the image. More than 1 sharpens, and
            clips the result as `blend` does.
        name: The name scope of the ops.

    Returns:
        Images of the same shape and dtype.

    Examples:
        >>> dot = tf.constant([[0, 0, 0], [0, 130, 0], [0, 0, 0]], tf.uint8)
        >>> [int(tf_plugin.image.sharpness(dot, factor)[1, 1]) for factor in (0, 1, 2)]
        [50, 130, 210]
    """
    with tf.name_scope(name or "sharpness"):
        images, restore_rank = _arguments.as_image_batch(image)
        dtype = sum_dtype(images.dtype)
        values = tf.cast(images, dtype)
        # The middle of the window has a weight of 5, and each of its neighbours 1.
        smooth = (9 * mean_filter2d(values, 3, "constant") + 4 * values) / 13
        if images.dtype.is_integer:
            smooth, values = truncated(smooth, images.dtype, steps=10), images
        inner = tf.ones_like(values[:1, :, :, :1], dtype)
        is_inner = mean_filter2d(inner, 3, "constant") > 0.9
        mixed = _blended(selected(is_inner, smooth, values), values, factor, dtype)
        return restore_rank(truncated(mixed, images.dtype, steps=0))


def _checked_levels(images: tf.Tensor, bins: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The pixels as indices of the histogram, and whether all are valid, as XLA cannot raise."""
    values = exports.unquantized(tf.cast(images, tf.float32))
    message = f"`image` must hold values from 0 to `bins` - 1, which is {bins - 1}"
    is_valid = tf.reduce_all((values > -1) & (values < bins))
    checks = graphs.require(is_valid, message)
    if images.dtype.is_floating:
        is_scaled = tf.reduce_any(values > 1) | tf.reduce_all(tf.equal(values, tf.floor(values)))
        message = f"`image` holds fractions from 0 to 1; multiply it by {bins - 1} to equalize it"
        checks += graphs.require(is_scaled, message)
        is_valid &= is_scaled
    values = tf.clip_by_value(graphs.after(checks, values), 0, bins - 1)
    # LiteRT counts and divides in int32 alone.
    return tf.cast(values, tf.int32 if exports.possible() else _native.index_dtype()), is_valid


@with_get_concrete_function
@takes_keras_tensors
def equalize(image: Any, bins: int = 256, name: str | None = None) -> tf.Tensor:
    """Flattens the histogram of each image and channel, as Pillow's `ImageOps.equalize` does.

    Args:
        image: `[height, width]`, with optional channels and then batch. Its values lie from 0 to
            `bins - 1`, and their fractions are dropped.
        bins: The number of levels, from 2 to 65,536.
        name: The name scope of the ops.

    Returns:
        Images of the same shape and dtype. A channel with too few pixels to spread over the levels
        keeps its values.

    Raises:
        ValueError: If the rank is invalid, or the dtype cannot hold `bins` levels.
        tf.errors.InvalidArgumentError: If a value is out of range, or the images are fractions
            from 0 to 1. XLA cannot raise: there floats become NaN, and integers are clipped.

    Examples:
        >>> tf_plugin.image.equalize([[1, 1, 1, 2, 2, 2]], bins=4).numpy().tolist()
        [[0, 0, 0, 3, 3, 3]]
    """
    with tf.name_scope(name or "equalize"):
        images, restore_rank = _arguments.as_image_batch(image)
        bins = _checks.integer("bins", bins, least=2)
        most = 2 if images.dtype == tf.bool else min(int(images.dtype.max) + 1, _MOST_BINS)
        if bins > most:
            raise ValueError(f"`bins` must be at most {most} for {images.dtype.name}; got {bins}")
        levels, is_valid = _checked_levels(images, bins)
        batch, _, _, channels = _arguments.dimensions(images)
        planes = tf.range(tf.cast(batch * channels, levels.dtype))
        entries = levels + bins * tf.reshape(planes, [batch, 1, 1, channels])
        listed = tf.reshape(entries, [-1])  # Both converters want one axis.
        counts = tf.math.unsorted_segment_sum(tf.ones_like(listed), listed, batch * channels * bins)
        counts = tf.reshape(counts, [batch * channels, bins])
        darker = tf.cumsum(counts, axis=1, exclusive=True)
        # The pixels below the brightest level are dealt out, `share` to each level.
        share = tf.reduce_max(tf.where(counts > 0, darker, 0), axis=1, keepdims=True) // (bins - 1)
        table = tf.minimum((darker + share // 2) // tf.maximum(share, 1), bins - 1)
        table = tf.where(share > 0, table, tf.range(bins, dtype=table.dtype))
        table = tf.cast(tf.reshape(table, [-1]), tf.float32)
        if images.dtype.is_floating:
            table = tf.where(is_valid, table, math.nan)
        return restore_rank(tf.cast(tf.gather(table, entries), images.dtype))
