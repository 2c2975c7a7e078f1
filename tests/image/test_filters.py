"""Gaussian, mean and median filters."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from tests.image import filter_reference as reference
from tf_plugin import image

PHOTOS = np.random.default_rng(0).integers(0, 256, (2, 9, 25, 3), np.uint8)
FILTERS = {
    "gaussian": (
        functools.partial(image.gaussian_filter2d, sigma=(0.8, 2)),
        lambda x, shape, *padding: reference.gaussian(x, shape, (0.8, 2), *padding),
    ),
    "mean": (image.mean_filter2d, reference.mean),
    "median": (image.median_filter2d, reference.median),
}
every_filter = pytest.mark.parametrize(("ours", "theirs"), FILTERS.values(), ids=FILTERS)
every_padding = pytest.mark.parametrize("padding", ["reflect", "symmetric", "constant"])


@pytest.mark.kernel
@every_filter
@every_padding
def test_windows_and_paddings(ours, theirs, padding, form):
    for shape in [(3, 3), (5, 5), (1, 1), (2, 5), (7, 4), (17, 16)]:
        for images in (PHOTOS, np.float32(PHOTOS[:1, :, :9, :1]) - 100):
            actual = ours(images, shape, padding=padding.upper(), constant_values=9).numpy()
            lost = theirs(images, shape, padding, 9) - actual
            assert lost.min() > -1e-3
            assert lost.max() < (1 - 1e-9 if images.dtype == np.uint8 else 1e-3)


@pytest.mark.parametrize(("padding", "mode"), [("reflect", "mirror"), ("symmetric", "reflect")])
def test_they_are_scipys(padding, mode):
    plane = np.float64(PHOTOS[0, ..., 0])
    blurred = ndimage.gaussian_filter(plane, (1, 2), mode=mode, radius=(2, 3))
    np.testing.assert_allclose(image.gaussian_filter2d(plane, (5, 7), (1, 2), padding), blurred)
    mean = ndimage.uniform_filter(plane, 5, mode=mode)
    np.testing.assert_allclose(image.mean_filter2d(plane, 5, padding), mean)
    median = ndimage.median_filter(plane, 5, mode=mode)
    np.testing.assert_array_equal(image.median_filter2d(plane, 5, padding), median)


@every_filter
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "float16", "bfloat16"])
def test_dtypes(ours, theirs, dtype, form):
    scale, shift = {"uint16": (257, 0), "int32": (2**23, 128), "int64": (2**20, 128)}.get(
        dtype, (1, 128)
    )
    values = (np.int64(PHOTOS) - shift) * scale
    for shape in [(3, 3), (2, 3)]:
        actual, expected = ours(tf.cast(values, dtype), shape), theirs(values, shape)
        assert actual.dtype == dtype
        if "int" in dtype:
            lost = np.sign(expected) * (expected - actual.numpy())
            assert -1e-4 < lost.min() <= lost.max() < 1
        else:
            np.testing.assert_allclose(tf.cast(actual, tf.float32), expected, 2**-8, 1e-4)


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
@pytest.mark.parametrize("function", [image.gaussian_filter2d, image.mean_filter2d])
def test_flat_regions_keep_their_value(function, dtype, form):
    flat = np.tile(np.arange(256).astype(dtype), (1, 16, 16, 1))
    for side in (3, 5, 7, 31):
        np.testing.assert_array_equal(function(flat, side), flat)


@every_filter
def test_a_graph_with_known_shapes(ours, theirs, form):
    values, shapes = np.float32(PHOTOS), [(1, 3), (3, 1), (2, 2)]
    results = tf.function(lambda x: [ours(x, shape) for shape in shapes], autograph=False)(values)
    for actual, shape in zip(results, shapes, strict=True):
        np.testing.assert_allclose(actual, theirs(values, shape), atol=1e-3)


def test_the_largest_integers_do_not_wrap_around():
    for dtype in (np.int32, np.int64):
        flat = np.full((3, 3), np.iinfo(dtype).max, dtype)
        np.testing.assert_allclose(image.mean_filter2d(flat), flat, rtol=1e-15)


def test_the_mean_of_two_middle_integers_does_not_overflow(form):
    for dtype in (np.uint8, np.int64):
        top = np.iinfo(dtype).max
        median = image.median_filter2d(np.array([[top, top - 3]], dtype), (1, 2))
        assert median.numpy().tolist() == [[top - 2] * 2]


@pytest.mark.kernel
@pytest.mark.parametrize("side", [3, 5, 7])
def test_the_median_sorts_nan_last(side, form):
    values = np.float32([np.nan, -np.nan, np.nan, np.inf, -np.inf, -1, 2])[PHOTOS % 7]
    windows = reference.windows(values, (side, side)).reshape(*values.shape, -1)
    expected = np.sort(windows)[..., side * side // 2]
    np.testing.assert_array_equal(image.median_filter2d(values, side), expected)


@every_padding
@pytest.mark.parametrize("shape", [(3, 3), (2, 5), (4, 1)])
def test_the_gradient_of_a_blur(shape, padding, form):
    ours, theirs = FILTERS["gaussian"]
    values, upstream = np.float64(PHOTOS[:, None, :3, :4, :2])
    images = tf.Variable(values)
    with tf.GradientTape() as tape:
        blurred = ours(images, shape, padding=padding, constant_values=3)
    expected = reference.gradient(lambda x: theirs(x, shape, padding, 3), values, upstream)
    np.testing.assert_allclose(tape.gradient(blurred, images, tf.constant(upstream)), expected)


def test_the_second_derivative_of_a_blur():
    images = tf.Variable(np.float64(PHOTOS[:1, :3, :4, :1]))
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            loss = tf.reduce_sum(image.mean_filter2d(images) ** 2) / 2
        slopes = inner.gradient(loss, images)
    ones = np.ones(images.shape)
    expected = reference.gradient(lambda x: reference.mean(x, (3, 3)), ones, ones)
    np.testing.assert_allclose(outer.gradient(slopes, images), expected)


@pytest.mark.parametrize(("shape", "jit_compile"), [((3, 3), True), ((2, 3), False)])
def test_the_gradient_of_a_median(shape, jit_compile, form):
    values = np.random.default_rng(1).permutation(24).reshape(1, 3, 4, 2) * 10.0
    upstream = np.float64(PHOTOS[:1, :3, :4, :2])

    @tf.function(input_signature=[tf.TensorSpec([None] * 4, tf.float64)], jit_compile=jit_compile)
    def slopes(images):
        return tf.gradients(image.median_filter2d(images, shape), images, upstream)[0]

    expected = reference.gradient(lambda x: reference.median(values + x, shape), values, upstream)
    np.testing.assert_allclose(slopes(values), expected)


def test_sigma_may_be_a_tensor_or_zero():
    blur = tf.function(lambda sigma: image.gaussian_filter2d(np.float32(PHOTOS), 5, sigma))
    for sigma, sigmas in [(1.5, (1.5, 1.5)), ([0.0, 2.0], (1e-9, 2))]:
        expected = reference.gaussian(PHOTOS, (5, 5), sigmas)
        np.testing.assert_allclose(blur(tf.constant(sigma)), expected, atol=1e-4)
    np.testing.assert_array_equal(image.gaussian_filter2d(PHOTOS, 5, 0), PHOTOS)
    blurred = image.gaussian_filter2d(np.float32(PHOTOS), 5, keras.Variable([1.0, 2.0]))
    np.testing.assert_allclose(blurred, reference.gaussian(PHOTOS, (5, 5), (1, 2)), atol=1e-4)
    with pytest.raises(tf.errors.InvalidArgumentError, match="sigma"):
        blur(tf.constant(-1.0))


@pytest.mark.parametrize("name", FILTERS)
def test_unknown_ranks_and_keras_tensors(name):
    function = getattr(image, f"{name}_filter2d")
    traced = function.get_concrete_function(tf.TensorSpec(None, tf.uint8))
    expected = function(PHOTOS).numpy()
    for part in (np.s_[:], np.s_[0], np.s_[0, ..., 1], np.s_[:0]):
        np.testing.assert_array_equal(traced(tf.constant(PHOTOS[part])), expected[part])
        np.testing.assert_array_equal(function(PHOTOS[part]), expected[part])
    inputs = keras.Input([None, None, 3], dtype="uint8")
    np.testing.assert_array_equal(keras.Model(inputs, function(inputs))(PHOTOS), expected)


@pytest.mark.parametrize("function", [image.mean_filter2d, image.median_filter2d])
def test_empty_images_and_their_gradients(function, form):
    def with_gradient(images):
        with tf.GradientTape() as tape:
            tape.watch(images)
            result = function(images, (3, 5))
        return result, tape.gradient(result, images)

    traced = tf.function(with_gradient, [tf.TensorSpec([None] * 4)], autograph=False)
    for shape in (0, 4, 6, 3), (2, 0, 6, 3), (2, 4, 6, 0):
        for call in with_gradient, traced:
            assert [x.shape for x in call(tf.zeros(shape))] == [shape, shape]
    photos = tf.cast(PHOTOS, tf.float32)
    np.testing.assert_allclose(traced(photos), with_gradient(photos), atol=1e-4)


@pytest.mark.parametrize("name", FILTERS)
def test_refusals(name, form):
    function, invalid = getattr(image, f"{name}_filter2d"), tf.errors.InvalidArgumentError
    for arguments, error, cause in [
        ({"image": PHOTOS[None]}, ValueError, "height, width"),
        ({"filter_shape": 0}, ValueError, "filter_shape"),
        ({"filter_shape": (3, 3, 3)}, ValueError, "filter_shape"),
        ({"filter_shape": (3, None)}, ValueError, "filter_shape"),
        ({"filter_shape": 10**9}, ValueError, "filter_shape"),
        ({"filter_shape": 2.5}, TypeError, "filter_shape"),
        ({"filter_shape": 19}, invalid, "too large|paddings"),
        ({"padding": "wrap"}, ValueError, "padding"),
        ({"padding": "constant", "constant_values": 300}, ValueError, "constant_values"),
        ({"padding": "constant", "constant_values": [1, 2]}, invalid, "constant_values"),
    ]:
        with pytest.raises(error, match=cause):
            function(**{"image": PHOTOS, **arguments})


@pytest.mark.parametrize("sigma", [-1, np.nan, (1, 2, 3), (1, -1)])
def test_a_bad_sigma_is_refused(sigma):
    with pytest.raises(ValueError, match="sigma"):
        image.gaussian_filter2d(PHOTOS, 3, sigma)
