"""Lends LLVM to the kernels, which write a loop for each pass and need it compiled."""

import atexit
import ctypes
import functools
import os
import warnings
from typing import Any

from tf_plugin import _native

_CPUS = {"baseline": "x86-64", "avx2": "x86-64-v3", "avx512": "x86-64-v4", "neon": "generic"}
_SWITCH = "TF_PLUGIN_CODEGEN"
_TRIAL = "define void @kernel(ptr %x) { call void @llvm.masked.store(<1 x i8> zeroinitializer, \
ptr %x, i32 1, <1 x i1> zeroinitializer) ret void }"

# What owns the code at each address.
_engines: dict[int, Any] = {}


def _is_enabled() -> bool:
    value = os.environ.get(_SWITCH) or "1"
    if value not in ("0", "1"):
        raise ImportError(f"{_SWITCH} must be 0 or 1; got {value!r}")
    return value == "1"


_ENABLED = _is_enabled()


def _build(module: str) -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    cpu = _CPUS[_native.libraries.instruction_set]
    machine = binding.Target.from_default_triple().create_target_machine(cpu, jit=True)
    # LLVM frees constants only with their context, so each module has its own.
    parsed = binding.parse_assembly(module, binding.create_context())
    parsed.verify()
    engine = binding.create_mcjit_compiler(parsed, machine)
    engine.finalize_object()
    return engine


@functools.cache
def _obstacle() -> str | None:
    """Why this process cannot generate code, if it cannot."""
    if not _ENABLED:
        return f"{_SWITCH} is 0"
    try:
        from llvmlite import binding

        binding.check_jit_execution()
        _build(_TRIAL)
    except (ImportError, OSError, RuntimeError) as error:
        return f"llvmlite does not work here ({error})"
    return None


def engine_of(region: str) -> str:
    """Says what runs the region with this text."""
    reason = _native.libraries.core.why_interpreted(region) or _obstacle()
    return f"the interpreter, because {reason}" if reason else "generated code"


@ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.POINTER(ctypes.c_void_p))
def _compile(module: bytes, result: Any) -> None:
    if reason := _obstacle():
        warnings.warn(f"Fused regions are interpreted, which is slower: {reason}", stacklevel=1)
        return
    engine = _build(module.decode())
    address = engine.get_function_address("kernel")
    _engines[address] = engine
    result[0] = address


@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def _release(address: int) -> None:
    del _engines[address]


def lend() -> None:
    if _ENABLED:
        _native.libraries.kernels.TfPluginSetCompiler(_compile, _release)


@atexit.register
def withdraw() -> None:
    """Waits for a compilation that has begun. After this, new regions are interpreted."""
    _native.libraries.kernels.TfPluginSetCompiler(None, None)


# TensorFlow's threads may still run the code while Python, at exit, frees its objects.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_engines))
