"""The sampling ops in stock TensorFlow ops."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin import _native
from tf_plugin._native import exports
from tf_plugin.image import _arguments
from tf_plugin.image._arguments import Sampling, as_sampling, dimensions
from tf_plugin.image._fill import cast_fill
from tf_plugin.image._ops import antialias, one_axis, translation
from tf_plugin.image._ops.reading import reader

# A caller in Python says whether the warp is one translation. XLA does not, but its constants
# show it, and no gradient is taken through those.
FROM_CONSTANTS: Any = object()


def shift_of(shift: Any, images: tf.Tensor, transforms: tf.Tensor) -> translation.Shift | None:
    if shift is not FROM_CONSTANTS:
        return shift
    _arguments.with_shape(transforms, "transforms", [None, 8], "[batch, 8]")
    _arguments.check_one_for_each_image(transforms, "transforms", images)
    return translation.of_transforms(tf.get_static_value(transforms))


def is_translation(*inputs: tf.Tensor, shift: Any = FROM_CONSTANTS, **_: Any) -> bool:
    """XLA then fuses the pad and slice with their neighbours."""
    return shift_of(shift, *inputs[:2]) is not None


def warp(
    images: tf.Tensor,
    transforms: tf.Tensor,
    output_shape: tf.Tensor,
    fill: tf.Tensor,
    shift: Any = FROM_CONSTANTS,
    flow: tf.Tensor | None = None,
    **attributes: Any,
) -> tf.Tensor:
    """`ProjectiveWarp`, and the stock op, whose fill is always float32.

    `flow` is as for `AugmentImages`, and needs `shift=None`.
    """
    fill, sampling = cast_fill(fill, images.dtype), as_sampling(**attributes)
    shift = shift_of(shift, images, transforms)
    known_fill = tf.get_static_value(fill) if exports.possible() else None
    if known_fill is not None and not np.isfinite(known_fill).all():
        images = exports.unquantized(images)  # int8 has no such fill.
    known = tf.get_static_value(output_shape, partial=True)
    height, width = (
        output_shape[axis] if known is None or known[axis] is None else int(known[axis])
        for axis in range(2)
    )
    size = height, width
    if shift is not None and translation.applies(images, shift, size, fill, sampling):
        return translation.translate(images, shift, size, broadcastable(fill), sampling)

    x = tf.cast(tf.range(width), tf.float32)[None, None, :]
    y = tf.cast(tf.range(height), tf.float32)[None, :, None]
    rows, batch = transforms, dimensions(images)[0]
    # A converter can fold the positions of a constant transform, unless they depend on the batch.
    if rows.shape[0] != 1 or sampling.antialias or not exports.possible():
        rows = tf.broadcast_to(rows, [batch, 8], name="transforms_for_each_image")
    t = [entry[:, None, None] for entry in tf.unstack(rows, 8, axis=1)]
    k = unbent_k = (t[6] * x + t[7] * y) + 1
    if flow is not None:
        x, y = x + flow[..., 0], y + flow[..., 1]
        k = (t[6] * x + t[7] * y) + 1
    numerators = (t[0] * x + t[1] * y) + t[2], (t[3] * x + t[4] * y) + t[5]
    defined = one_axis.is_finite(numerators[0] / k) & one_axis.is_finite(numerators[1] / k)
    # Divided again without the undefined pixels, which would make the gradient NaN.
    k = exports.where(defined, k, 1.0)
    u, v = (exports.where(defined, n, 0.0) / k for n in numerators)
    stretches = None
    if sampling.antialias:
        if flow is not None:  # The filter's width leaves the flow out.
            k = exports.where(defined, unbent_k, 1.0)
        stretches = antialias.stretch(v, t[3:5], t[6:], k), antialias.stretch(u, t[:2], t[6:], k)
    return _sample(images, u, v, defined, fill, sampling, stretches)


def resample(
    images: tf.Tensor, coordinates: tf.Tensor, fill: tf.Tensor, **attributes: Any
) -> tf.Tensor:
    """`Resample`."""
    defined = tf.reduce_all(one_axis.is_finite(coordinates[:, None]), axis=-1)
    safe = exports.where(defined[..., None], coordinates[:, None], tf.zeros([], coordinates.dtype))
    u, v = tf.unstack(safe, 2, axis=-1)
    return tf.squeeze(_sample(images, u, v, defined, fill, as_sampling(**attributes)), 1)


def broadcastable(fill: tf.Tensor) -> tf.Tensor:
    return fill[:, None, None] if fill.shape.rank == 2 else fill


def _sample(
    images: tf.Tensor,
    u: tf.Tensor,
    v: tf.Tensor,
    defined: tf.Tensor,
    fill: tf.Tensor,
    sampling: Sampling,
    stretches: tuple[tf.Tensor, tf.Tensor] | None = None,
) -> tf.Tensor:
    """Reads each image at columns `u` and rows `v`, both `[batch, rows, columns]`.

    `stretches` widen the filter down and across.
    """
    dtype, wide, mode = images.dtype, one_axis.wide_dtype(images.dtype), sampling.fill_mode
    batch, height, width, channels = dimensions(images)
    known = isinstance(height, int) and isinstance(width, int)
    if known and height * width >= 2**31:
        raise ValueError(
            "`images` must have fewer than 2^31 pixels each, except on the native kernel"
        )
    u, v = exports.unquantized(u), exports.unquantized(v)
    flat = tf.reshape(
        tf.cast(images, one_axis.carrier_dtype(dtype)), [batch, height * width, channels]
    )
    if not (known and height and width):
        # An empty image gets a pixel to gather, which the fill then replaces.
        defined &= (height > 0) & (width > 0)
        spare = tf.zeros([batch, tf.maximum(1 - height * width, 0), channels], flat.dtype)
        flat = tf.concat([flat, spare], axis=1)  # A GPU cannot pad int64.
        height, width = tf.maximum(height, 1), tf.maximum(width, 1)
    fill = tf.cast(broadcastable(fill), flat.dtype)
    index_dtype = _native.index_dtype()
    height, width = (x if isinstance(x, int) else tf.cast(x, index_dtype) for x in (height, width))
    pixels_at = reader(flat, fill)

    def read(row: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
        return pixels_at(row * width + column, defined & (row >= 0) & (column >= 0))

    def neighbours(position: tf.Tensor, size: Any) -> tuple[list[tf.Tensor], tf.Tensor]:
        whole = tf.stop_gradient(tf.floor(position))
        index = one_axis.as_index(whole, size, mode, dtype=index_dtype)
        steps = one_axis.STEPS[sampling.interpolation]
        indices = [one_axis.extend(index + step, size, mode) for step in steps]
        return indices, tf.expand_dims(tf.cast(position, wide) - tf.cast(whole, wide), -1)

    def antialiased(plain: tf.Tensor) -> tf.Tensor:
        if stretches is None:
            return plain
        values = tf.cast(flat, wide), tf.cast(fill, wide)
        blended = antialias.blend(*values, (height, width), (v, u), stretches, sampling)
        widened = tf.expand_dims(defined & (tf.maximum(*stretches) > 1), -1)
        if dtype == tf.int64:  # As below, flat regions keep values that float64 would round.
            widened &= tf.not_equal(blended, tf.cast(plain, wide))
        carrier = one_axis.carrier_dtype(dtype)
        pixels = tf.cast(one_axis.to_pixels(blended, dtype, sampling.round_integers), carrier)
        return tf.cast(exports.where(widened, pixels, tf.cast(plain, carrier)), dtype)

    if sampling.interpolation == "nearest":
        picked = read(
            one_axis.nearest_index(v, height, mode, index_dtype),
            one_axis.nearest_index(u, width, mode, index_dtype),
        )
        if dtype.is_floating:  # Makes the positions' gradient zero, as the native one is, not None.
            picked = tf.where(False, tf.expand_dims(tf.cast(u + v, wide), -1), picked)
        return antialiased(tf.cast(picked, dtype))

    (rows, down), (columns, across) = neighbours(v, height), neighbours(u, width)
    pixels = [[read(row, column) for column in columns] for row in rows]
    lines = [one_axis.blend([tf.cast(pixel, wide) for pixel in line], across) for line in pixels]
    blended = one_axis.blend(lines, down)
    result = one_axis.to_pixels(blended, dtype, sampling.round_integers)
    if dtype != tf.int64:
        return antialiased(result)
    # Beyond 2^53 float64 rounds, which must not change whole pixels and flat regions.
    start = one_axis.STEPS[sampling.interpolation].index(0)
    anchor = pixels[start][start]
    return antialiased(tf.where(tf.equal(blended, tf.cast(anchor, wide)), anchor, result))
