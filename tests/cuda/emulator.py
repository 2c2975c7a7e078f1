"""Sets up emulator.cc, which runs the CUDA kernels on the host."""

import ctypes
import functools
import shlex
from importlib import metadata
from pathlib import Path

from tests.compiled import COMPILER, cached_path, shared_library
from tests.processes import ROOT

HERE = Path(__file__).parent
NVRTC = "nvidia-cuda-nvrtc-cu12"


def real_nvrtc():
    files = metadata.files(NVRTC)
    return str(next(file for file in files if file.name == "libnvrtc.so.12").locate())


class Emulator:
    def __init__(self):
        header = ROOT / "cc/core/cuda/shared_library.h"
        self.path = str(shared_library("emulator", [HERE / "emulator.cc"], depends_on=[header]))
        self._library, device = ctypes.CDLL(self.path), HERE / "emulated_device.h"
        # With no standard headers, the kernels get only those that NVRTC is given.
        command = [COMPILER, "-std=c++17", "-O1", "-w", "-ffp-contract=off", "-fno-strict-aliasing"]
        command += ["-nostdinc", "-I.", "-include", str(device)]
        command += ["-shared", "-fPIC", "kernel.cc", "-o", "kernel.so"]
        tools = command, metadata.version(NVRTC), self.path
        settings = real_nvrtc(), shlex.join(command), str(cached_path("kernels", tools, [device]))
        self._library.ConfigureEmulator(*(setting.encode() for setting in settings))

    def take_launch_count(self):
        """How many kernels were launched since the last call."""
        return self._library.TakeLaunchCount()


emulator = functools.cache(Emulator)
