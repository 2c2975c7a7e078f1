"""`AugmentImages`, the op that warps images and changes their colours in one pass."""

from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._tf import graphs
from tf_plugin.image import _arguments, _fill
from tf_plugin.image._arguments import Sampling, dimensions
from tf_plugin.image._ops import one_axis, portable_warp
from tf_plugin.image._ops.declarations import WARP
from tf_plugin.image._random_warp.colors import Recoloring
from tf_plugin.image._random_warp.jitter import jittered


def augmented(
    images: tf.Tensor,
    transforms: tf.Tensor,
    output_size: Any,
    fill_value: Any,
    sampling: Sampling,
    flow: tf.Tensor | None,
    crisp_edges: tf.Tensor | None,
    recoloring: Recoloring,
) -> tf.Tensor:
    """Checks a batch as `transform` does, and calls the op."""
    images, _ = _arguments.as_image_batch(images)
    fill, dtype = _fill.as_fill(fill_value, images), recoloring.dtype(images.dtype)
    if images.dtype == tf.bool:
        images, fill = tf.cast(images, tf.uint8), tf.cast(fill, tf.uint8)

    def or_left_out(value: tf.Tensor | None, dtype: tf.DType = tf.float32) -> tf.Tensor:
        return tf.constant([], dtype) if value is None else value

    result = AUGMENT_IMAGES(
        images,
        transforms,
        _arguments.as_output_shape(output_size, images),
        fill,
        or_left_out(flow),
        or_left_out(crisp_edges, tf.bool),
        or_left_out(recoloring.jitter),
        tf.constant(recoloring.value_range, tf.float32),
        or_left_out(recoloring.rescaling),
        out_type=tf.uint8 if dtype == tf.bool else dtype,
        **sampling._asdict(),
    )
    return tf.cast(result, dtype)


def rescaled(pixels: tf.Tensor, rescaling: tf.Tensor) -> tf.Tensor:
    """For a float batch."""
    table = tf.broadcast_to(tf.cast(rescaling, pixels.dtype), [2, dimensions(pixels)[3]])
    return tf.ensure_shape(pixels * table[0] + table[1], pixels.shape)


def _is_given(value: tf.Tensor) -> bool:
    return value.shape.as_list() != [0]


def _warped(
    images: tf.Tensor,
    transforms: tf.Tensor,
    size: tf.Tensor,
    fill: tf.Tensor,
    flow: tf.Tensor,
    crisp_edges: tf.Tensor,
    **sampling: Any,
) -> tf.Tensor:
    def warp(images: tf.Tensor, fill: tf.Tensor, **changes: Any) -> tf.Tensor:
        options = {**sampling, **changes, "shift": None}
        if _is_given(flow):
            return portable_warp.warp(images, transforms, size, fill, flow=flow, **options)
        return WARP(images, transforms, size, fill, **options)

    if not _is_given(crisp_edges):
        return warp(images, fill)
    ones = tf.ones([*dimensions(images)[:3], 1])
    inside = warp(
        ones, tf.zeros([]), interpolation="nearest", fill_mode="constant", antialias=False
    )
    # LiteRT and GPUs can select on this dtype.
    carrier = one_axis.carrier_dtype(images.dtype)
    extended = tf.cast(warp(images, fill, fill_mode="nearest"), carrier)
    bars = tf.cast(portable_warp.broadcastable(fill), carrier)
    result = one_axis.selected(inside > 0, extended, bars)
    known = tf.get_static_value(crisp_edges)
    if known is None or not known.all():
        soft = tf.cast(warp(images, fill), carrier)
        result = one_axis.selected(tf.reshape(crisp_edges, [-1, 1, 1, 1]), result, soft)
    return tf.cast(result, images.dtype)


def _portable(*inputs: tf.Tensor, out_type: Any, **sampling: Any) -> tf.Tensor:
    """The warp, in whichever form suits it, and then stock ops."""
    pixels, out_type = _warped(*inputs[:6], **sampling), tf.as_dtype(out_type)
    jitter, value_range, rescaling = inputs[6:]
    if not _recolors(*inputs, out_type=out_type):
        return pixels
    pixels = tf.cast(pixels, one_axis.wide_dtype(pixels.dtype))
    if _is_given(jitter):
        pixels = jittered(pixels, jitter, value_range)
    if _is_given(rescaling):
        pixels = rescaled(pixels, rescaling)
    return one_axis.to_pixels(pixels, out_type, round_integers=True)


def _recolors(*inputs: tf.Tensor, out_type: tf.DType) -> bool:
    return _is_given(inputs[6]) or _is_given(inputs[8]) or out_type != inputs[0].dtype


def _needs_float64(*inputs: tf.Tensor, out_type: tf.DType, **_: Any) -> bool:
    is_wide = one_axis.wide_dtype(inputs[0].dtype) == tf.float64
    return is_wide and _recolors(*inputs, out_type=out_type)


def _gradient(op: Any, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    """That of the steps taken one by one, for the images, the transforms and the fill."""
    inputs = list(op.inputs)
    wanted = [i for i in (0, 1, 3) if inputs[0].dtype.is_floating and graphs.needs_gradient(op, i)]
    if not wanted:
        return [None] * len(inputs)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch([inputs[i] for i in wanted])
        result = _portable(*inputs, **_native.attributes_of(op))
    gradients = tape.gradient(result, {i: inputs[i] for i in wanted}, upstream)
    return [gradients.get(i) for i in range(len(inputs))]


AUGMENT_IMAGES = _native.NativeOp(
    "AugmentImages",
    portable=_portable,
    gradient=_gradient,
    constant_input="output_shape",
    must_be_portable=_needs_float64,
)
