"""The vector code for bicubic samples, on images large enough to reach it."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests.image import reference
from tests.image.grids import in_turn
from tf_plugin import image

pytestmark = pytest.mark.kernel
RNG = np.random.default_rng(0)
TRANSFORMS = np.float32([reference.rotation(0.4, 30, 75), [0.9, 0.1, -3, 0.1, 1.2, -4, 1e-3, 0]])


@pytest.mark.parametrize(
    ("channels", "dtype", "fill_mode"),
    in_turn(
        itertools.product([1, 2, 3, 4, 5, 19], ["uint8", "int16", "float16", "float32", "float64"]),
        ["constant", "reflect"],
    ),
)
def test_values(channels, dtype, fill_mode):
    images = RNG.integers(0, 256, (2, 30, 75, channels)).astype(dtype)
    actual = image.transform(images, TRANSFORMS, "bicubic", fill_mode, round_integers=True)
    expected = reference.warp(images, TRANSFORMS, "bicubic", fill_mode)
    expected = expected.clip(0, 255) if dtype == "uint8" else expected
    tolerance = {"float16": 0.13, "float32": 1e-3, "float64": 1e-10}.get(dtype, 0.501)
    reference.assert_matches(actual, expected, tolerance)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_gradients(channels):
    x, direction, upstream = RNG.random((3, 2, 30, 75, channels), np.float32)
    sources = [tf.constant(x), tf.constant(TRANSFORMS)]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        y = image.transform(*sources, "bicubic")
    by_images, by_transforms = tape.gradient(y, sources, tf.constant(upstream))

    def loss(x, transforms):
        return np.sum(
            reference.warp(x, transforms, "bicubic", "constant", dtype=np.float64) * upstream
        )

    change = np.sum(by_images.numpy() * np.float64(direction))
    np.testing.assert_allclose(change, loss(direction, TRANSFORMS), rtol=1e-6)
    expected = reference.finite_differences(lambda t: loss(x, t), TRANSFORMS, 1e-10)
    scale = np.abs(expected).max(axis=0)
    np.testing.assert_allclose(by_transforms / scale, expected / scale, atol=5e-3)


def test_a_nan_spreads_only_to_the_samples_that_weigh_it():
    images = np.ones((20, 80), np.float32)
    images[10, 40] = np.nan
    result = image.translate(images, [0.5, 0], "bicubic", "nearest").numpy()
    assert np.argwhere(result != 1).tolist() == [[10, x] for x in range(39, 43)]
