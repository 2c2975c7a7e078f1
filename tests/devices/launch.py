"""Runs test files in a process that has the stand-in devices."""

import pytest
import tensorflow as tf

from tests.processes import run_python

needs_stand_in = pytest.mark.skipif(
    not tf.test.is_built_with_cuda(),
    reason="the stand-in takes its list of kernels from the `tensorflow` wheel for x86-64",
)


def run_on_stand_in(*paths, with_cuda_kernels=False):
    plugins = "-p", "tests.devices.plugin", "-p", "no:cacheprovider"
    run_python("-m", "pytest", *paths, "-q", *plugins, *["--cuda-kernels"] * with_cuda_kernels)
