"""RandomWarp's colour jitter and normalisation."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageEnhance
from scipy import stats

import tf_plugin
from tests.graphs import op_types
from tests.image import reference
from tests.image.augmenting import jittered
from tf_plugin import image

PHOTOS = np.random.default_rng(0).integers(0, 256, (2, 19, 23, 3), np.uint8)
STEPS = {"brightness": 1.3, "contrast": 0.6, "saturation": 1.7, "hue": -0.3}
JITTER = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1, "grayscale": 0.2}
MEAN, STDDEV = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def fixed(steps, **options):
    ranges = {name: x if name == "grayscale" else (x, x) for name, x in steps.items()}
    return image.RandomWarp(**ranges, **options)


@pytest.mark.kernel
@pytest.mark.parametrize("channels", [1, 3])
def test_each_step_and_their_order(channels, form):
    photos = np.float32(PHOTOS[..., :channels] / 255)
    alone = [{name: x} for name, x in STEPS.items()]
    for steps in *alone, {"hue": 0.5}, {"contrast": 2}, STEPS, STEPS | {"grayscale": 1}:
        expected = [jittered(photo, **steps) for photo in photos]
        np.testing.assert_allclose(fixed(steps)(photos), expected, atol=2e-6, err_msg=str(steps))


@pytest.mark.parametrize(
    ("name", "enhancer"),
    [("brightness", "Brightness"), ("contrast", "Contrast"), ("saturation", "Color")],
)
def test_the_factors_are_those_of_pillow(name, enhancer):
    expected = getattr(ImageEnhance, enhancer)(Image.fromarray(PHOTOS[0])).enhance(1.4)
    np.testing.assert_allclose(np.int32(fixed({name: 1.4})(PHOTOS[0])), expected, atol=1)


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("dtype", "value_range", "tolerance"),
    [
        ("uint8", None, 0.501),
        ("uint16", None, 0.6),
        ("int8", (-128, 127), 0.501),
        ("int16", (-1000, 3000), 0.51),
        ("int32", (0, 255), 0.501),
        ("float16", None, 3e-4),
        ("bfloat16", (0, 255), 0.51),
        ("float32", (-1, 1), 1e-5),
        ("float64", None, 1e-6),
    ],
)
def test_every_dtype_keeps_its_range_and_is_normalised(dtype, value_range, tolerance, form):
    low, high = value_range or (0, 1 if "float" in dtype else np.iinfo(dtype).max)
    photo = tf.cast(low + PHOTOS[0] / 255 * (high - low), dtype)
    expected = jittered((np.float64(photo) - low) / (high - low), **STEPS)
    result = fixed(STEPS, value_range=value_range)(photo)
    assert result.dtype == dtype
    np.testing.assert_allclose(np.float64(result), low + expected * (high - low), atol=tolerance)
    result = fixed(STEPS, value_range=value_range, normalize=(MEAN, STDDEV))(photo)
    assert result.dtype == ("float64" if dtype == "float64" else "float32")
    np.testing.assert_allclose(result, (expected - MEAN) / STDDEV, atol=2e-5)


@pytest.mark.kernel
@pytest.mark.parametrize("channels", [1, 2, 5, 19])
@pytest.mark.parametrize("training", [False, True])
def test_any_number_of_channels_is_normalised(channels, training):
    photos, mean = np.resize(PHOTOS, (2, 30, 31, channels)), np.linspace(0.1, 0.9, channels)
    result = image.RandomWarp(normalize=(mean, 0.5))(photos, training=training)
    np.testing.assert_allclose(result, (photos / 255 - mean) / 0.5, atol=1e-6)


def test_colors_follow_the_same_warp_in_one_op_and_leave_other_entries_alone():
    options = {
        "output_size": (300, 290),
        "rotation": 1,
        "fill_value": 99,
        "targets": {"depth": "image"},
    }
    batch = dict.fromkeys(["images", "masks", "depth"], PHOTOS)
    plain = image.RandomWarp(**options)(batch, seed=5)
    layer = fixed(STEPS, **options, normalize=(0, 1))
    result = layer(batch, seed=5)
    expected = [jittered(photo / 255, **STEPS) for photo in plain["images"].numpy()]
    np.testing.assert_allclose(result["images"], expected, atol=1e-5)
    for name in "masks", "depth":
        np.testing.assert_array_equal(result[name], plain[name], strict=True)
    ops = op_types(layer, PHOTOS)
    assert (ops.count("AugmentImages"), ops.count("ProjectiveWarp")) == (1, 0)


def test_each_image_has_its_own_independent_draws():
    photos = np.tile(np.float32([[[0.2, 0.1, 0.1]]]), (2000, 1, 1, 1))
    layer = image.RandomWarp(brightness=1.5, grayscale=0.25, shift=1e-6, seed=0)
    result, transforms = layer(photos, return_transforms=True)
    red, green, _ = result.numpy()[:, 0, 0].T
    gray = red == green
    assert abs(gray.mean() - 0.25) < 0.03
    for factors in green[~gray] / 0.1, green[gray] / 0.1299:
        assert stats.kstest(factors, "uniform", (0, 2.5)).pvalue > 1e-3
    assert abs(np.corrcoef(green, transforms[:, 2])[0, 1]) < 0.1
    red, green, blue = image.RandomWarp(hue=1 / 6, seed=0)(photos).numpy()[:, 0, 0].T
    assert stats.kstest((green - blue) / 0.1, "uniform", (-1, 2)).pvalue > 1e-3


@pytest.mark.parametrize("options", [{"rotation": 0.5}, {"elastic": (1, 1), "probability": 0.99}])
def test_the_gradient_is_exact(options):
    layer = fixed(STEPS, **options, output_size=(4, 5), letterbox=True, normalize=(MEAN, STDDEV))
    rng = np.random.default_rng(1)
    photo, weights, direction = rng.random((5, 4, 3)), rng.random((4, 5, 3)), rng.random((5, 4, 3))

    def loss(x):
        return tf.reduce_sum(tf.cast(layer(x, seed=1), tf.float64) * weights)

    slope = (loss(photo + 1e-7 * direction) - loss(photo - 1e-7 * direction)) / 2e-7
    for dtype in tf.float32, tf.float64:
        x = tf.constant(photo, dtype)
        with tf.GradientTape() as tape:
            tape.watch(x)
            value = loss(x)
        np.testing.assert_allclose(np.sum(tape.gradient(value, x) * direction), slope, rtol=1e-4)


def test_the_gradient_is_that_of_one_side_where_two_channels_are_equal():
    photo = np.array([[[0.6, 0.6, 0.2], [0.6, 0.2, 0.2], [0.2, 0.6, 0.6], [0.6, 0.2, 0.6]]])
    x = tf.constant(photo, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(x)
        red = fixed({"hue": 0.1})(x)[..., 0]
    beside = photo + np.array([2e-4, 1e-4, 0])
    expected = reference.finite_differences(lambda x: jittered(x, hue=0.1)[..., 0].sum(), beside)
    np.testing.assert_allclose(tape.gradient(red, x), expected, atol=1e-5)


def test_floats_up_to_255_are_refused_until_their_range_is_given():
    photos, layer = tf.cast(PHOTOS, tf.float32), image.RandomWarp(brightness=0.1)
    for call in (
        layer,
        tf.function(layer),
        lambda x: image.RandomWarp(normalize=(0, 1))(x, training=False),
    ):
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="`value_range` is"):
            call(photos)
    assert np.isnan(tf.function(layer, jit_compile=True)(photos)).all()


@pytest.mark.parametrize("form", ["portable"], indirect=True)
def test_an_exported_model_only_letterboxes_and_normalises(form, tmp_path):
    layer = image.RandomWarp(
        **JITTER, output_size=(23, 23), letterbox=True, normalize=(MEAN, STDDEV)
    )
    keras.Sequential([keras.Input((None, None, 3), dtype="uint8"), layer]).export(
        tmp_path, verbose=False
    )
    serve = tf.saved_model.load(tmp_path).serve
    expected = (np.pad(PHOTOS, [(0, 0), (2, 2), (0, 0), (0, 0)]) / 255 - MEAN) / STDDEV
    np.testing.assert_allclose(serve(PHOTOS), expected, atol=1e-6)
    assert not set(op_types(lambda x: serve(x), PHOTOS)) & set(tf_plugin.raw_ops.__all__)


@pytest.mark.parametrize(
    ("message", "options", "photo"),
    [
        ("with 1 or 3 channels; got 4", {"hue": 0.1}, np.zeros((2, 2, 4), np.uint8)),
        ("is for 3 channels", {"normalize": (MEAN, 1)}, np.zeros((2, 2, 1), np.uint8)),
        ("int32 need a `value_range`", {"contrast": 0.1}, np.zeros((2, 2, 3), np.int32)),
        ("that of the input", {"hue": 0.1, "value_range": (0, 1)}, PHOTOS),
        ("so is `fill_value`", {"normalize": (0, 1), "fill_value": 114}, PHOTOS / 255),
    ],
)
def test_images_that_do_not_suit_are_refused(message, options, photo):
    with pytest.raises(ValueError, match=message):
        image.RandomWarp(**options)(photo)
