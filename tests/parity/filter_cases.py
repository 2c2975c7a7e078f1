"""Seeded calls of the image functions that are not geometric; see both.py."""

import itertools

import numpy as np
import tensorflow as tf

from tests.parity.both import signature

FILTERS = ["gaussian_filter2d", "mean_filter2d", "median_filter2d"]
NAMES = [
    *FILTERS, "adjust_hsv_in_yiq", "blend", "connected_components", "cutout", "equalize",
    "euclidean_dist_transform", "random_cutout", "random_hsv_in_yiq", "sharpness",
]  # fmt: skip

rng = np.random.RandomState(0)
BYTES = np.uint8(rng.rand(2, 24, 30, 3) ** 2 * 256)
FLOATS = rng.rand(2, 9, 11, 3).astype(np.float32)
MASKS = np.uint8(BYTES > 2)
TIED = np.round(FLOATS * 3)


def call(name, *arguments, **keywords):
    def case(tfa):
        tf.random.set_seed(1)
        return getattr(tfa.image, name)(*arguments, **keywords)

    return case


def with_gradient(name, images, *arguments, **keywords):
    def case(tfa):
        watched = tf.constant(images)
        with tf.GradientTape() as tape:
            tape.watch(watched)
            result = getattr(tfa.image, name)(watched, *arguments, **keywords)
        return result, tape.gradient(result, watched, watched[::-1] + 1)

    return case


def described(tfa):
    functions = [getattr(tfa.image, name) for name in NAMES]
    return [[*signature(f), str(hasattr(f, "get_concrete_function"))] for f in functions]


CASES = {"signatures": described}
for name in FILTERS:
    for shape, padding in zip(
        [3, (2, 5), 5, (7, 4)] * 2, ["REFLECT", "symmetric", "CONSTANT"] * 2, strict=False
    ):
        options = {"padding": padding, "constant_values": 2}
        CASES[f"{name} {shape} {padding}"] = with_gradient(name, FLOATS, shape, **options)
    for dtype in ("float16", "float64"):
        CASES[f"{name} {dtype}"] = call(name, FLOATS[0].astype(dtype))
    for dtype in ("uint8", "int32", "int64"):
        CASES[f"{name} {dtype}"] = call(name, BYTES[0, ..., 0].astype(dtype), 5)
    CASES |= {
        f"refused {name} rank": call(name, FLOATS[None]),
        f"refused {name} three sides": call(name, FLOATS, (3, 3, 3)),
        f"refused {name} no sides": call(name, FLOATS, None),
        f"refused {name} too large": call(name, FLOATS, 19),
        f"refused {name} padding": call(name, FLOATS, padding="wrap"),
    }
for dtype, masks in itertools.product(["float16", "float32", "float64"], [MASKS, MASKS[0] | 1]):
    CASES[f"distances {dtype} {masks.ndim}"] = call("euclidean_dist_transform", masks, dtype)
for dtype in ("bool", "uint8", "int16", "int64", "float16", "float32"):
    CASES[f"components {dtype}"] = call("connected_components", (BYTES[..., 0] // 50).astype(dtype))
for factor in (-0.5, 0.3, 0.5, 1.7):
    CASES[f"blend {factor}"] = call("blend", *BYTES, factor)
for dtype in ("uint8", "int32", "float16", "float32"):
    CASES[f"equalize {dtype}"] = call("equalize", BYTES.astype(dtype))
    CASES[f"cutout {dtype}"] = call("cutout", BYTES.astype(dtype), (4, 8), [[1, 2], [9, 29]], 7)
for dtype in ("float16", "float32", "float64"):
    CASES[f"yiq {dtype}"] = with_gradient("adjust_hsv_in_yiq", FLOATS.astype(dtype), 0.8, 1.3, 0.7)
CASES |= {
    "two sigmas": with_gradient("gaussian_filter2d", FLOATS, (5, 4), (0.7, 2.0)),
    "median with ties": with_gradient("median_filter2d", TIED),
    "even median with ties": with_gradient("median_filter2d", TIED, (2, 3)),
    "even median of integers": call("median_filter2d", np.int32(BYTES) - 60, 2),
    "equalize with 64 bins": call("equalize", BYTES // 4, 64),
    "cutout gradient": with_gradient("cutout", FLOATS, 4, (3, 3)),
    "random_cutout": call("random_cutout", BYTES, (6, 10), 3, seed=2),
    "random_hsv_in_yiq": call("random_hsv_in_yiq", FLOATS, 0.5, 0.5, 1.5, 0.2, 0.9, seed=2),
    "random value": call("random_hsv_in_yiq", FLOATS, lower_value=0.5, seed=2),
    "refused sigma": call("gaussian_filter2d", FLOATS, 3, -1.0),
    "refused distances of floats": call("euclidean_dist_transform", FLOATS),
    "refused integer distances": call("euclidean_dist_transform", MASKS, tf.int32),
    "refused components rank": call("connected_components", MASKS),
    "refused odd cutout": call("cutout", FLOATS, 3),
    "refused odd random_cutout": call("random_cutout", FLOATS, 3),
    "refused levels": call("equalize", BYTES, 100),
    "refused yiq rank": call("adjust_hsv_in_yiq", FLOATS[0, 0]),
    "refused yiq channels": call("adjust_hsv_in_yiq", FLOATS[..., :2]),
    "refused yiq range": call("random_hsv_in_yiq", FLOATS, 0, 2, 1),
}
# A sum that is nearly a whole number may be truncated to either side of it.
WITHIN_ONE = {
    **{f"sharpness {factor}": call("sharpness", BYTES, factor) for factor in (0.0, 0.4, 1.0, 1.9)},
    "blurred bytes": call("gaussian_filter2d", BYTES),
    "yiq of bytes": call("adjust_hsv_in_yiq", BYTES // 4 + 90, 0.8, 1.3, 0.7),
}
CASES |= WITHIN_ONE
