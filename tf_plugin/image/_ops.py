"""The declarations of the sampling ops."""

import functools
from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin.image import _forms, _gradients, _vectorize


def _would_not_repeat(*inputs: tf.Tensor, with_respect_to: str, **_: Any) -> bool:
    """The CUDA kernel adds to the images' gradient in an order that varies."""
    return (
        with_respect_to == "images"
        and _native.determinism_required()
        and _native.target_device_type(data=[inputs[0], inputs[3]]) != "CPU"
    )


WARP_GRADIENT, RESAMPLE_GRADIENT = (
    _native.NativeOp(
        name,
        portable=_forms.gradient,
        gradient=_gradients.second,
        vectorize=_vectorize.gradient,
        data=(0, 3),
        must_be_portable=_would_not_repeat,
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
)

RESAMPLE = _native.NativeOp(
    "Resample",
    portable=_forms.resample,
    gradient=functools.partial(_gradients.first, RESAMPLE_GRADIENT),
    vectorize=_vectorize.resample,
    data=(0, 1),
)
