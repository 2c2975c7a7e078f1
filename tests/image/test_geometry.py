import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests.image import reference
from tf_plugin import image

TRANSFORMS = np.float64(reference.random_transforms(np.random.default_rng(0), 4, 20))
MATRICES = np.c_[TRANSFORMS, np.ones(4)].reshape(4, 3, 3)
OUTPUT_POINTS = np.random.default_rng(1).uniform(0, 20, (4, 7, 2))
HOMOGENEOUS = np.c_["-1", OUTPUT_POINTS, np.ones((4, 7, 1))] @ MATRICES.transpose(0, 2, 1)
INPUT_POINTS = HOMOGENEOUS[..., :2] / HOMOGENEOUS[..., 2:]


def test_invert():
    inverse = np.linalg.inv(MATRICES).reshape(4, 9)
    np.testing.assert_allclose(
        image.invert_transforms(TRANSFORMS), inverse[:, :8] / inverse[:, 8:], atol=1e-12
    )
    assert not np.isfinite(image.invert_transforms([1, 0, 1, 0, 1, 0, 1, 0])).all()


def test_points_land_where_their_pixels_do():
    np.testing.assert_allclose(image.transform_points(INPUT_POINTS, TRANSFORMS), OUTPUT_POINTS)
    np.testing.assert_allclose(
        image.transform_points(INPUT_POINTS[0], TRANSFORMS[0]), OUTPUT_POINTS[0]
    )


def test_a_box_follows_a_quarter_turn_to_the_pixel():
    turn = image.angles_to_projective_transforms(np.pi / 2, 8, 8)
    np.testing.assert_allclose(
        image.transform_boxes([[1, 1, 4, 3]], turn), [[1, 4, 3, 7]], atol=1e-5
    )


def test_a_box_across_the_horizon_is_nan():
    boxes = image.transform_boxes([[0, 0, 4, 4], [0, 0, 20, 4]], reference.identity_but(t6=0.1))
    assert np.isnan(boxes).tolist() == [[False] * 4, [True] * 4]


@pytest.mark.parametrize(("count", "jit_compile"), [(4, False), (7, True)])
def test_recovers_a_homography(count, jit_compile):
    fit = tf.function(image.transforms_from_points, jit_compile=jit_compile)
    np.testing.assert_allclose(
        fit(INPUT_POINTS[:, :count], OUTPUT_POINTS[:, :count]), TRANSFORMS, atol=1e-5
    )


def test_refuses_points_that_fix_no_homography():
    line = [[0, 0], [1, 1], [2, 2], [3, 3]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="no three on a line"):
        image.transforms_from_points(line, line)
    square, three_in_line = [[0, 0], [2, 0], [2, 2], [0, 2]], [[0, 0], [1, 0], [2, 0], [0, 2]]
    for pair in [(square, three_in_line), (three_in_line, square)]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="no three on a line"):
            image.transforms_from_points(*pair)
    with pytest.raises(ValueError, match="at least 4; got 3 and 3"):
        image.transforms_from_points(line[:3], line[:3])
    with pytest.raises(ValueError, match="`points` must have shape"):
        image.transform_points([[1, 2, 3]], reference.IDENTITY)


SQUARE = np.float32([[[0, 0], [3, 0], [3, 3], [0, 3]]])
PIXELS = np.ones((1, 4, 4, 1), np.float32)
MUST_BE_FINITE = {
    "source": lambda bad: image.transforms_from_points(bad, SQUARE),
    "destination": lambda bad: image.transforms_from_points(SQUARE, bad),
    "train_points": lambda bad: image.interpolate_spline(bad, SQUARE, SQUARE, 2),
    "regularization_weight": lambda bad: image.interpolate_spline(*[SQUARE] * 3, 2, bad[0, 1, 0]),
    "source_control_point_locations": lambda bad: image.sparse_image_warp(PIXELS, bad, SQUARE),
    "dest_control_point_locations": lambda bad: image.sparse_image_warp(PIXELS, SQUARE, bad),
    "angles": lambda bad: image.rotate(PIXELS, bad[0, 1, 0], expand=True),
}


@pytest.mark.parametrize("name", MUST_BE_FINITE)
def test_an_argument_that_is_not_finite_is_named(name):
    calls = MUST_BE_FINITE[name], tf.function(MUST_BE_FINITE[name], autograph=False)
    for value, call in itertools.product([np.nan, -np.inf], calls):
        bad = SQUARE.copy()
        bad[0, 1, 0] = value
        with pytest.raises(
            (ValueError, tf.errors.InvalidArgumentError), match=f"`{name}` must be finite"
        ):
            call(tf.constant(bad))


def test_under_xla_points_that_are_not_finite_spoil_only_their_own_transform():
    source = np.concatenate([SQUARE * np.nan, SQUARE])
    result = tf.function(image.transforms_from_points, jit_compile=True)(source, SQUARE)
    np.testing.assert_allclose(result, [[np.nan] * 8, reference.IDENTITY], atol=1e-6)
