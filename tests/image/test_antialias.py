import itertools

import numpy as np
import PIL.Image
import pytest
import tensorflow as tf

from tests.image import reference
from tests.image.grids import FORMS, in_turn, pairwise
from tf_plugin import image

RNG = np.random.default_rng(0)
# No sample falls on a whole pixel, where a derivative has two values.
TILTED = np.float32(
    [[2.13, 0.71, -6.0713, -0.59, 1.73, 2.2137, 0.02, -0.01], [0.5, 0.1, 3.1, 0.3, 3.3, -9.4, 0, 0]]
)


def resized(images, size, interpolation, **options):
    down, across = np.divide(images.shape[1:3], size)
    stretch = [across, 0, (across - 1) / 2, 0, down, (down - 1) / 2, 0, 0]
    return image.transform(
        images, stretch, interpolation, output_shape=size, antialias=True, **options
    ).numpy()


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("size", "interpolation", "form"),
    pairwise([(20, 30), (17, 11), (90, 13)], ["bilinear", "bicubic"], FORMS),
    indirect=["form"],
)
def test_a_resize_agrees_with_tensorflow_and_pillow(form, size, interpolation):
    images = RNG.random((1, 60, 90, 3), np.float32)
    inside = np.s_[0, 3:-3, 3:-3]
    ours = resized(images, size, interpolation)[inside]
    stock = tf.image.resize(images, size, interpolation, antialias=True)
    np.testing.assert_allclose(ours, stock[inside], atol=2e-5)
    plane = PIL.Image.fromarray(images[0, ..., 0])
    pillow = plane.resize(size[::-1], PIL.Image.Resampling[interpolation.upper()])
    np.testing.assert_allclose(ours[..., 0], np.asarray(pillow)[inside[1:]], atol=2e-5)


@pytest.mark.kernel
def test_nearest_averages_over_a_box(form):
    images = RNG.random((1, 12, 20, 2), np.float32)
    blocks = images.reshape(1, 4, 3, 5, 4, 2).mean(axis=(2, 4))
    np.testing.assert_allclose(resized(images, (4, 5), "nearest"), blocks, atol=1e-6)


KINDS = [
    ("bilinear", np.float32, 3, 2e-3),
    ("bicubic", np.uint8, 1, 0.51),
    ("bicubic", np.float64, 5, 2e-3),
    ("bilinear", np.int64, 2, 0.51),
    ("bilinear", np.float16, 4, 0.13),
]


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("kind", "form", "fill_mode"),
    in_turn(itertools.product(KINDS, ["native", *FORMS]), reference.SCIPY_MODES),
    indirect=["form"],
)
def test_a_tilted_view_matches_the_definition(form, fill_mode, kind):
    interpolation, dtype, channels, tolerance = kind
    images = RNG.integers(0, 256, (2, 24, 30, channels)).astype(dtype)
    options = {"output_shape": (13, 18), "fill_value": 9, "round_integers": True}
    actual = image.transform(images, TILTED, interpolation, fill_mode, antialias=True, **options)
    expected = reference.antialiased(images, TILTED, interpolation, fill_mode, (13, 18), 9)
    expected = expected.clip(0, 255) if dtype == np.uint8 else expected
    reference.assert_matches(actual, expected, tolerance)


@pytest.mark.kernel
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_what_does_not_shrink_or_is_flat_is_left_as_it_was(form, interpolation):
    images = RNG.random((2, 20, 20, 3), np.float32)
    np.testing.assert_array_equal(
        image.rotate(images, [0.3, 2], interpolation, antialias=True),
        image.rotate(images, [0.3, 2], interpolation),
    )
    for flat in (np.full((1, 40, 50, 3), 255, np.uint8), np.full((1, 9, 9, 1), 2**60 + 1)):
        assert (resized(flat, (7, 6), interpolation, fill_mode="reflect") == flat.max()).all()


@pytest.mark.kernel
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_few_channels_give_the_bits_of_many(channels, dtype):
    images = RNG.integers(0, 256, (2, 70, 160, 5)).astype(dtype)
    if dtype == np.float32:
        images[:, 20, 30] = np.nan
    few, many = (
        image.transform(x, TILTED, "bicubic", "reflect", (20, 70), antialias=True)
        for x in (images[..., :channels], images)
    )
    np.testing.assert_array_equal(few, many[..., :channels])


def test_the_horizon_and_empty_images_are_survived():
    horizon = [1, 0, 0, 0, 1, 0, 0, -0.25]
    ones = np.ones((1, 8, 8, 1), np.float32)
    result = image.transform(ones, horizon, "bilinear", "wrap", fill_value=5, antialias=True)
    np.testing.assert_array_equal(result[0, :, 0, 0], [1, 1, 1, 1, 5, 1, 1, 1])
    empty = image.transform(ones[:, :0], TILTED[0], output_shape=[2, 2], antialias=True)
    np.testing.assert_array_equal(empty, np.zeros((1, 2, 2, 1)))


@pytest.mark.parametrize(
    ("interpolation", "fill_mode", "jit_compile", "form"),
    [
        ("bilinear", "constant", False, "native"),
        ("bicubic", "reflect", False, "native"),
        pytest.param("bicubic", "constant", True, "portable", marks=pytest.mark.slow),
    ],
    indirect=["form"],
)
def test_gradients_match_finite_differences(form, interpolation, fill_mode, jit_compile):
    inputs = [RNG.random((1, 7, 9, 1)), TILTED[:1], np.array(0.3)]
    upstream = RNG.random((1, 5, 6, 1))

    def gradients(x, t, fill):
        with tf.GradientTape() as tape:
            tape.watch([x, t, fill])
            y = image.transform(x, t, interpolation, fill_mode, (5, 6), None, fill, antialias=True)
        return tape.gradient(y, [x, t, fill], tf.constant(upstream))

    run = tf.function(gradients, jit_compile=True, autograph=False) if jit_compile else gradients
    for i, actual in enumerate(run(*map(tf.constant, inputs))):

        def loss(value, i=i):
            x, t, fill = *inputs[:i], value, *inputs[i + 1 :]
            warped = reference.antialiased(x, t, interpolation, fill_mode, (5, 6), fill)
            return np.sum(warped * upstream)

        expected = reference.finite_differences(loss, inputs[i])
        np.testing.assert_allclose(actual, expected, rtol=2e-3 if i == 1 else 0, atol=1e-4)


@pytest.mark.kernel
def test_the_gradient_to_a_large_image_is_the_adjoint():
    x, upstream = RNG.random((1, 90, 150, 3), np.float32), RNG.random((1, 50, 70, 3), np.float32)
    direction, x = RNG.random(x.shape), tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = image.transform(x, TILTED[1], "bilinear", "mirror", (50, 70), antialias=True)
    change = reference.antialiased(direction, TILTED[1:], "bilinear", "mirror", (50, 70), 0)
    gradient = tape.gradient(y, x, tf.constant(upstream)).numpy()
    np.testing.assert_allclose(np.sum(gradient * direction), np.sum(change * upstream), rtol=1e-5)


@pytest.mark.slow
def test_second_derivatives_forward_mode_and_saving(form, tmp_path):
    def shrink(x):
        return image.transform(x, TILTED[0], "bilinear", output_shape=(4, 4), antialias=True)

    x, direction = map(tf.constant, RNG.random((2, 1, 8, 8, 1)))
    change = reference.antialiased(direction.numpy(), TILTED[:1], "bilinear", "constant", (4, 4), 0)
    with tf.autodiff.ForwardAccumulator(x, direction) as forward:
        y = shrink(x)
    np.testing.assert_allclose(forward.jvp(y), change, atol=1e-5)
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            loss = tf.reduce_sum(shrink(x) ** 2) / 2
        slope = tf.reduce_sum(inner.gradient(loss, x) * direction)
    curvature = np.sum(outer.gradient(slope, x) * direction)
    np.testing.assert_allclose(curvature, np.sum(change**2), rtol=1e-5)

    module = tf.Module()
    module.shrink = tf.function(shrink, [tf.TensorSpec([None] * 4, tf.float64)], autograph=False)
    tf.saved_model.save(module, tmp_path)
    np.testing.assert_allclose(tf.saved_model.load(tmp_path).shrink(direction), change, atol=1e-5)
