"""The declarations of the sampling ops."""

import functools
from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin.image._ops import portable_warp, warp_batching, warp_gradients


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
        portable=warp_gradients.portable,
        gradient=warp_gradients.second,
        vectorize=warp_batching.gradient,
        data=(0, 3),
        must_be_portable=_no_kernel_serves,
    )
    for name in ("ProjectiveWarpGrad", "ResampleGrad")
)

WARP = _native.NativeOp(
    "ProjectiveWarp",
    portable=portable_warp.warp,
    gradient=functools.partial(warp_gradients.first, WARP_GRADIENT),
    vectorize=warp_batching.warp,
    constant_input="output_shape",
    xla_fuses=portable_warp.is_translation,
    must_be_portable=_antialiases_off_the_cpu,
)

RESAMPLE = _native.NativeOp(
    "Resample",
    portable=portable_warp.resample,
    gradient=functools.partial(warp_gradients.first, RESAMPLE_GRADIENT),
    vectorize=warp_batching.resample,
    data=(0, 1),
)
