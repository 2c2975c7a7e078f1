"""Registers the sampling ops' XLA kernels. Here every shape is known."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin.image import _arguments, _ops, _portable, _shift
from tf_plugin.image._fill import cast_fill


def _sampling(attributes: Mapping[str, Any]) -> _arguments.Sampling:
    names = (name for name in _arguments.Sampling._fields if name in attributes)
    return _arguments.as_sampling(**{name: attributes[name] for name in names})


def _shift_of(images: tf.Tensor, transforms: tf.Tensor) -> _shift.Shift | None:
    _arguments.with_shape(transforms, "transforms", [None, 8], "[batch, 8]")
    _arguments.check_one_for_each_image(transforms, "transforms", images)
    return _shift.of_transforms(tf.get_static_value(transforms))


def is_translation(inputs: Sequence[tf.Tensor], _: Mapping[str, Any]) -> bool:
    return _shift_of(*inputs[:2]) is not None


def lower_warp(inputs: Sequence[tf.Tensor], attributes: Mapping[str, Any]) -> tf.Tensor:
    """For the stock op too, whose fill is always float32."""
    images, transforms, output_shape, fill = inputs
    fill, shift = cast_fill(fill, images.dtype), _shift_of(images, transforms)
    return _portable.warp(images, transforms, output_shape, fill, _sampling(attributes), shift)


def _lower_resample(inputs: Sequence[tf.Tensor], attributes: Mapping[str, Any]) -> tf.Tensor:
    images, coordinates, fill = inputs
    return _portable.resample(images, coordinates, fill, _sampling(attributes))


def _lower_gradient(inputs: Sequence[tf.Tensor], attributes: Mapping[str, Any]) -> tf.Tensor:
    images, positions, fill, upstream = inputs
    shift = _shift_of(images, positions) if positions.shape.rank == 2 else None
    target, sampling = attributes["with_respect_to"], _sampling(attributes)
    return _ops.portable_gradient(images, positions, fill, upstream, target, sampling, shift)


_native.register_lowering("ProjectiveWarp", lower_warp, "output_shape", is_translation)
_native.register_lowering("Resample", _lower_resample)
_native.register_lowering("ProjectiveWarpGrad", _lower_gradient)
_native.register_lowering("ResampleGrad", _lower_gradient)
