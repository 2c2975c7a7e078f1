"""Registers the CUDA kernels with TensorFlow, for users who opt in."""

import ctypes
import os
import sys
from pathlib import Path

from tf_plugin._native import placement
from tf_plugin._native.loader import libraries

_DRIVER, _NVRTC = "libcuda.so.1", "libnvrtc.so.12"


class CudaUnavailableError(ImportError):
    """A library that the CUDA kernels need cannot be opened."""


def _find_nvrtc() -> str:
    """The path of the NVRTC that pip installed, or else a name for the system's loader."""
    installed = (Path(folder, "nvidia/cuda_nvrtc/lib", _NVRTC) for folder in sys.path)
    return str(next(filter(Path.is_file, installed), _NVRTC))


def register_kernels(driver: str = _DRIVER, nvrtc: str | None = None) -> None:
    """Gives the warps and the dense sampler steps a GPU kernel. It cannot be undone."""
    register = libraries.kernels.TfPluginRegisterGpuKernels
    register.restype = ctypes.c_char_p
    if cause := register(os.fsencode(driver), os.fsencode(nvrtc or _find_nvrtc())):
        raise CudaUnavailableError(
            f"Cannot load the CUDA kernels: {os.fsdecode(cause)}. They need NVIDIA's driver, and "
            'the NVRTC that `pip install "tensorflow[and-cuda]"` brings. Without TF_PLUGIN_CUDA=1, '
            "stock ops run on the GPU instead."
        )
    placement.has_kernel.cache_clear()


def opted_in() -> bool:
    value = os.environ.get("TF_PLUGIN_CUDA", "")
    if value not in ("", "0", "1"):
        raise ImportError(f"TF_PLUGIN_CUDA must be 0 or 1; got {value!r}")
    return value == "1"
