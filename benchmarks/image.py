"""Warps and their gradients."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import cv2
import kornia
import numpy as np
import numpy.typing as npt
import PIL.Image
import tensorflow as tf
import torch

import tf_plugin
from benchmarks import image_peers, image_pipelines
from benchmarks.harness import Builders, Peer, Workload

Array = npt.NDArray[Any]

_OPENCV_FILTERS = {
    "nearest": cv2.INTER_NEAREST,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
}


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


def _opencv(images: Array, transforms: Array, interpolation: str) -> dict[str, image_peers.Run]:
    matrices = tf_plugin.image.flat_transforms_to_matrices(transforms).numpy().astype(np.float64)
    flags = cv2.WARP_INVERSE_MAP
    flags |= _OPENCV_FILTERS[interpolation]
    affine = not transforms[:, 6:].any()
    warp = cv2.warpAffine if affine else cv2.warpPerspective

    # OpenCV writes into a batch that is already allocated, which favours it.
    output, size = np.empty_like(images), images.shape[2:0:-1]

    def one(i: int) -> Array:
        warp(images[i], matrices[i, :2] if affine else matrices[i], size, output[i], flags)
        return output[i]

    return image_peers.in_threads(one, len(images))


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
    peers: dict[str, Callable[[], Any]] = {
        "stock": functools.partial(stock, *tensors),
        "OpenCV": image_peers.fastest("OpenCV", _opencv(images, transforms, interpolation)),
    }
    for name, run in peers.items():
        _check_agreement(name, ours(*tensors).numpy(), np.asarray(run()))
    copy = tf.function(lambda x: tf.raw_ops.DeepCopy(x=x))
    peers["a copy"] = functools.partial(copy, tensors[0])
    return Workload(
        functools.partial(ours, *tensors),
        [Peer(name, run, targets.get(name)) for name, run in peers.items()],
    )


def _bicubic_rotation(shape: tuple[int, ...], dtype: str) -> Workload:
    images, transforms = _images(shape, dtype), _transforms("rotation", *shape[:2])
    ours = tf.function(lambda x, t: tf_plugin.image.transform(x, t, "bicubic", round_integers=True))
    # OpenCV's cubic is a little sharper than Catmull-Rom, so they agree only on smooth images.
    smooth = np.stack([cv2.GaussianBlur(image, (0, 0), 3) for image in images])
    inside = tf_plugin.image.transform(np.ones(shape, np.float32), transforms, "bicubic") == 1
    for run in _opencv(smooth, transforms, "bicubic").values():
        results = ours(smooth, transforms).numpy(), np.asarray(run())
        _check_agreement("OpenCV", *(result[inside] for result in results))
    with_opencv = image_peers.fastest("OpenCV", _opencv(images, transforms, "bicubic"))
    return Workload(
        functools.partial(ours, tf.constant(images), tf.constant(transforms)),
        [Peer("OpenCV", with_opencv, 1.25)],
    )


def _antialiased_resize(shape: tuple[int, ...], side: int) -> Workload:
    images = _images(shape, "uint8")
    across, down = shape[2] / side, shape[1] / side
    shrink = [across, 0, (across - 1) / 2, 0, down, (down - 1) / 2, 0, 0]
    options: dict[str, Any] = {"output_shape": [side, side], "round_integers": True}
    ours = tf.function(
        lambda x: tf_plugin.image.transform(x, shrink, "bilinear", antialias=True, **options)
    )
    stock = tf.function(lambda x: tf.image.resize(x, [side, side], antialias=True))
    tensor, pictures = tf.constant(images), [PIL.Image.fromarray(image) for image in images]
    ways = image_peers.in_threads(
        lambda i: pictures[i].resize((side, side), PIL.Image.Resampling.BILINEAR), len(pictures)
    )
    peers: dict[str, Callable[[], Any]] = {
        "tf.image.resize": functools.partial(stock, tensor),
        "Pillow": image_peers.fastest("Pillow", ways),
    }
    inside = np.s_[:, 1:-1, 1:-1]
    for name, run in peers.items():
        _check_agreement(name, ours(tensor).numpy()[inside], np.asarray(run())[inside])
    return Workload(functools.partial(ours, tensor), [Peer(*peer) for peer in peers.items()])


def _eager_rotation(shape: tuple[int, ...], dtype: str) -> Workload:
    image = _images(shape, dtype)
    tensor, (height, width, _) = tf.constant(image), shape
    angles = np.random.default_rng(1).uniform(-0.5, 0.5, 1000).tolist()

    def ours(angle: float) -> tf.Tensor:
        return tf_plugin.image.rotate(tensor, angle, "bilinear")

    def with_opencv(angle: float) -> Array:
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), np.degrees(angle), 1)
        return cv2.warpAffine(image, matrix, (width, height))

    image_peers.use_opencv_threads(torch.get_num_threads())
    _check_agreement("OpenCV", ours(0.3).numpy(), with_opencv(0.3))
    own, theirs = itertools.cycle(angles), itertools.cycle(angles)
    return Workload(
        lambda: ours(next(own)), [Peer("OpenCV", lambda: with_opencv(next(theirs)), 0.5)]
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
        ("rotation", "bilinear", gray, "uint8", {"OpenCV": 1}),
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
    for dtype in ("uint8", "float32"):
        forward[f"rotation, bicubic, {'x'.join(map(str, rgb))} {dtype}"] = functools.partial(
            _bicubic_rotation, rgb, dtype
        )
        forward[f"eager rotate, bilinear, 224x224x3 {dtype}"] = functools.partial(
            _eager_rotation, rgb[1:], dtype
        )
    photos = 32 * scale, 375, 500, 3
    return forward | {
        f"antialiased resize to 224, {'x'.join(map(str, photos))} uint8": functools.partial(
            _antialiased_resize, photos, 224
        ),
        "RandomWarp image by image in tf.data, 224x224x3 uint8": functools.partial(
            image_pipelines.rotation, 256 * scale
        ),
        "segmentation pipeline in tf.data, 375x500 photos to 224": functools.partial(
            image_pipelines.segmentation, 128 * scale, with_colors=False
        ),
        "segmentation pipeline in tf.data, with colour jitter": functools.partial(
            image_pipelines.segmentation, 128 * scale, with_colors=True
        ),
        "detection pipeline in tf.data, 375x500 photos to 224": functools.partial(
            image_pipelines.detection, 128 * scale
        ),
        f"rotation and gradients to image and transform, {size}": functools.partial(
            _rotation_and_gradients, rgb
        ),
        f"rotation under jit_compile, {size}": functools.partial(_compiled_rotation, rgb),
    }
