"""A quarter turn moves whole pixels, so no interpolation may change them."""

import numpy as np
import pytest
import tensorflow as tf

from tests.image import reference
from tests.image.grids import FORMS, pairwise
from tf_plugin import image

TURNS = np.arange(-8, 9)
ANGLES = TURNS * np.pi / 2


def noise(shape, dtype=np.uint8):
    limits = np.iinfo(dtype if np.issubdtype(dtype, np.integer) else np.int16)
    return np.random.default_rng(0).integers(limits.min, limits.max, shape).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "interpolation", "form"),
    pairwise(
        ["uint8", "int8", "uint16", "int32", "int64", "float32"],
        ["nearest", "bilinear", "bicubic"],
        FORMS,
    ),
    indirect=["form"],
)
def test_every_quarter_turn_is_rot90(dtype, interpolation, form):
    picture = noise((56, 56, 1), dtype)
    result = image.rotate(np.stack([picture] * len(TURNS)), ANGLES, interpolation)
    np.testing.assert_array_equal(result, [np.rot90(picture, turns) for turns in TURNS])


@pytest.mark.parametrize(
    ("interpolation", "form"), [("bicubic", "native"), ("bilinear", "portable")], indirect=["form"]
)
def test_run_time_angles_under_xla(interpolation, form):
    picture = noise((224, 224, 3))
    turn = tf.function(
        lambda degrees: image.rotate(picture, degrees * np.pi / 180, interpolation),
        jit_compile=True,
        autograph=False,
    )
    for turns in TURNS:
        np.testing.assert_array_equal(
            turn(tf.constant(90.0 * turns, tf.float32)), np.rot90(picture, turns)
        )


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_other_shapes_and_pivots(turns, form):
    picture, angle = noise((31, 224)), turns * np.pi / 2
    np.testing.assert_array_equal(
        image.rotate(picture, angle, "bilinear", expand=True), np.rot90(picture, turns)
    )
    np.testing.assert_array_equal(
        image.rotate(picture, angle, "bilinear", center=[115, 15])[:, 100:131],
        np.rot90(picture[:, 100:131], turns),
    )
    np.testing.assert_array_equal(
        image.rotate(picture[:30], angle, "bilinear")[:, 97:127],
        np.rot90(picture[:30, 97:127], turns),
    )


@pytest.mark.parametrize("angle", [1e-7, np.pi / 2 + 2e-6, np.pi - 4e-6, 1e7])
def test_other_angles_are_not_rounded(angle):
    rows = image.angles_to_projective_transforms(angle, 1, 1)
    expected = reference.rotation(float(np.float32(angle)), 1, 1)
    np.testing.assert_allclose(rows[0], expected, rtol=0.02)


def test_the_angle_keeps_its_gradient():
    angle = tf.Variable(np.pi / 2)
    with tf.GradientTape() as tape:
        cosine = image.angles_to_projective_transforms(angle, 5, 5)[0, 0]
    assert (cosine, tape.gradient(cosine, angle)) == (0, -1)
