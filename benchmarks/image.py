"""Warps and their gradients."""

import functools
from collections.abc import Callable
from typing import Any

import cv2
import kornia
import numpy as np
import numpy.typing as npt
import tensorflow as tf
import torch

import tf_plugin
from benchmarks.harness import Builders, Peer, Workload

Array = npt.NDArray[Any]


def _images(shape: tuple[int, ...], dtype: str) -> Array:
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8).astype(dtype)


def _transforms(kind: str, batch: int, side: int) -> Array:
    rng = np.random.default_rng(1)
    if kind == "translation":
        offsets = rng.integers(-side // 10, side // 10, (batch, 2))
        return tf_plugin.image.translations_to_projective_transforms(offsets).numpy()
    angles = rng.uniform(-0.5, 0.5, batch)
    transforms = tf_plugin.image.angles_to_projective_transforms(angles, side, side).numpy()
    if kind == "perspective":
        transforms[:, 6:] = rng.uniform(-0.15, 0.15, (batch, 2)) / side
    return transforms


def _opencv(images: Array, transforms: Array, interpolation: str) -> functools.partial[Array]:
    matrices = tf_plugin.image.flat_transforms_to_matrices(transforms).numpy().astype(np.float64)
    flags = cv2.WARP_INVERSE_MAP
    flags |= cv2.INTER_LINEAR if interpolation == "bilinear" else cv2.INTER_NEAREST
    affine = not transforms[:, 6:].any()
    warp = cv2.warpAffine if affine else cv2.warpPerspective

    # OpenCV writes into a batch that is already allocated, which favours it.
    def run(output: Array) -> Array:
        for image, matrix, target in zip(images, matrices, output, strict=True):
            warp(image, matrix[:2] if affine else matrix, image.shape[1::-1], target, flags)
        return output

    return functools.partial(run, np.empty_like(images))


def _stock(images: tf.Tensor, transforms: tf.Tensor, interpolation: str = "bilinear") -> tf.Tensor:
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=images,
        transforms=transforms,
        output_shape=images.shape[1:3],
        fill_value=0.0,
        interpolation=interpolation.upper(),
    )


def _check_agreement(name: str, ours: Array, theirs: Array) -> None:
    # Integers round differently, and nearest may break a tie the other way.
    disagreeing = np.mean(np.abs(ours.astype(np.float32) - theirs) > 1)
    if disagreeing > 1e-3:
        raise AssertionError(f"{name} disagrees on {disagreeing:.2%} of the values")


def _warp(
    kind: str, interpolation: str, shape: tuple[int, ...], dtype: str, targets: dict[str, float]
) -> Workload:
    images, transforms = _images(shape, dtype), _transforms(kind, shape[0], shape[1])
    tensors = tf.constant(images), tf.constant(transforms)
    ours = tf.function(lambda x, t: tf_plugin.image.transform(x, t, interpolation))
    stock = tf.function(functools.partial(_stock, interpolation=interpolation))
    peers = {
        "stock": functools.partial(stock, *tensors),
        "OpenCV": _opencv(images, transforms, interpolation),
    }
    for name, run in peers.items():
        _check_agreement(name, ours(*tensors).numpy(), np.asarray(run()))
    copy = tf.function(lambda x: tf.raw_ops.DeepCopy(x=x))
    peers["a copy"] = functools.partial(copy, tensors[0])
    return Workload(
        functools.partial(ours, *tensors),
        [Peer(name, run, targets.get(name)) for name, run in peers.items()],
    )


def _compiled_rotation(shape: tuple[int, ...]) -> Workload:
    tensors = (
        tf.constant(_images(shape, "float32")),
        tf.constant(_transforms("rotation", *shape[:2])),
    )
    ours = tf.function(lambda x, t: tf_plugin.image.transform(x, t, "bilinear"), jit_compile=True)
    stock = functools.partial(tf.function(_stock), *tensors)
    _check_agreement("stock", ours(*tensors).numpy(), stock().numpy())
    plain = functools.partial(tf.function(ours.python_function), *tensors)
    peers = [Peer("stock, without XLA", stock, 1.5), Peer("tf_plugin without XLA", plain)]
    return Workload(functools.partial(ours, *tensors), peers)


def _rotation_and_gradients(shape: tuple[int, ...]) -> Workload:
    images, transforms = _images(shape, "float32"), _transforms("rotation", *shape[:2])
    upstream = np.random.default_rng(2).random(shape, np.float32)
    tensors = [tf.constant(array) for array in (images, transforms, upstream)]

    def differentiated(warp: Callable[..., tf.Tensor]) -> functools.partial[Any]:
        @tf.function
        def run(x: tf.Tensor, t: tf.Tensor, weights: tf.Tensor) -> list[tf.Tensor]:
            with tf.GradientTape() as tape:
                tape.watch([x, t])
                output = warp(x, t)
            return [output, *tape.gradient(output, [x, t], weights)]

        return functools.partial(run, *tensors)

    # Kornia gets its own layout, channels first, and its own direction, input to output.
    planes, weights = (torch.tensor(a).permute(0, 3, 1, 2).contiguous() for a in (images, upstream))
    matrices = torch.tensor(tf_plugin.image.flat_transforms_to_matrices(transforms).numpy())
    planes.requires_grad_()
    matrices.requires_grad_()

    def with_kornia() -> list[torch.Tensor]:
        output = kornia.geometry.warp_affine(planes, matrices.inverse()[:, :2], shape[1:3])
        return [output.detach(), *torch.autograd.grad(output, [planes, matrices], weights)]

    ours = differentiated(lambda x, t: tf_plugin.image.transform(x, t, "bilinear"))
    own, theirs = [x.numpy() for x in ours()], [x.numpy() for x in with_kornia()]
    _check_agreement("Kornia", own[0], theirs[0].transpose(0, 2, 3, 1))
    np.testing.assert_allclose(own[1], theirs[1].transpose(0, 2, 3, 1), atol=1e-3)
    difference = own[2][:, :6] - theirs[2][:, :2].reshape(-1, 6)
    np.testing.assert_array_less(np.linalg.norm(difference), 0.05 * np.linalg.norm(own[2][:, :6]))
    return Workload(
        ours,
        [
            Peer("stock, inexact, image only", differentiated(_stock)),
            Peer("Kornia", with_kornia, 3),
        ],
    )


def builders(scale: int) -> Builders:
    gray, rgb, rgba = ((32 * scale, 224, 224, channels) for channels in (1, 3, 4))
    rows: list[tuple[str, str, tuple[int, ...], str, dict[str, float]]] = [
        ("rotation", "bilinear", rgb, "float32", {"stock": 6, "OpenCV": 1.25}),
        ("rotation", "bilinear", rgb, "uint8", {"stock": 10, "OpenCV": 1.1}),
        ("perspective", "bilinear", rgb, "float32", {"OpenCV": 1.25}),
        ("translation", "bilinear", rgb, "float32", {"a copy": 1 / 1.3}),
        ("rotation", "bilinear", gray, "float32", {}),
        ("rotation", "bilinear", gray, "uint8", {}),
        ("rotation", "bilinear", rgba, "float32", {}),
        ("rotation", "bilinear", rgba, "uint8", {}),
        ("rotation", "nearest", rgb, "float32", {}),
        ("rotation", "nearest", rgb, "uint8", {}),
        ("rotation", "bilinear", (1, 32, 32, 3), "float32", {}),
    ]
    forward: Builders = {
        f"{row[0]}, {row[1]}, {'x'.join(map(str, row[2]))} {row[3]}": functools.partial(_warp, *row)
        for row in rows
    }
    size = f"{'x'.join(map(str, rgb))} float32"
    return forward | {
        f"rotation and gradients to image and transform, {size}": functools.partial(
            _rotation_and_gradients, rgb
        ),
        f"rotation under jit_compile, {size}": functools.partial(_compiled_rotation, rgb),
    }
