"""The distance transform and connected components."""

import numpy as np
import pytest
import tensorflow as tf

from tests.image import filter_reference as reference
from tf_plugin import image

NOISE = np.random.default_rng(0).random((2, 23, 31, 2))


@pytest.mark.parametrize("zeros", [0.01, 0.5])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_distances_are_scipys(zeros, dtype, form):
    masks = np.uint8(zeros < NOISE) * 200
    actual = image.euclidean_dist_transform(masks, dtype)
    assert actual.dtype == dtype
    np.testing.assert_allclose(actual, reference.distances(masks), np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_channel_without_a_zero(dtype, form):
    masks = np.uint8([[[1, 1], [1, 0]]])
    far = np.sqrt(np.finfo(dtype).max)
    actual = image.euclidean_dist_transform(masks, dtype)
    np.testing.assert_allclose(actual, [[[far, 1], [far, 0]]], np.finfo(dtype).eps)


@pytest.mark.parametrize(("dtype", "length"), [("float16", 2000), ("float64", 3_000_000)])
def test_long_distances_are_exact(dtype, length):
    line = np.uint8(np.arange(length) > 0)
    for mask in (line[None], line[:, None]):
        distances = image.euclidean_dist_transform(mask, dtype).numpy()
        assert (distances.ravel() == np.arange(length)).all()


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32", "int64", "half", "float64"])
def test_components_are_scipys(dtype, form):
    for values in (NOISE[..., 0] > 0.4, NOISE[..., 1] * 3 // 1):
        images = values.astype(dtype)
        actual = image.connected_components(images)
        assert actual.dtype == tf.int32
        np.testing.assert_array_equal(actual, reference.components(images))


def test_a_long_winding_region_is_one(form):
    maze = np.ones((60, 61), bool)
    maze[1:, 1::4] = maze[:-1, 3::4] = False
    np.testing.assert_array_equal(image.connected_components(maze), maze)


def test_components_compare_values_exactly(form):
    floats = [[np.nan, np.nan, -0.0, 0.5, 0.5, np.inf, np.inf]]
    assert image.connected_components(floats).numpy().tolist() == [[1, 2, 0, 3, 3, 4, 4]]
    assert image.connected_components([[2**60, 2**60 + 1]]).numpy().tolist() == [[1, 2]]


@pytest.mark.parametrize("shape", [(0, 3), (2, 3, 0), (0, 2, 2)])
def test_empty_masks(shape, form):
    for function in (image.connected_components, image.euclidean_dist_transform):
        assert function(np.zeros(shape, np.uint8)).shape == shape


def test_unknown_ranks():
    masks, spec = np.uint8(NOISE[..., 0] > 0.4), tf.TensorSpec(None, tf.uint8)
    label = image.connected_components.get_concrete_function(spec)
    expected = reference.components(masks)
    np.testing.assert_array_equal(label(tf.constant(masks)), expected)
    np.testing.assert_array_equal(label(tf.constant(masks[0])), expected[0])
    with pytest.raises(tf.errors.InvalidArgumentError):
        label(tf.constant(masks[None]))
    measure = tf.function(image.euclidean_dist_transform, input_signature=[spec])
    np.testing.assert_allclose(measure(masks), reference.distances(masks[None])[0], 1e-6)


def test_refusals():
    masks = np.ones((2, 2), np.uint8)
    for call, error, cause in [
        (lambda: image.euclidean_dist_transform(np.float32(masks)), TypeError, "uint8"),
        (lambda: image.euclidean_dist_transform(masks, tf.int32), TypeError, "dtype"),
        (lambda: image.euclidean_dist_transform(masks[0]), ValueError, "height, width"),
        (lambda: image.connected_components(masks[None, None]), TypeError, "height, width"),
        (lambda: image.connected_components([["a"]]), TypeError, "string"),
    ]:
        with pytest.raises(error, match=cause):
            call()
