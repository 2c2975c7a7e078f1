"""Loads the compiled libraries, declares their ops, and chooses each op's form."""

from tf_plugin._native import cuda, exports, placement
from tf_plugin._native.attributes import attributes_of
from tf_plugin._native.declaration import DECLARED, NativeOp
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
from tf_plugin._native.placement import determinism_required, scope_device
from tf_plugin._native.vectorizing import Batched, converter_of

__all__ = [
    "DECLARED",
    "Batched",
    "NativeOp",
    "attributes_of",
    "converter_of",
    "cuda",
    "determinism_required",
    "exports",
    "index_dtype",
    "libraries",
    "native_allowed",
    "on_the_host",
    "ops",
    "portable",
    "portable_only",
    "register_lowering",
    "requested_device_type",
    "scope_device",
    "target_device_type",
    "use_native",
]

ops = libraries.ops

placement.trace_apart_for_the_cpu()
if cuda.opted_in():
    cuda.register_kernels()
