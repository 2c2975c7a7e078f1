"""The image ops check their own inputs."""

import numpy as np
import pytest
import tensorflow as tf

from tests.image.reference import IDENTITY
from tf_plugin import raw_ops

GOOD = {
    "images": np.ones((2, 3, 4, 3), np.float32),
    "transforms": [IDENTITY],
    "output_shape": [3, 4],
    "fill_value": 0.0,
    "interpolation": "bilinear",
}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": np.float32(1)}, "images must have shape"),
        ({"images": tf.zeros([0, 2**24 + 1, 1, 3])}, "at most 16777216"),
        ({"transforms": IDENTITY}, "transforms must have shape"),
        ({"transforms": np.zeros((0, 8), np.float32)}, "transforms must have shape"),
        ({"transforms": [IDENTITY[:6]]}, "transforms must have shape"),
        ({"output_shape": 3}, "output_shape must hold"),
        ({"output_shape": [3, -1]}, "output_shape must be from"),
        ({"fill_value": [0.0]}, "fill_value must have shape"),
        ({"fill_value": tf.zeros([3, 3])}, "fill_value must have shape"),
        ({"interpolation": "cubik"}, "cubik"),
        ({"images": tf.zeros([2**20, 0, 0, 1]), "output_shape": [2**24] * 2}, "too large"),
        ({"images": tf.zeros([2**14, 0, 0, 1]), "output_shape": [2**24] * 2}, "too large"),
    ],
)
def test_refuses(changes, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        raw_ops.ProjectiveWarp(**{**GOOD, **changes})


def test_an_output_beyond_memory_is_an_error():
    with pytest.raises(tf.errors.ResourceExhaustedError):
        raw_ops.ProjectiveWarp(**{**GOOD, "output_shape": [2**24] * 2})


def test_takes_a_fill_for_each_image():
    fill = np.float32([[1, 2, 3], [4, 5, 6]])
    outside = [[1, 0, 99, 0, 1, 0, 0, 0]]
    warped = raw_ops.ProjectiveWarp(**{**GOOD, "transforms": outside, "fill_value": fill})
    np.testing.assert_array_equal(warped, np.broadcast_to(fill[:, None, None], (2, 3, 4, 3)))


POINTS = np.zeros((2, 5, 2), np.float32)
RESAMPLE = {name: GOOD[name] for name in ("images", "fill_value", "interpolation")} | {
    "coordinates": POINTS
}
WARP_GRADIENT = {name: value for name, value in GOOD.items() if name != "output_shape"}
WARP_GRADIENT |= {"upstream": GOOD["images"], "with_respect_to": "images"}
RESAMPLE_GRADIENT = RESAMPLE | {"upstream": tf.ones([2, 5, 3]), "with_respect_to": "positions"}


@pytest.mark.parametrize(
    ("op", "arguments", "name", "value"),
    [
        ("Resample", RESAMPLE, "coordinates", POINTS[0]),
        ("Resample", RESAMPLE, "coordinates", POINTS[:1]),
        ("Resample", RESAMPLE, "coordinates", POINTS[..., :1]),
        ("Resample", RESAMPLE, "coordinates", np.float64(POINTS)),
        ("ProjectiveWarpGrad", WARP_GRADIENT, "upstream", tf.ones([2, 3, 4])),
        ("ProjectiveWarpGrad", WARP_GRADIENT, "upstream", tf.ones([1, 3, 4, 3])),
        ("ProjectiveWarpGrad", WARP_GRADIENT, "upstream", tf.ones([2, 3, 4, 2])),
        ("ProjectiveWarpGrad", WARP_GRADIENT, "transforms", [IDENTITY] * 3),
        ("ProjectiveWarpGrad", WARP_GRADIENT, "images", tf.ones([3])),
        ("ResampleGrad", RESAMPLE_GRADIENT, "upstream", tf.ones([2, 4, 3])),
        ("ResampleGrad", RESAMPLE_GRADIENT, "fill_value", tf.ones([2])),
    ],
)
def test_the_other_ops_refuse(op, arguments, name, value):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{name} must"):
        getattr(raw_ops, op)(**{**arguments, name: value})
