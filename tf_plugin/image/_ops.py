"""The declarations of the image ops."""

import functools
from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin.image import _boxes, _draws, _forms, _gradients, _vectorize


def _antialiases_off_the_cpu(*inputs: tf.Tensor, antialias: bool = False, **_: Any) -> bool:
    return antialias and _native.target_device_type(data=[inputs[0]]) != "CPU"


def _no_kernel_serves(
    *inputs: tf.Tensor, with_respect_to: str, antialias: bool = False, **_: Any
) -> bool:
    if with_respect_to != "images":
        return antialias
    # The CUDA kernel adds to the images' gradient in an order that varies.
    unsuited = antialias or _native.determinism_required()
    return unsuited and _native.target_device_type(data=[inputs[0], inputs[3]]) != "CPU"


WARP_GRADIENT, RESAMPLE_GRADIENT = (
    _native.NativeOp(
        name,
        portable=_forms.gradient,
        gradient=_gradients.second,
        vectorize=_vectorize.gradient,
        data=(0, 3),
        must_be_portable=_no_kernel_serves,
    )
    for name in ("ProjectiveWarpGrad", "ResampleGrad")
)

WARP = _native.NativeOp(
    "ProjectiveWarp",
    portable=_forms.warp,
    gradient=functools.partial(_gradients.first, WARP_GRADIENT),
    vectorize=_vectorize.warp,
    constant_input="output_shape",
    xla_fuses=_forms.is_translation,
    must_be_portable=_antialiases_off_the_cpu,
)

RESAMPLE = _native.NativeOp(
    "Resample",
    portable=_forms.resample,
    gradient=functools.partial(_gradients.first, RESAMPLE_GRADIENT),
    vectorize=_vectorize.resample,
    data=(0, 1),
)

RANDOM_TRANSFORMS = _native.NativeOp("RandomTransforms", portable=_draws.random_transforms, data=())

WARP_BOXES = _native.NativeOp("WarpBoxes", portable=_boxes.move, gradient=_boxes.gradient)
