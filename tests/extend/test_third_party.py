"""`load` on ops that we did not write: Google Research's sparse convolutions, from 2022.

`make third-party-test` fetches their sources, which are compiled unchanged.
"""

import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tf_plugin.extend import load

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def ops():
    if not (folder := os.environ.get("SPARSE_CONV_SOURCES")):
        pytest.skip("it takes a minute to compile, so only `make third-party-test` runs it")
    return load(sorted(path for path in Path(folder).glob("*.cc") if not path.match("*.cu.cc")))


@pytest.mark.parametrize("axes", [2, 3])
def test_values_and_gradients_are_those_of_a_dense_convolution(ops, axes):
    rng, grid = np.random.default_rng(0), (5,) * axes
    cells = rng.choice(np.prod(grid), 14, replace=False)
    points = np.int32(np.unravel_index(cells, grid)).T
    features, kernel, upstream = (
        tf.constant(rng.normal(size=shape), tf.float32)
        for shape in [(14, 2), (3,) * axes + (2, 4), (14, 4)]
    )
    with tf.GradientTape() as tape:
        tape.watch([features, kernel])
        dense = tf.scatter_nd(points, features, (*grid, 2))
        convolve = tf.nn.conv2d if axes == 2 else tf.nn.conv3d
        value = tf.gather_nd(convolve(dense[None], kernel, [1] * (axes + 2), "SAME")[0], points)
    expected = value, *tape.gradient(value, [features, kernel], upstream)

    def sparse():
        name = f"submanifold_sparse_conv{axes}d"
        inputs = points[None], [14], features[None], kernel
        return (
            getattr(ops, name)(*inputs)[0],
            getattr(ops, f"{name}_backprop_input")(*inputs, upstream[None])[0],
            getattr(ops, f"{name}_backprop_filter")(*inputs, upstream[None]),
        )

    for function in (sparse, tf.function(sparse)):
        for actual, right in zip(function(), expected, strict=True):
            np.testing.assert_allclose(actual, right, atol=1e-5, strict=True)
