"""Colour jitter by NumPy and Matplotlib, and the contract's calls of `AugmentImages`."""

import numpy as np
import tensorflow as tf
from matplotlib import colors

from tests.image import reference
from tf_plugin.image._random_warp.augment_op import AUGMENT_IMAGES


def jittered(picture, brightness=1, contrast=1, saturation=1, hue=0, grayscale=0):
    """One RGB or grey picture from 0 to 1, in float64."""

    def gray(x):
        return x @ [[0.299], [0.587], [0.114]]

    x = np.clip(np.float64(picture) * np.ones(3) * brightness, 0, 1)
    x = np.clip(contrast * x + (1 - contrast) * gray(x).mean(), 0, 1)
    x = np.clip(saturation * x + (1 - saturation) * gray(x), 0, 1)
    hsv = colors.rgb_to_hsv(x)
    hsv[..., 0] = (hsv[..., 0] + hue) % 1
    x = colors.hsv_to_rgb(hsv)
    return (gray(x) * np.ones(3) if grayscale > 0 else x)[..., : picture.shape[-1]]


def contract_row():
    """The fields of a row, with every step. Two threads share the strips of each image."""
    rng, size, fill = np.random.default_rng(0), (230, 160), 0.25
    images = rng.random((2, 12, 9, 3), np.float32)
    transforms = np.float32(
        [[0.06, 0.01, -2, 0, 0.05, 0, 0, 0], [0.07, 0, -1, 0.01, 0.06, -1, 0, 0]]
    )
    flow = rng.normal(size=(2, *size, 2)).astype(np.float32)
    jitter = np.float32([[1.2, 0.7, 1.3, 0.2, 0], [0.8, 1, 1, 0, 1]])
    rescaling = np.float32([[1, 2, 3], [0, -1, 0.5]])

    def augment(images, transforms, flow, jitter):
        size_and_fill = tf.constant(size), tf.constant(fill)
        inputs = *size_and_fill, flow, tf.constant([False, True]), jitter, tf.constant([0.0, 1])
        options = {"out_type": tf.float32, "interpolation": "bilinear", "fill_mode": "reflect"}
        return AUGMENT_IMAGES(images, transforms, *inputs, tf.constant(rescaling), **options)

    bent = np.float64(flow) + np.stack(np.indices(size)[::-1], -1)
    u, v = np.einsum(
        "bij,byxj->ibyx", transforms[:, :6].reshape(2, 2, 3), np.insert(bent, 2, 1, -1)
    )
    warped = reference.sample(images, u, v, "bilinear", "reflect").data
    beyond_the_edge = np.maximum(abs(u[1] - 4) - 4.5, abs(v[1] - 5.5) - 6)
    warped[1] = reference.sample(images, u, v, "bilinear", "nearest")[1]
    warped[1, beyond_the_edge > 0] = fill
    expected = np.ma.array([jittered(x, *steps) for x, steps in zip(warped, jitter, strict=True)])
    expected[1, abs(beyond_the_edge) < 1e-4] = np.ma.masked
    inputs = images, transforms, flow, jitter
    return "AugmentImages", lambda: augment, inputs, expected * rescaling[0] + rescaling[1], 1e-4


# What a valid call of the raw op has besides the arguments of `ProjectiveWarp`.
FURTHER_ARGUMENTS = {
    "flow": np.float32([]),
    "crisp_edges": np.array([True, False]),
    "jitter": np.float32([[1.2, 0.7, 1.3, 0.2, 0], [0.8, 1, 1, 0, 1]]),
    "value_range": np.float32([-1, 1]),
    "rescaling": np.float32([[1, 2, 3], [0, -1, 0.5]]),
    "out_type": tf.float32,
}
