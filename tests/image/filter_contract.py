"""What the contract suite needs to know of the filters and the measures of masks."""

import functools

import numpy as np
import tensorflow as tf

from tests.image import filter_reference as reference
from tf_plugin import image


def valid_calls(ramp, scale=1):
    pixels = ramp(2, 4 * scale, 5 * scale, 3)
    weights = {"down": ramp(3), "across": ramp(4)}
    window = {"height": 3, "width": 3, "rank": 4}
    padded = {"pixels": pixels, "fill": np.array(2, np.float32), "padding": "reflect"}
    return {
        "SeparableFilter": {**padded, **weights},
        "RankFilter": {**padded, **window},
        "DistanceToZero": {"pixels": np.uint8(pixels > -0.5), "dtype": tf.float32},
        "LabelComponents": {"pixels": np.round(pixels[..., 0])},
    }


def blur_gradient(images, upstream):
    with tf.GradientTape() as tape:
        tape.watch(images)
        blurred = image.gaussian_filter2d(images, (3, 4), 1.5)
    return tape.gradient(blurred, images, upstream)


def rows(row_type):
    rng = np.random.default_rng(5)
    photos = rng.integers(0, 256, (2, 150, 130, 3), np.uint8)
    masks = np.uint8(photos[:, :60, :50] > 5)
    regions = photos[:, :30, :40, 0] // 100
    small, upstream = rng.random((2, 1, 5, 6, 2), np.float32)
    blur = functools.partial(reference.gaussian, shape=(3, 4), sigmas=(1.5, 1.5))
    slopes = reference.gradient(blur, small, upstream)

    def row(op, function, inputs, expected, tolerance):
        return row_type(op, lambda: function, inputs, expected, tolerance)

    return {
        "mean_filter": row(
            "SeparableFilter",
            image.mean_filter2d,
            (photos,),
            reference.mean(photos, (3, 3)) // 1,
            0,
        ),
        "gaussian_filter_gradient": row(
            "SeparableFilter", blur_gradient, (small, upstream), slopes, 1e-5
        ),
        "median_filter": row(
            "RankFilter",
            image.median_filter2d,
            (photos[:1, :99],),
            reference.median(photos[:1, :99], (3, 3)),
            0,
        ),
        "distance_transform": row(
            "DistanceToZero",
            lambda x: image.euclidean_dist_transform(tf.cast(x, tf.uint8)),
            (masks,),
            reference.distances(masks),
            1e-5,
        ),
        "connected_components": row(
            "LabelComponents",
            # TensorFlow returns the int32 results of a function on the host.
            lambda x: tf.cast(image.connected_components(x), tf.float32),
            (regions,),
            reference.components(regions),
            0,
        ),
    }
