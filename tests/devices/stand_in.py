"""Adds the devices of stand_in.cc to this process, which must not have run an op yet.

They say nothing about speed, and cannot run XLA or distributed iterators.
"""

import ctypes
import functools
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from tests.compiled import shared_library
from tests.cuda.emulator import emulator
from tf_plugin import _native, raw_ops

DEVICE = "/device:STAND_IN:0"


class Copy(NamedTuple):
    size: int  # In bytes.
    dtype: str
    description: str


@functools.cache
def library():
    flags = (
        "-w",
        "-O0",
        "-DNDEBUG",
        *tf.sysconfig.get_compile_flags(),
        *tf.sysconfig.get_link_flags(),
    )
    source, version = Path(__file__).with_suffix(".cc"), f"-DVERSION={tf.__version__}"
    loaded = ctypes.CDLL(shared_library("stand_in", [source], (*flags, version)))
    loaded.TakeCopyLog.restype = ctypes.c_char_p
    return loaded


def install(with_cuda_kernels):
    if not tf.test.is_built_with_cuda():
        raise RuntimeError("The stand-in takes its list of kernels from the `tensorflow` wheel")
    if with_cuda_kernels:
        _native.cuda.register_kernels(emulator().path, emulator().path)
    library().InstallStandIn(" ".join(raw_ops.__all__).encode())


def copies_to_host(function, *inputs):
    """Those of a second call, since the first may trace and make variables."""
    for _ in range(2):
        # New tensors each time: an eager one keeps any copy of itself that was made on the host.
        fresh = [tf.raw_ops.Identity(input=x) for x in inputs]
        library().TakeCopyLog()
        function(*fresh)
    lines = [line.split(" ", 2) for line in library().TakeCopyLog().decode().splitlines()]
    return [Copy(int(size), dtype, description) for size, dtype, description in lines]


def assert_stays_on_device(function, *inputs, indices=0):
    """Only scalars and shapes may cross to the host, and vectors of that many `indices`.

    Returns the result of the first call.
    """
    results = []
    copies = copies_to_host(lambda *x: results.append(function(*x)), *inputs)
    large = [x for x in copies if x.size > max(32, 4 * indices * x.dtype.startswith("int"))]
    assert not large, large
    return results[0]
