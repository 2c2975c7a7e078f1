"""The sampling ops and their gradients, each in whichever form suits where it runs."""

from typing import Any

import tensorflow as tf

from tf_plugin import _compat, _native
from tf_plugin.image import _portable
from tf_plugin.image._arguments import Sampling, dimensions
from tf_plugin.image._shift import Shift

# What a gradient can be taken with respect to, in the order of the gradient ops' inputs.
TARGETS = ("images", "positions", "fill_value")


def sampling_of(op: Any) -> Sampling:
    """From the attributes of one of our ops, or of the stock op, which uses capitals."""
    interpolation, fill_mode = (op.get_attr(name).decode().lower() for name in Sampling._fields[:2])
    rounds = op.type in ("ProjectiveWarp", "Resample") and op.get_attr("round_integers")
    return Sampling(interpolation, fill_mode, rounds)


def warp(
    images: tf.Tensor,
    transforms: tf.Tensor,
    output_shape: tf.Tensor,
    fill: tf.Tensor,
    sampling: Sampling,
    shift: Shift | None = None,
) -> tf.Tensor:
    """`ProjectiveWarp`, for bool images too. `shift` may say that it is just that translation."""
    if images.dtype == tf.bool:
        images, fill = tf.cast(images, tf.uint8), tf.cast(fill, tf.uint8)
        rounding = sampling._replace(round_integers=True)
        return tf.cast(warp(images, transforms, output_shape, fill, rounding, shift), tf.bool)
    # XLA fuses a translation's pad and slice with their neighbours.
    fuses = shift is not None and _compat.tracing_for_xla()
    if not fuses and _native.use_native("ProjectiveWarp", data=[images]):
        return _native.ops.projective_warp(images, transforms, output_shape, fill, *sampling)
    return _portable.warp(images, transforms, output_shape, fill, sampling, shift)


def resample(
    images: tf.Tensor, coordinates: tf.Tensor, fill: tf.Tensor, sampling: Sampling
) -> tf.Tensor:
    coordinates = tf.cast(coordinates, tf.float64 if images.dtype == tf.float64 else tf.float32)
    if _native.use_native("Resample", data=[images, coordinates]):
        return _native.ops.resample(images, coordinates, fill, *sampling)
    return _portable.resample(images, coordinates, fill, sampling)


def gradient(
    images: tf.Tensor,
    positions: tf.Tensor,
    fill: tf.Tensor,
    upstream: tf.Tensor,
    target: str,
    sampling: Sampling,
) -> tf.Tensor:
    """`ProjectiveWarpGrad` if `positions` are transforms, and `ResampleGrad` if coordinates."""
    projected, data = positions.shape.rank == 2, [images, upstream]
    op_type = "ProjectiveWarpGrad" if projected else "ResampleGrad"
    # The CUDA kernel adds to the images' gradient in an order that varies.
    unrepeatable = (
        target == "images"
        and _compat.determinism_required()
        and _native.target_device_type(data=data) != "CPU"
    )
    if unrepeatable or not _native.use_native(op_type, data=data):
        return portable_gradient(images, positions, fill, upstream, target, sampling)
    op = _native.ops.projective_warp_grad if projected else _native.ops.resample_grad
    return op(images, positions, fill, upstream, target, sampling.interpolation, sampling.fill_mode)


def portable_gradient(
    images: tf.Tensor,
    positions: tf.Tensor,
    fill: tf.Tensor,
    upstream: tf.Tensor,
    target: str,
    sampling: Sampling,
    shift: Shift | None = None,
) -> tf.Tensor:
    batch, _, _, channels = dimensions(images)
    fill = tf.broadcast_to(fill, [batch, channels])
    projected = positions.shape.rank == 2
    if projected:
        positions = tf.broadcast_to(positions, [batch, 8])
    source = (images, positions, fill)[TARGETS.index(target)]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(source)
        if projected:
            size = tf.convert_to_tensor(dimensions(upstream)[1:3])
            shift = None if target == "positions" else shift
            output = _portable.warp(images, positions, size, fill, sampling, shift)
        else:
            output = _portable.resample(images, positions, fill, sampling)
    return tf.cast(tape.gradient(output, source, upstream), images.dtype)
