"""The portable forms with the signatures of the ops that they stand for."""

from typing import Any

import tensorflow as tf

from tf_plugin.image import _arguments, _portable, _shift
from tf_plugin.image._arguments import as_sampling, dimensions
from tf_plugin.image._fill import cast_fill

# What a gradient can be taken with respect to, in the order of the gradient ops' inputs.
TARGETS = ("images", "positions", "fill_value")

# A caller in Python says whether the warp is one translation. XLA does not, but its constants
# show it, and no gradient is taken through those.
_FROM_CONSTANTS: Any = object()


def _settled(shift: Any, images: tf.Tensor, transforms: tf.Tensor) -> _shift.Shift | None:
    if shift is not _FROM_CONSTANTS:
        return shift
    _arguments.with_shape(transforms, "transforms", [None, 8], "[batch, 8]")
    _arguments.check_one_for_each_image(transforms, "transforms", images)
    return _shift.of_transforms(tf.get_static_value(transforms))


def is_translation(*inputs: tf.Tensor, shift: Any = _FROM_CONSTANTS, **_: Any) -> bool:
    """XLA then fuses the pad and slice with their neighbours."""
    return _settled(shift, *inputs[:2]) is not None


def warp(
    images: tf.Tensor,
    transforms: tf.Tensor,
    output_shape: tf.Tensor,
    fill: tf.Tensor,
    shift: Any = _FROM_CONSTANTS,
    **attributes: Any,
) -> tf.Tensor:
    """Also for the stock op, whose fill is always float32."""
    fill, shift = cast_fill(fill, images.dtype), _settled(shift, images, transforms)
    return _portable.warp(images, transforms, output_shape, fill, as_sampling(**attributes), shift)


def resample(
    images: tf.Tensor, coordinates: tf.Tensor, fill: tf.Tensor, **attributes: Any
) -> tf.Tensor:
    return _portable.resample(images, coordinates, fill, as_sampling(**attributes))


def gradient(
    *inputs: tf.Tensor, with_respect_to: str, shift: Any = _FROM_CONSTANTS, **attributes: Any
) -> tf.Tensor:
    """`ProjectiveWarpGrad` if the positions are transforms, and `ResampleGrad` if coordinates."""
    images, positions, fill, upstream = inputs
    batch, _, _, channels = dimensions(images)
    fill, sampling = tf.broadcast_to(fill, [batch, channels]), as_sampling(**attributes)
    projected = positions.shape.rank == 2
    if projected:
        shift = _settled(shift, images, positions)
        positions = tf.broadcast_to(positions, [batch, 8])
    source = (images, positions, fill)[TARGETS.index(with_respect_to)]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(source)
        if projected:
            size = tf.convert_to_tensor(dimensions(upstream)[1:3])
            shift = None if with_respect_to == "positions" else shift
            output = _portable.warp(images, positions, size, fill, sampling, shift)
        else:
            output = _portable.resample(images, positions, fill, sampling)
    return tf.cast(tape.gradient(output, source, upstream), images.dtype)
