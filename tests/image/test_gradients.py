"""Gradients, in both forms."""

import functools
import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests.graphs import op_types
from tests.image import reference
from tests.image.grids import FORMS, in_turn, pairwise
from tests.image.reference import IDENTITY, identity_but
from tf_plugin import image

MODES = list(reference.SCIPY_MODES)
BLENDS = ["bilinear", "bicubic"]
# No sample falls on a whole pixel, where the derivative jumps.
TRANSFORMS = np.float32(
    [[1, 0, -3.01, 0.5, 1, -2.01, 0, 0], [0.75, 0.375, -6.1, -0.25, 1.25, 1.1, 0, 0]]
)


def gradients(function, inputs, upstream=None):
    inputs = [tf.convert_to_tensor(x) for x in inputs]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = function(*inputs)
    return tape.gradient(
        output, inputs, None if upstream is None else tf.cast(upstream, output.dtype)
    )


def assert_finite_differences(actual, loss, inputs, tolerance):
    for i, value in enumerate(inputs):
        expected = reference.finite_differences(
            lambda x, i=i: loss(*inputs[:i], x, *inputs[i + 1 :]), value, 1e-8
        )
        np.testing.assert_allclose(actual[i], expected, rtol=tolerance, atol=tolerance * 10)


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("fill_mode", "pixel", "interpolation", "form"),
    pairwise(MODES, [("float32", 1), ("float32", 3), ("float64", 2)], BLENDS, FORMS),
    indirect=["form"],
)
def test_transforms_and_fill_match_finite_differences(interpolation, fill_mode, pixel, form):
    rng, (dtype, channels) = np.random.default_rng(0), pixel
    perspective = [0.913, 0.107, -1.319, -0.211, 1.103, 0.437, 0.0213, -0.0171]
    images = rng.random((3, 5, 6, channels)).astype(dtype)
    upstream = rng.random((3, 8, 19, channels))
    inputs = np.float32([*TRANSFORMS, perspective]), rng.random(channels).astype(dtype)
    options = interpolation, fill_mode, (8, 19)

    def warp(t, fill):
        return image.transform(images, t, *options, fill_value=fill)

    def loss(t, fill):
        return np.sum(reference.warp(images, t, *options, fill, np.float64) * upstream)

    assert_finite_differences(gradients(warp, inputs, upstream), loss, inputs, 2e-3)


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("fill_mode", "interpolation", "form"), pairwise(MODES, BLENDS, FORMS), indirect=["form"]
)
def test_at_whole_pixels_the_derivative_is_the_right_hand_one(interpolation, fill_mode, form):
    rng = np.random.default_rng(0)
    images, upstream = rng.random((1, 3, 4, 1)), rng.random((1, 12, 14, 1))
    options = interpolation, fill_mode, (12, 14)

    def loss(offset):
        t = identity_but(t2=offset[0], t5=offset[1])
        return np.sum(reference.warp(images, t, *options, 0.3, np.float64) * upstream)

    transform = np.float32(identity_but(t2=-5, t5=-4))
    (actual,) = gradients(
        lambda t: image.transform(images, t, *options, fill_value=0.3), [transform], upstream
    )
    np.testing.assert_allclose(
        actual.numpy()[[2, 5]], reference.finite_differences(loss, [-5, -4]), atol=1e-4
    )


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("pixel", "interpolation", "form", "fill_mode"),
    in_turn(
        itertools.product(
            [("float32", 1), ("float32", 3), ("float64", 5)], ["nearest", *BLENDS], FORMS
        ),
        MODES,
    ),
    indirect=["form"],
)
def test_adjoint_identity(pixel, interpolation, fill_mode, form):
    """The warp is linear in image and fill, so <warp(x), y> = <x, gradient(y)>."""
    rng, (dtype, channels) = np.random.default_rng(0), pixel
    for batch in (1, 3):
        inputs = (
            rng.normal(size=(batch, 40, 70, channels)).astype(dtype),
            rng.normal(size=channels).astype(dtype),
        )
        transforms, upstream = (
            reference.random_transforms(rng, 4, 40)[-batch:],
            rng.normal(size=(batch, 50, 90, channels)),
        )

        def warp(x, fill, transforms=transforms):
            return image.transform(
                x, transforms, interpolation, fill_mode, (50, 90), fill_value=fill
            )

        adjoint = gradients(warp, inputs, upstream)
        backward = sum(np.sum(np.float64(g) * x) for g, x in zip(adjoint, inputs, strict=True))
        assert backward == pytest.approx(
            np.sum(warp(*inputs).numpy() * upstream), abs=1e-3 if dtype == "float32" else 1e-9
        )


@functools.cache
def row_gradients(fill_mode, jit_compile):
    def run(*inputs):
        return gradients(lambda x, t: image.transform(x, t, "bilinear", fill_mode), inputs)

    return tf.function(run, jit_compile=True, autograph=False) if jit_compile else run


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize(
    ("row", "entries", "fill_mode", "by_image", "by_t2"),
    [
        ([10, 20, 30, 40], {"t2": 0.5}, "constant", [0.5, 1, 1, 1], -10),
        ([1, 2, 3, 4], {"t0": 0.5}, "constant", [1.5, 2, 0.5, 0], 4),
        ([1, 2, 3, 4], {"t2": 2}, "reflect", [0, 0, 2, 2], -1),
        ([1, 2, 3, 4], {"t0": 0, "t4": 0}, "constant", [4, 0, 0, 0], 4),
        ([1, 2, 3, 4], {"t6": -1}, "constant", [1, 0, 0, 0], 1),
        ([1, 2, 3, 4], {"t2": np.nan}, "wrap", [0, 0, 0, 0], 0),
        ([1, 2, 3, 4], {"t0": 3e38}, "constant", [1, 0, 0, 0], 1),
    ],
)
def test_known_rows(row, entries, fill_mode, by_image, by_t2, jit_compile):
    run = row_gradients(fill_mode, jit_compile)
    actual = run(np.float32([row]), np.float32(identity_but(**entries)))
    np.testing.assert_array_equal(actual[0], [by_image])
    assert actual[1][2] == by_t2
    assert np.isfinite(actual[1]).all()


def test_angles_offsets_and_shared_operands(form):
    rng = np.random.default_rng(0)
    images, upstream = rng.random((2, 3, 6, 7, 2))

    def loss(t, fill):
        return np.sum(
            reference.warp(images, t, "bilinear", "constant", None, fill, np.float64) * upstream
        )

    inputs = np.float32(0.4), np.float64(0.5)
    actual = gradients(
        lambda a, fill: image.rotate(images, a, "bilinear", fill_value=fill), inputs, upstream
    )
    assert_finite_differences(
        actual, lambda a, f: loss(reference.rotation(a, 6, 7), f), inputs, 1e-4
    )
    inputs = np.float32([1.25, -0.5]), np.float64(0.5)
    actual = gradients(
        lambda d, fill: image.translate(images, d, "bilinear", fill_value=fill), inputs, upstream
    )
    assert_finite_differences(
        actual, lambda d, f: loss(identity_but(t2=-d[0], t5=-d[1]), f), inputs, 1e-4
    )


def test_a_watched_constant_keeps_its_gradient_under_xla():
    @tf.function(jit_compile=True, autograph=False)
    def run():
        return gradients(
            lambda t: image.transform([[10.0, 20.0]], t, "bilinear"),
            [tf.constant(identity_but(t2=0.5))],
        )

    np.testing.assert_array_equal(run()[0][:3], [-20, 0, -10])


def test_nearest_gives_positions_a_zero_gradient(form):
    np.testing.assert_array_equal(gradients(lambda a: image.rotate(tf.ones([3, 3]), a), [0.3]), [0])
    np.testing.assert_array_equal(
        gradients(lambda d: image.translate(tf.ones([3, 3]), d), [[0.3, 1.0]]), [[0, 0]]
    )


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_16_bit_gradients_add_up_in_float32(dtype, form):
    all_from_one = [0, 0, 0, 0, 0, 0, 0, 0]
    (actual,) = gradients(
        lambda x: image.transform(x, all_from_one, output_shape=[64, 64]), [tf.ones([1, 1], dtype)]
    )
    assert (actual.dtype, float(actual[0, 0])) == (dtype, 4096)


@pytest.mark.parametrize("shape", [(0, 4, 4, 3), (2, 0, 4, 3), (2, 4, 4, 0)])
def test_empty_images(shape, form):
    inputs = tf.ones(shape), np.float32(IDENTITY), 1.0
    by_images, by_transform, by_fill = gradients(
        lambda x, t, f: image.transform(x, t, "bilinear", output_shape=[2, 2], fill_value=f), inputs
    )
    assert by_images.shape == shape
    np.testing.assert_array_equal(by_transform, np.zeros(8))
    assert by_fill == shape[0] * 4 * shape[3]


def test_gradients_nobody_asked_for_are_not_computed():
    def by_images(x, t):
        return gradients(lambda x: image.transform(x, t, "bilinear"), [x])

    assert op_types(by_images, tf.ones([4, 4]), tf.ones(8)).count("ProjectiveWarpGrad") == 1


# Catmull-Rom reproduces quadratics, so inside, this image shifted by d is (x - d)^2 exactly.
PARABOLA = tf.constant(np.arange(10.0)[None] ** 2, tf.float32)
INSIDE = np.arange(3, 7)


def shifted_parabola(offset):
    return image.translate(PARABOLA, tf.stack([offset, 0.0]), "bicubic", "nearest")[0, 3:7]


@pytest.mark.parametrize(
    ("traced", "form"), [(True, "native"), (False, "portable")], indirect=["form"]
)
@pytest.mark.slow
def test_second_derivatives_jacobians_and_forward_mode(traced, form):
    def derivatives(offset):
        with tf.GradientTape() as outer:
            outer.watch(offset)
            with tf.GradientTape(persistent=True) as inner:
                inner.watch(offset)
                values = shifted_parabola(offset)
            slope = inner.gradient(values, offset)
        with tf.autodiff.ForwardAccumulator(offset, tf.constant(2.0)) as forward:
            tangent = forward.jvp(shifted_parabola(offset))
        return inner.jacobian(values, offset), tangent, outer.gradient(slope, offset)

    jacobian, tangent, curvature = (
        tf.function(derivatives, autograph=False) if traced else derivatives
    )(tf.constant(0.25))
    np.testing.assert_allclose(jacobian, -2 * (INSIDE - 0.25), rtol=1e-5)
    np.testing.assert_allclose(tangent, -4 * (INSIDE - 0.25), rtol=1e-5)
    np.testing.assert_allclose(curvature, 2 * len(INSIDE), rtol=1e-5)


def test_mixed_second_derivative_of_resampler(form):
    data, point = tf.constant([[[[1.0], [4.0]], [[2.0], [9.0]]]]), tf.constant([[0.25, 0.5]])
    by_data, by_point = gradients(
        lambda d, p: gradients(lambda p: image.resampler(d, p), [p])[0][0, 0], [data, point]
    )
    np.testing.assert_allclose(by_data[0, ..., 0], [[-0.5, 0.5], [-0.5, 0.5]])
    np.testing.assert_allclose(by_point, [[0, 4]])


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.slow
def test_second_derivative_with_the_tapes_outside_the_function(jit_compile):
    @tf.function(jit_compile=jit_compile, autograph=False)
    def squared(d):
        """The image is xy, which a bilinear blend reproduces, so this is (1 - d)^2."""
        return image.translate([[0.0, 0], [0, 1]], tf.stack([d, d]), "bilinear", "nearest")[1, 1]

    (curvature,) = gradients(lambda offset: gradients(squared, [offset])[0], [0.25])
    np.testing.assert_allclose(curvature, 2, rtol=1e-5)


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("channels", "form"),
    [*itertools.product([1, 2, 3, 4, 5], ["native"]), (3, "portable")],
    indirect=["form"],
)
def test_float32_points_of_wide_images_match_central_differences(channels, form):
    rng = np.random.default_rng(0)
    images, upstream = rng.random((2, 9, 30, channels), np.float32), rng.random((2, 1500, channels))
    points = np.float32(
        rng.integers(-2, [32, 11], (2, 1500, 2)) + rng.uniform(0.1, 0.9, (2, 1500, 2))
    )

    def values(xy):
        return reference.sample(images, xy[..., 0], xy[..., 1], "bilinear", "constant")

    by_images, by_points = gradients(image.resampler, [images, points], upstream)
    for axis, step in enumerate(np.eye(2) / 16):
        expected = np.sum((values(points + step) - values(points - step)) * upstream, axis=-1) * 8
        np.testing.assert_allclose(by_points[..., axis], expected, atol=1e-5)
    assert np.sum(np.float64(by_images) * images) == pytest.approx(
        np.sum(values(points) * upstream), rel=1e-6
    )
