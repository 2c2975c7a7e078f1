"""Calls the CUDA core without TensorFlow, on a GPU's memory or, for the emulator, the host's."""

import ctypes
import functools
from ctypes import byref, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from tests.compiled import shared_library
from tests.processes import ROOT

# In the order of the core's enumerations.
DTYPES = "uint8 int8 uint16 int16 int32 int64 float16 bfloat16 float32 float64".split()  # noqa: SIM905
INTERPOLATIONS = ["nearest", "bilinear", "bicubic"]
FILL_MODES = ["constant", "nearest", "reflect", "wrap", "mirror"]
TARGETS = ["images", "positions", "fill_value"]
SAMPLERS = ["SGLD", "PSGLD", "SGHMC"]


class CudaError(RuntimeError):
    pass


class Step(ctypes.Structure):
    _fields_ = (
        ("sampler", c_int),
        *((name, c_double) for name in ("learning_rate", "temperature", "data_size")),
        *(("prior_stddev", c_double), ("seed", c_int64), ("step", c_int64)),
        *(("rho", c_double), ("epsilon", c_double), ("freeze_after", c_int64)),
        ("momentum", c_double),
    )


STEP_DEFAULTS = {
    **{"temperature": 1.0, "prior_stddev": np.inf, "rho": 0.99, "epsilon": 1e-5},
    **{"freeze_after": -1, "momentum": 0.9},
}


@functools.cache
def _bindings():
    core = ROOT / "cc/core"
    sources = [Path(__file__).with_name("bindings.cc"), *core.glob("cuda/*.cc")]
    return ctypes.CDLL(shared_library("cuda", sources, depends_on=list(core.glob("*/*.h"))))


def call(name, *arguments):
    function = getattr(_bindings(), name)
    function.restype = ctypes.c_char_p
    if error := function(*(x.encode() if isinstance(x, str) else x for x in arguments)):
        raise CudaError(error.decode())


class HostMemory:
    """Arrays are NumPy's. A GPU's memory has the same methods, on arrays of its own."""

    def stream(self):
        return None

    def upload(self, array):
        return np.asarray(array, order="C")

    def download(self, array):
        return array

    def empty(self, shape, dtype):
        """Every bit is set, so that an element that is not written shows."""
        array = np.empty(shape, dtype)
        array.reshape(-1).view(np.uint8)[...] = 0xFF
        return array

    def address(self, array):
        return array.ctypes.data

    def dtype(self, array):
        return array.dtype.name


class Kernels:
    def __init__(self, driver, nvrtc, memory):
        self.memory, self._runtime = memory, c_void_p()
        call("Open", driver, nvrtc, byref(self._runtime))

    def _queue(self, name, *arguments):
        call(name, self._runtime, c_void_p(self.memory.stream()), *arguments)

    def _pointer(self, array):
        return c_void_p(self.memory.address(array))

    def _describe(self, images, positions, fill, size, interpolation, fill_mode, rounds=False):
        fields = (
            DTYPES.index(self.memory.dtype(images)),
            *images.shape,
            *(INTERPOLATIONS.index(interpolation), FILL_MODES.index(fill_mode), fill.ndim, rounds),
            *((len(positions), *size) if positions.ndim == 2 else (0, 1, positions.shape[1])),
            *map(self.memory.address, (images, fill, positions)),
        )
        return (c_int64 * len(fields))(*fields)

    def warp(self, images, positions, fill, size, *sampling):
        """`positions` are transforms, or coordinates if `size` is just their number."""
        output = self.memory.empty((len(images), *size, images.shape[3]), self.memory.dtype(images))
        warp = self._describe(images, positions, fill, size, *sampling)
        self._queue("Sample", warp, self._pointer(output))
        return output

    def gradient(self, target, images, positions, fill, upstream, *sampling):
        batch, index = len(images), TARGETS.index(target)
        shape = (images.shape, (batch, *positions.shape[1:]), (batch, images.shape[3]))[index]
        warp, count = (
            self._describe(images, positions, fill, upstream.shape[1:3], *sampling),
            c_int64(),
        )
        call("ScratchSize", warp, index, byref(count))
        scratch = self.memory.empty((count.value,), "float64")
        output = self.memory.empty(tuple(shape), self.memory.dtype(images))
        self._queue("Differentiate", warp, index, *map(self._pointer, (upstream, scratch, output)))
        return output

    def step(self, sampler, weights, slots, gradients, ids, **settings):
        fields = [
            field
            for w, slot, g, number in zip(weights, slots, gradients, ids, strict=True)
            for field in (
                *(DTYPES.index(self.memory.dtype(w)), number, int(np.prod(w.shape))),
                *map(self.memory.address, (w, slot, g)),
            )
        ]
        step = Step(SAMPLERS.index(sampler), **{**STEP_DEFAULTS, **settings})
        self._queue("ApplySampler", byref(step), (c_int64 * len(fields))(*fields), len(weights))

    def copy(self, to, source):
        self._queue("Copy", self._pointer(to), self._pointer(source), c_size_t(source.nbytes))
