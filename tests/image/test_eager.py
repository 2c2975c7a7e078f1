"""Eager calls take short cuts, which must change neither results nor errors."""

import numpy as np
import pytest
import tensorflow as tf

from tf_plugin import image

ANGLES = np.float32([*np.random.default_rng(0).uniform(-7, 7, 100), *np.arange(-4, 5) * np.pi / 2])


def rotations(angles):
    return image.angles_to_projective_transforms(angles, 375, 500)


def by_tensorflow_ops(angles):
    with tf.GradientTape():
        return rotations(tf.constant(angles))


def test_rotations_have_the_bits_of_tensorflows_ops():
    np.testing.assert_array_equal(rotations(ANGLES), by_tensorflow_ops(ANGLES))
    # At 13, 19 and 22 degrees, glibc's float32 result is not the nearest to the true one.
    for angle in np.float32([*ANGLES, *np.radians([13, 19, 22]), np.nan, np.inf, 1e30]):
        np.testing.assert_array_equal(rotations(float(angle)), by_tensorflow_ops(angle))


@pytest.mark.parametrize(
    ("shape", "as_given"),
    [((5, 6), np.asarray), ((5, 6, 3), tf.constant), ((2, 5, 6, 3), np.asarray)],
)
def test_eager_warps_equal_traced_ones(shape, as_given):
    def warps(x):
        shrink = as_given(np.float32([[2, 0.1, 0, 0, 2, 0, 0, 0]]))
        return (
            image.rotate(x, 0.3, "BICUBIC", fill_value=7, round_integers=True),
            image.translate(x, [1.5, -2], "bilinear", "wrap"),
            image.transform(x, shrink, "bilinear", output_shape=(2, 4), antialias=True),
        )

    pixels = as_given(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    for eager, traced in zip(warps(pixels), tf.function(warps)(pixels), strict=True):
        np.testing.assert_array_equal(eager, traced, strict=True)


def test_a_watched_angle_or_offset_keeps_its_gradient():
    ramp = tf.constant(np.mgrid[:9, :9][1], tf.float32)
    angle, offset = tf.constant(0.0), tf.constant([0.5, 0])
    with tf.GradientTape() as tape:
        tape.watch([angle, offset])
        value = image.rotate(ramp, angle, "bilinear")[2, 4]
        value += image.translate(ramp, offset, "bilinear")[4, 4]
    by_angle, by_offset = tape.gradient(value, [angle, offset])
    np.testing.assert_allclose([by_angle, *by_offset], [2, -1, 0], atol=1e-6)


def test_forward_mode_follows_an_angle():
    ramp, angle = tf.constant(np.mgrid[:9, :9][1], tf.float32), tf.constant(0.0)
    with tf.autodiff.ForwardAccumulator(angle, tf.constant(1.0)) as forward:
        value = image.rotate(ramp, angle, "bilinear")[2, 4]
    np.testing.assert_allclose(forward.jvp(value), 2, atol=1e-6)


def test_a_remembered_fill_serves_only_its_own_value_and_dtype():
    def fill(value, dtype):
        return image.translate(np.ones((1, 1), dtype), [1, 0], fill_value=value).numpy()[0, 0]

    assert [np.signbit(fill(zero, np.float32)) for zero in (0.0, -0.0)] == [False, True]
    assert fill(300, np.int32) == 300
    with pytest.raises(ValueError, match="`fill_value` must be within"):
        fill(300, np.uint8)
