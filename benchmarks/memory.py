"""Measures the peak memory of one call, from Linux's own count of resident pages."""

import ctypes
import re
from collections.abc import Callable
from pathlib import Path


def status_megabytes(field: str) -> float:
    match = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    if match is None:
        raise RuntimeError(f"This kernel does not report {field}")
    return int(match[1]) * 1024 / 1e6


def peak_extra_megabytes(run: Callable[[], object]) -> float:
    """How far resident memory rises during a call, its result included."""
    # Not at the top, since benchmarks/steps imports this before it has chosen oneDNN.
    from tf_plugin import _native

    run()
    # Freed memory that we or malloc still hold would hide the call's needs.
    _native.libraries.kernels.TfPluginClearBlockCache()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = status_megabytes("VmRSS")
    run()
    return max(status_megabytes("VmHWM") - before, 0)


def sees_tensors() -> bool:
    """A pooling allocator keeps its pages, so that every call would seem to need none."""
    import tensorflow as tf

    return peak_extra_megabytes(lambda: tf.ones([100_000_000], tf.uint8)) > 90
