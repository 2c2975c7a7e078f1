"""The warp in stock TensorFlow ops."""

from typing import Any

import tensorflow as tf

from tf_plugin.image._arguments import dimensions

_FILL_INDEX = -1


def projective_warp(
    images: tf.Tensor,
    transforms: tf.Tensor,
    output_shape: tf.Tensor,
    fill: tf.Tensor,
    interpolation: str,
    fill_mode: str,
) -> tf.Tensor:
    known = tf.get_static_value(output_shape, partial=True)
    height, width = (
        output_shape[axis] if known is None or known[axis] is None else int(known[axis])
        for axis in range(2)
    )
    x = tf.cast(tf.range(width), tf.float32)[None, None, :]
    y = tf.cast(tf.range(height), tf.float32)[None, :, None]
    rows = tf.broadcast_to(transforms, [dimensions(images)[0], 8], name="transforms_for_each_image")
    t = [entry[:, None, None] for entry in tf.unstack(rows, 8, axis=1)]
    k = (t[6] * x + t[7] * y) + 1
    u = ((t[0] * x + t[1] * y) + t[2]) / k
    v = ((t[3] * x + t[4] * y) + t[5]) / k
    return sample(images, u, v, fill, interpolation, fill_mode)


def sample(
    images: tf.Tensor, u: tf.Tensor, v: tf.Tensor, fill: tf.Tensor, interpolation: str, mode: str
) -> tf.Tensor:
    """Reads each image at columns `u` and rows `v`, both `[batch, rows, columns]`."""
    batch, height, width, channels = dimensions(images)
    defined = tf.math.is_finite(u) & tf.math.is_finite(v)
    if not (isinstance(height, int) and isinstance(width, int) and height and width):
        # An empty image gets a pixel to gather, which the fill then replaces.
        defined &= (height > 0) & (width > 0)
        spare = [tf.maximum(1 - side, 0) for side in (height, width)]
        images = tf.pad(images, [[0, 0], [0, spare[0]], [0, spare[1]], [0, 0]])
        height, width = height + spare[0], width + spare[1]
    if fill.shape.rank == 2:
        fill = fill[:, None, None]
    u, v = tf.where(defined, u, 0.0), tf.where(defined, v, 0.0)
    flat = tf.reshape(images, [batch, height * width, channels])

    def read(row: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
        inside = defined & (row >= 0) & (column >= 0)
        pixels = tf.gather(flat, tf.where(inside, row * width + column, 0), axis=1, batch_dims=1)
        return tf.where(inside[..., None], pixels, fill)

    if interpolation == "nearest":
        return read(_nearest_index(v, height, mode), _nearest_index(u, width, mode))

    wide = tf.float32 if images.dtype.size <= 2 or images.dtype == tf.float32 else tf.float64
    rows, down = _neighbours(v, height, mode, wide)
    columns, across = _neighbours(u, width, mode, wide)
    if images.dtype == tf.int64:  # Only the pixels that count may bound the result.
        rows[1] = tf.where(down > 0, rows[1], rows[0])
        columns[1] = tf.where(across > 0, columns[1], columns[0])
    pixels = [read(row, column) for row in rows for column in columns]
    top_left, top_right, bottom_left, bottom_right = (tf.cast(pixel, wide) for pixel in pixels)
    top = _interpolate(top_left, top_right, across[..., None])
    bottom = _interpolate(bottom_left, bottom_right, across[..., None])
    blend = _interpolate(top, bottom, down[..., None])
    if images.dtype != tf.int64:
        return tf.cast(blend, images.dtype)
    # Beyond 2^53 float64 rounds, possibly out of range. The neighbours bound the true value.
    least, most = tf.reduce_min(pixels, axis=0), tf.reduce_max(pixels, axis=0)
    result = tf.where(blend >= tf.cast(most, wide), most, tf.cast(blend, tf.int64))
    return tf.where(blend <= tf.cast(least, wide), least, result)


def _remainder(position: tf.Tensor, period: tf.Tensor) -> tf.Tensor:
    """Exact, with the sign of `position`."""
    return tf.sign(position) * (tf.abs(position) % period)


def _nearest_index(position: tf.Tensor, size: Any, mode: str) -> tf.Tensor:
    side = tf.cast(size, tf.float32)
    inside = (position > -0.5) & (position - side < -0.5)
    if mode == "wrap":
        position %= side
    else:
        if mode == "reflect":
            position = _remainder(position, 2 * side)
            position = tf.where(position < 0, -1 - position, position)
            position = tf.where(position < side, position, (2 * side - position) - 1)
        position = tf.clip_by_value(position, 0.0, side - 1)
    whole = tf.floor(position)
    index = tf.cast(whole, tf.int32) + tf.cast(position - whole >= 0.5, tf.int32)
    if mode == "constant":
        return tf.where(inside, index, _FILL_INDEX)
    return tf.where(index < size, index, 0)


def _neighbours(
    position: tf.Tensor, size: Any, mode: str, wide: tf.DType
) -> tuple[list[tf.Tensor], tf.Tensor]:
    """The indices on either side of `position`, and how far it lies towards the second."""
    side = tf.cast(size, tf.float32)
    whole = tf.floor(position)
    fraction = tf.cast(position, wide) - tf.cast(whole, wide)
    if mode in ("constant", "nearest"):
        whole = tf.clip_by_value(whole, -2.0, side)
    else:
        whole = _remainder(whole, 2 * side)
    low = tf.cast(whole, tf.int32)
    return [_extend(index, size, mode) for index in (low, low + 1)], fraction


def _extend(index: tf.Tensor, size: Any, mode: str) -> tf.Tensor:
    """The pixel that stands at `index` once the image is extended without end."""
    if mode == "constant":
        return tf.where((index >= 0) & (index < size), index, _FILL_INDEX)
    if mode == "nearest":
        return tf.clip_by_value(index, 0, size - 1)
    if mode == "wrap":
        return index % size
    index %= 2 * size
    return tf.minimum(index, 2 * size - 1 - index)


def _interpolate(a: tf.Tensor, b: tf.Tensor, fraction: tf.Tensor) -> tf.Tensor:
    # The first form keeps flat regions exact. The rest is for infinities, NaN and overflow.
    blend = a + fraction * (b - a)
    overflowed = tf.math.is_finite(a) & tf.math.is_finite(b)
    extreme = tf.where(overflowed, (1 - fraction) * a + fraction * b, a + b)
    return tf.where(tf.math.is_finite(blend), blend, tf.where(fraction > 0, extreme, a))
