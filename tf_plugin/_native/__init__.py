"""Loads the compiled libraries, and chooses between an op's native and portable forms."""

from tf_plugin import _compat
from tf_plugin._native import cuda
from tf_plugin._native.form import (
    index_dtype,
    native_allowed,
    on_the_host,
    portable,
    portable_only,
    requested_device_type,
    target_device_type,
    use_native,
)
from tf_plugin._native.loader import libraries
from tf_plugin._native.lowering import register_lowering

__all__ = [
    "cuda",
    "index_dtype",
    "libraries",
    "native_allowed",
    "on_the_host",
    "ops",
    "portable",
    "portable_only",
    "register_lowering",
    "requested_device_type",
    "target_device_type",
    "use_native",
]

ops = libraries.ops

_compat.trace_apart_for_the_cpu()
if cuda.opted_in():
    cuda.register_kernels()
