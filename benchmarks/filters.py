"""Filters beside OpenCV, and the distance transform and connected components beside SciPy."""

import functools
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import numpy.typing as npt
import tensorflow as tf
from scipy import ndimage

import tf_plugin
from benchmarks import image_peers
from benchmarks.harness import Builders, Peer, Workload

Array = npt.NDArray[Any]


def _peer(name: str, function: Callable[[Array], Any], batch: Array, target: float) -> Peer:
    ways = image_peers.in_threads(lambda i: function(batch[i]), len(batch))
    return Peer(name, image_peers.fastest(name, ways), target)


def _filter(kind: str, side: int, dtype: str, batch: int) -> Workload:
    images = np.random.default_rng(0).integers(0, 256, (batch, 224, 224, 3)).astype(dtype)
    ours = functools.partial(
        getattr(tf_plugin.image, f"{kind}_filter2d"), tf.constant(images), side
    )
    theirs = {
        "gaussian": functools.partial(cv2.GaussianBlur, ksize=(side, side), sigmaX=1.0),
        "mean": functools.partial(cv2.blur, ksize=(side, side)),
        "median": functools.partial(cv2.medianBlur, ksize=side),
    }[kind]
    # OpenCV's median repeats the edge. Its blurs of bytes round, and have weights of 8 bits.
    inner = np.s_[2:-2, 2:-2]
    tolerance = 0 if kind == "median" else 2 if dtype == "uint8" else 1e-3
    actual = ours()[-1].numpy().astype(np.float32)
    np.testing.assert_allclose(actual[inner], theirs(images[-1])[inner], atol=tolerance)
    return Workload(ours, [_peer("OpenCV", theirs, images, 1)])


def _masks(kind: str, batch: int) -> Array:
    """Half of the pixels are set: each by chance, or in shapes some tens of pixels wide."""
    noise = np.random.default_rng(0).normal(size=(batch, 224, 224))
    field = ndimage.gaussian_filter(noise, (0, 6, 6)) if kind == "shapes" else noise
    return (field > 0).astype(np.uint8)


def _distances(kind: str, batch: int) -> Workload:
    masks = _masks(kind, batch)
    images = tf.constant(masks[..., None])
    ours = functools.partial(tf_plugin.image.euclidean_dist_transform, images)
    np.testing.assert_allclose(ours()[-1, ..., 0], ndimage.distance_transform_edt(masks[-1]), 1e-6)
    return Workload(ours, [_peer("SciPy", ndimage.distance_transform_edt, masks, 3)])


def _components(kind: str, batch: int) -> Workload:
    masks = _masks(kind, batch)
    ours = functools.partial(tf_plugin.image.connected_components, tf.constant(masks))
    np.testing.assert_array_equal(ours()[0], ndimage.label(masks[0])[0])
    return Workload(ours, [_peer("SciPy", ndimage.label, masks, 1.5)])


def builders(scale: int) -> Builders:
    batch = 32 * scale
    found: Builders = {
        f"filters: {kind} {side}x{side}, {dtype}": functools.partial(
            _filter, kind, side, dtype, batch
        )
        for kind in ("gaussian", "mean", "median")
        for side in (3, 5)
        for dtype in ("uint8", "float32")
    }
    for kind in ("shapes", "noise"):
        found[f"filters: distance transform of {kind}"] = functools.partial(_distances, kind, batch)
        found[f"filters: components of {kind}"] = functools.partial(_components, kind, batch)
    return found
