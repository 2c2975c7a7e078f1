"""Sampling at points, flows and splines."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import interpolate

from tests.image import reference
from tf_plugin import image

RNG = np.random.default_rng(0)
IMAGES = RNG.random((2, 6, 7, 3))
POINTS = RNG.uniform(-3, 9, (2, 50, 30, 2))
CONTROL = RNG.uniform(0, 5, (2, 6, 2))


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float16", 1e-3), ("float32", 1e-6), ("float64", 1e-14)]
)
def test_match_scipy(dtype, tolerance, form):
    images, points = IMAGES.astype(dtype), POINTS.astype(dtype)
    x, y = points[..., 0], points[..., 1]
    reference.assert_matches(
        image.resampler(images, points),
        reference.sample(images, x, y, "bilinear", "constant"),
        tolerance,
    )
    expected = reference.sample(images, x[:, 0], y[:, 0], "bilinear", "nearest")
    reference.assert_matches(
        image.interpolate_bilinear(images, points[:, 0], "xy"), expected, tolerance
    )
    reference.assert_matches(
        image.interpolate_bilinear(images, points[:, 0, :, ::-1]), expected, tolerance
    )
    flow = points[:, :6, :7]
    rows, columns = np.mgrid[:6, :7]
    expected = reference.sample(
        images, columns - flow[..., 1], rows - flow[..., 0], "bilinear", "nearest"
    )
    warped = image.dense_image_warp(images, flow)
    assert warped.dtype == dtype
    reference.assert_matches(warped, expected, tolerance)


def test_an_image_of_height_zero_and_points_that_are_not_finite_give_zeros(form):
    np.testing.assert_array_equal(image.resampler(tf.ones([1, 0, 3, 2]), [[0.0, 0.0]]), [[0, 0]])
    points = [[[np.nan, 0], [0, np.inf], [3e38, -3e38]]]
    np.testing.assert_array_equal(
        image.resampler(tf.ones([1, 2, 3, 1]), points), np.zeros((1, 3, 1))
    )


def test_zero_flow_on_a_ramp_has_a_gradient(form):
    ramp, flow = (
        tf.constant([0.0, 2, 4] * 2, shape=[1, 2, 3, 1]),
        tf.Variable(tf.zeros([1, 2, 3, 2])),
    )
    with tf.GradientTape() as tape:
        warped = image.dense_image_warp(ramp, flow)
    np.testing.assert_array_equal(tape.gradient(warped, flow)[0, 0], [[0, -2], [0, -2], [0, 0]])


@pytest.mark.parametrize(
    ("order", "kernel", "sign"), [(1, "linear", -1), (2, "thin_plate_spline", 1), (3, "cubic", 1)]
)
@pytest.mark.parametrize("weight", [0, 0.01])
def test_splines_match_scipy(order, kernel, sign, weight):
    values, queries = IMAGES[:, :, 0], POINTS[:, 0]
    actual = image.interpolate_spline(CONTROL, values, queries, order, sign * weight)
    for i in range(2):
        spline = interpolate.RBFInterpolator(
            CONTROL[i], values[i], kernel=kernel, degree=1, smoothing=weight
        )
        np.testing.assert_allclose(actual[i], spline(queries[i]), atol=1e-4)


@pytest.mark.parametrize(
    ("jit_compile", "form"), [(False, "portable"), (True, "native")], indirect=["form"]
)
def test_sparse_warp_moves_control_points_and_pins_the_boundary(jit_compile, form):
    warp = tf.function(
        lambda *x: image.sparse_image_warp(*x, num_boundary_points=2), jit_compile=jit_compile
    )
    picture = RNG.random((9, 11), np.float32)
    warped, flow = warp(picture, np.float32([[[3, 4]]]), np.float32([[[5, 6]]]))
    assert (warped.shape, flow.shape) == ((9, 11), (1, 9, 11, 2))
    np.testing.assert_allclose(warped[5, 6], picture[3, 4], atol=1e-5)
    np.testing.assert_allclose(flow[0, ::8, ::5], np.zeros((2, 3, 2)), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("data", lambda: image.resampler(IMAGES[0], POINTS)),
        ("warp", lambda: image.resampler(IMAGES, POINTS[..., :1])),
        ("warp", lambda: image.resampler(IMAGES, POINTS[:1])),
        ("indexing", lambda: image.interpolate_bilinear(IMAGES, CONTROL, "rc")),
        ("query_points", lambda: image.interpolate_bilinear(IMAGES, POINTS)),
        ("flow", lambda: image.dense_image_warp(IMAGES, POINTS)),
        ("order", lambda: image.interpolate_spline(CONTROL, CONTROL, CONTROL, 0)),
        ("train_values", lambda: image.interpolate_spline(CONTROL, CONTROL[:, 1:], CONTROL, 2)),
        (
            "dest_control_point_locations",
            lambda: image.sparse_image_warp(IMAGES, CONTROL, CONTROL[:, 1:]),
        ),
    ],
)
def test_bad_arguments_are_named(name, call):
    with pytest.raises((ValueError, tf.errors.OpError), match=f"`{name}` must"):
        call()
