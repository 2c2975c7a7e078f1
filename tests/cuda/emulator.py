"""Sets up emulator.cc, which runs the CUDA kernels on the host."""

import ctypes
import functools
import shlex
import tempfile
from importlib import metadata
from pathlib import Path

from tests.compiled import COMPILER, shared_library
from tests.processes import ROOT

HERE = Path(__file__).parent


def real_nvrtc():
    files = metadata.files("nvidia-cuda-nvrtc-cu12")
    return str(next(file for file in files if file.name == "libnvrtc.so.12").locate())


class Emulator:
    def __init__(self):
        header = ROOT / "cc/core/cuda/shared_library.h"
        self.path = str(shared_library("emulator", [HERE / "emulator.cc"], depends_on=[header]))
        self._library, self._folder = ctypes.CDLL(self.path), tempfile.TemporaryDirectory()
        # With no standard headers, the kernels get only those that NVRTC is given.
        command = [COMPILER, "-std=c++17", "-O1", "-w", "-ffp-contract=off", "-fno-strict-aliasing"]
        command += ["-nostdinc", "-I.", "-include", str(HERE / "emulated_device.h")]
        command += ["-shared", "-fPIC", "kernel.cc", "-o", "kernel.so"]
        settings = real_nvrtc(), shlex.join(command), self._folder.name
        self._library.ConfigureEmulator(*(setting.encode() for setting in settings))

    def take_launch_count(self):
        """How many kernels were launched since the last call."""
        return self._library.TakeLaunchCount()


emulator = functools.cache(Emulator)
