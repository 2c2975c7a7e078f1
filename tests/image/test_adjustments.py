"""Blending, sharpness, equalization, cutouts and colours in YIQ."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageEnhance, ImageOps

from tf_plugin import image

PHOTOS = np.uint8(np.random.default_rng(0).random((2, 30, 40, 3)) ** 2 * 200 + 20)
INVALID = tf.errors.InvalidArgumentError


def by_pillow(function):
    return np.stack([function(Image.fromarray(photo)) for photo in PHOTOS])


def test_blend_rounds_integers_and_clips_only_beyond_the_ends():
    dark, light = np.uint8([[100, 0, 255]]), np.uint8([[200, 9, 0]])
    for factor, expected in [(0, dark), (1, light), (0.3, [[130, 3, 178]]), (2, [[255, 18, 0]])]:
        blended = image.blend(dark, light, factor)
        assert blended.dtype == tf.float32
        np.testing.assert_array_equal(blended, expected)
    np.testing.assert_allclose(image.blend([[-0.5, 400]], [[0.1, 500]], 0.5), [[-0.2, 450]], 1e-6)


@pytest.mark.parametrize("factor", [0, 0.3, 1, 1.8])
def test_sharpness_is_pillows(factor):
    expected = by_pillow(lambda photo: ImageEnhance.Sharpness(photo).enhance(factor))
    sharpened = image.sharpness(PHOTOS, factor)
    assert sharpened.dtype == tf.uint8
    np.testing.assert_allclose(np.int32(sharpened), expected, atol=np.ceil(factor) or 1)
    of_fractions = image.sharpness(PHOTOS / 255, factor).numpy()
    np.testing.assert_allclose(of_fractions.clip(0, 1) * 255, expected, atol=1.5)


def test_pixels_beyond_0_to_255_keep_their_own_range():
    dot = np.pad([[13.0]], 1)[..., None]
    for images, expected in [(dot * 1000, dot * 1000), (dot - 20, np.where(dot, 1, -20))]:
        np.testing.assert_allclose(image.sharpness(images, 2), expected)
    deep = np.uint16([[0, 0, 60000], [0, 26000, 0], [0, 5000, 0]])
    assert image.sharpness(deep, 2)[1, 1] == 2 * 26000 - (5 * 26000 + 65000) // 13
    first, second = np.reshape([[[-1, 0], [9, 0]], [[-2, 1], [1, 300]]], (2, 2, 1, 2, 1))
    assert image.blend(first, second, 2).numpy().ravel().tolist() == [-2, 2, 0, 300]
    np.testing.assert_array_equal(image.blend([np.nan, 1], [1.0, 2], 2), [np.nan, 3])


def test_sharpness_keeps_flat_regions_and_images_that_are_all_edge():
    flat = np.tile(np.arange(256, dtype=np.uint8), (3, 3, 1))
    for images in (flat, PHOTOS[:, :2], PHOTOS[:, :, :1]):
        np.testing.assert_array_equal(image.sharpness(images, 0), images)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float32"])
def test_equalize_is_pillows(dtype):
    equalized = image.equalize(PHOTOS.astype(dtype))
    assert equalized.dtype == dtype
    np.testing.assert_array_equal(equalized, by_pillow(ImageOps.equalize))


def test_equalize_keeps_flat_and_tiny_images():
    for images in (np.ones((40, 40), np.float32), PHOTOS[:, :5, :5], PHOTOS[:0]):
        np.testing.assert_array_equal(image.equalize(images), images)


def test_equalize_gives_nan_for_fractions_under_xla():
    assert np.isnan(tf.function(image.equalize, jit_compile=True)(PHOTOS / 255)).all()


def test_cutout():
    expected = PHOTOS.copy()
    expected[0, 3:7, 0:4] = expected[1, 28:, 17:23] = [1, 2, 3]
    actual = image.cutout(PHOTOS, (4, 6), [[5, 1], [30, 20]], [1, 2, 3])
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(image.cutout(PHOTOS, 4, (99, -99)), PHOTOS)


def test_random_cutouts_are_whole_and_spread_evenly():
    tf.random.set_seed(0)
    covered = image.random_cutout(np.zeros((2000, 6, 9, 1), np.uint8), (2, 4), 1).numpy()[..., 0]
    assert (covered.sum(axis=(1, 2)) == 8).all()
    corners = np.bincount(covered.reshape(2000, -1).argmax(1), minlength=54).reshape(6, 9)
    np.testing.assert_allclose(corners[:4, :5], 100, atol=40)
    assert not image.random_cutout(PHOTOS, 100).numpy().any()


def in_yiq(rgb, angle, saturation, value):
    matrix = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
    y, i, q = np.moveaxis(rgb @ matrix.T, -1, 0)
    chroma = (i + 1j * q) * saturation * np.exp(1j * angle)
    return value * np.stack([y, chroma.real, chroma.imag], -1) @ np.linalg.inv(matrix).T


def test_adjust_hsv_in_yiq():
    expected = in_yiq(PHOTOS, 0.7, 2, 1.2)
    floats = image.adjust_hsv_in_yiq(np.float32(PHOTOS), 0.7, 2, 1.2)
    np.testing.assert_allclose(floats, expected, atol=1e-3)
    lost = (expected / 255 * 255.5).clip(0, 255) - image.adjust_hsv_in_yiq(
        PHOTOS, 0.7, 2, 1.2
    ).numpy()
    assert -1e-3 < lost.min() <= lost.max() < 1
    np.testing.assert_array_equal(image.adjust_hsv_in_yiq(PHOTOS), PHOTOS)


def test_random_hsv_in_yiq_draws_each_amount_from_its_range():
    tf.random.set_seed(0)
    amounts = [tf.random.uniform([], *x, seed=1).numpy() for x in [(-1, 1), (0.5, 2), (3, 4)]]
    tf.random.set_seed(0)
    actual = image.random_hsv_in_yiq(PHOTOS / 255, 1, 0.5, 2, 3, 4, seed=1)
    np.testing.assert_allclose(actual, in_yiq(PHOTOS / 255, *amounts), atol=1e-5)


def test_seeded_draws_in_a_pipeline_are_independent():
    def draws(_):
        covered = image.random_cutout(tf.zeros([20, 20]), 2, 1, seed=3)
        place = tf.cast(tf.where(covered)[0], tf.float32)
        red = tf.constant([[[0.5, 0.3, 0.3]]])
        changed = image.random_hsv_in_yiq(red, 1, 0.5, 1.5, 0.5, 1.5, seed=3)
        y, i, q = tf.unstack(tf.image.rgb_to_yiq(changed)[0, 0])
        return tf.concat([place, [tf.atan2(q, i), tf.sqrt(i * i + q * q) / y, y]], 0)

    tf.random.set_seed(0)
    drawn = tf.data.Dataset.range(300).map(draws).batch(300).get_single_element()
    np.testing.assert_allclose(np.corrcoef(drawn, rowvar=False), np.eye(5), atol=0.25)


def adjusted(photos, amount):
    return (
        image.blend(photos, 255 - photos, amount),
        image.sharpness(photos, amount),
        image.equalize(photos),
        image.cutout(photos, tf.cast(amount * 8, tf.int32), (3, 4), amount * 8),
        image.random_cutout(photos, (30, 40), 7),
        image.adjust_hsv_in_yiq(photos, amount, amount, amount),
        image.random_hsv_in_yiq(photos, 1e-7, 0.5, 0.5),
    )


@pytest.mark.parametrize("way", ["known shape", "unknown rank", "XLA", "tf.data"])
def test_they_can_be_traced(way):
    shape = {"known shape": PHOTOS.shape, "unknown rank": None}.get(way, [None] * 4)
    signature = [tf.TensorSpec(shape, tf.uint8), tf.TensorSpec([])]
    function = tf.function(adjusted, input_signature=signature, jit_compile=way == "XLA")
    if way == "tf.data":
        (results,) = tf.data.Dataset.from_tensors((PHOTOS, 0.5)).map(function)
    else:
        results = function(PHOTOS, 0.5)
    for actual, expected in zip(results, adjusted(PHOTOS, 0.5), strict=True):
        assert np.mean(actual.numpy() != expected.numpy()) < 0.002  # XLA rounds in its own way.


@pytest.mark.parametrize(
    ("name", "arguments", "error", "cause"),
    [
        ("blend", (PHOTOS, PHOTOS, np.nan), ValueError, "factor"),
        ("sharpness", (PHOTOS, tf.ones(2)), ValueError, "factor"),
        ("equalize", (PHOTOS / 255,), INVALID, "fractions"),
        ("equalize", (PHOTOS, 100), INVALID, "from 0 to"),
        ("equalize", (-np.int32(PHOTOS),), INVALID, "from 0 to"),
        ("equalize", (PHOTOS, 512), ValueError, "bins"),
        ("cutout", (PHOTOS, 3), INVALID, "even"),
        ("cutout", (PHOTOS, 2.0), INVALID, "integers"),
        ("cutout", (PHOTOS, 2, [[1, 1]] * 3), INVALID, "offset"),
        ("cutout", (PHOTOS, 2, (0, 0), 300), ValueError, "constant_values"),
        ("cutout", (PHOTOS[..., :1], 2, (0, 0), [1, 2, 3]), INVALID, "constant_values"),
        ("random_cutout", (PHOTOS, -2), INVALID, "negative"),
        ("adjust_hsv_in_yiq", (PHOTOS[..., :2],), ValueError, "width, 3"),
        ("adjust_hsv_in_yiq", (PHOTOS[0, 0],), ValueError, "width, 3"),
        ("adjust_hsv_in_yiq", (PHOTOS, np.inf), INVALID, "delta_hue"),
        ("random_hsv_in_yiq", (PHOTOS, -1), ValueError, "max_delta_hue"),
        ("random_hsv_in_yiq", (PHOTOS, 0, 2, 1), ValueError, "upper_saturation"),
    ],
)
def test_refusals(name, arguments, error, cause):
    with pytest.raises(error, match=cause):
        getattr(image, name)(*arguments)
