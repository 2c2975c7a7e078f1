"""Augmentation from single decoded images to batches. One call is one pass over the images."""

import functools
from collections.abc import Callable
from typing import Any

import cv2
import keras
import numpy as np
import tensorflow as tf
import torch

import tf_plugin
from benchmarks import image_peers
from benchmarks.harness import Peer, Workload

_BATCH, _SIDE, _ANGLE = 32, 224, 0.3
_AREA, _RATIO = (0.25, 1.0), (3 / 4, 4 / 3)
_JITTER = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1}


def _held_in_memory(examples: Any) -> tf.data.Dataset:
    dataset = tf.data.Dataset.from_tensor_slices(examples).cache()
    for _ in dataset:
        pass
    return dataset


def _endless(
    dataset: tf.data.Dataset, augment: Callable[..., Any], count: int
) -> Callable[[], Any]:
    """One iterator serves every pass, as in training, so none pays for building the pipeline."""
    # No batches are made ahead, or they would be made during another contender's turn.
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False
    mapped = dataset.repeat().map(augment, num_parallel_calls=2 * torch.get_num_threads())
    batches = iter(mapped.batch(_BATCH).with_options(options))
    return lambda: [next(batches) for _ in range(count // _BATCH)][-1]


def rotation(count: int) -> Workload:
    images = np.random.default_rng(0).integers(0, 256, (count, _SIDE, _SIDE, 3), np.uint8)
    layer, rng = tf_plugin.image.RandomWarp(rotation=_ANGLE, seed=0), np.random.default_rng(1)

    def turn(image: Any, angle: float, target: Any = None) -> Any:
        matrix = cv2.getRotationMatrix2D(((_SIDE - 1) / 2,) * 2, np.degrees(angle), 1)
        return cv2.warpAffine(image, matrix, (_SIDE, _SIDE), target)

    # OpenCV writes into batches that are already allocated, which favours it.
    targets = np.empty_like(images)
    ways = image_peers.in_threads(
        lambda i: turn(images[i], rng.uniform(-_ANGLE, _ANGLE), targets[i]), count
    )

    warped, drawn = layer(images[0], return_transforms=True)
    expected = turn(images[0], float(np.arctan2(drawn[3], drawn[0])))
    np.testing.assert_allclose(warped.numpy().astype(int), expected, atol=1)
    ours = _endless(_held_in_memory(images), layer, count)
    image_peers.print_processor_times(ours, {"OpenCV": ways})
    return Workload(ours, [Peer("OpenCV", image_peers.fastest("OpenCV", ways), 0.9)])


def _scenes(count: int) -> dict[str, Any]:
    """Each has eight boxes. The mask marks the first, which is plain grey and in the middle."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, [350, 250], (count, 8, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(30, 120, (count, 8, 2))], axis=-1)
    boxes[:, 0] = 220, 160, 280, 210
    masks = np.zeros((count, 375, 500, 1), np.uint8)
    masks[:, 160:210, 220:280] = 1
    return {
        "images": np.where(masks, 128, rng.integers(0, 256, (count, 375, 500, 3), np.uint8)),
        "segmentation_masks": masks,
        "bounding_boxes": {"boxes": np.float32(boxes), "labels": np.tile(np.arange(8), (count, 1))},
    }


def _check_boxes_follow_masks(name: str, masks: Any, boxes: Any) -> None:
    """The contenders draw differently, so each is checked against itself."""
    errors = []
    for mask, box in zip(np.asarray(masks), boxes, strict=True):
        left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
        errors.append(np.abs(np.subtract(box[0], [left, top, left + width, top + height])).max())
    if np.shape(masks)[:3] != (_BATCH, _SIDE, _SIDE) or np.median(errors) > 2:
        raise AssertionError(f"{name}'s boxes are {np.median(errors):.1f} pixels from its masks")


def _check_masks_follow_images(name: str, images: Any, masks: Any) -> None:
    pairs = zip(np.asarray(images), np.asarray(masks)[..., 0] > 0, strict=True)
    spread = np.median([image[mask].std() for image, mask in pairs if mask.any()])
    if np.shape(images) != (_BATCH, _SIDE, _SIDE, 3) or spread > 10:
        raise AssertionError(f"{name}'s masks do not mark the plain part of its images")


def _check_colors_agree(photo: Any) -> None:
    """Step by step, since Albumentations shuffles them. Its hue has only 180 levels."""
    for name, amount in {"brightness": 1.3, "contrast": 1.3, "saturation": 1.3, "hue": 0.1}.items():
        step: dict[str, Any] = dict.fromkeys(_JITTER, 0) | {name: (amount, amount)}
        theirs = image_peers.import_albumentations().ColorJitter(**step, p=1)(image=photo)["image"]
        error = np.abs(tf_plugin.image.RandomWarp(**step)(photo).numpy().astype(int) - theirs)
        if error.mean() > 1.5:
            raise AssertionError(f"Albumentations' {name} differs by {error.mean():.1f} levels")


def _keras_layers() -> Callable[..., Any]:
    """Keras has no random resized crop, so this takes a crop of the mean area and resizes it."""
    boxes = {"bounding_box_format": "xyxy"}
    layers = [
        keras.layers.RandomCrop(340, 340),
        keras.layers.Resizing(_SIDE, _SIDE, **boxes),
        keras.layers.RandomFlip("horizontal", **boxes),
        keras.layers.RandomRotation(_ANGLE / (2 * np.pi), "constant", **boxes),
    ]
    layers[0].bounding_box_format = "xyxy"
    return lambda example: functools.reduce(lambda x, layer: layer(x), layers, example)


def _albumentations(
    columns: dict[str, Any], jitter: dict[str, float]
) -> dict[str, image_peers.Run]:
    examples = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    crop = [(_SIDE, _SIDE), _AREA, _RATIO]
    peer = image_peers.Albumentations(examples, crop, float(np.degrees(_ANGLE)), jitter)
    return {
        "a loop, on one core": peer.in_a_loop(_BATCH, 1),
        "a loop, with its own threads": peer.in_a_loop(_BATCH, torch.get_num_threads()),
        "a pool of processes": peer.in_processes(_BATCH),
    }


def _layer(**jitter: Any) -> tf_plugin.image.RandomWarp:
    return tf_plugin.image.RandomWarp(
        output_size=(_SIDE, _SIDE),
        crop_area=_AREA,
        crop_ratio=_RATIO,
        rotation=_ANGLE,
        flip_horizontal=True,
        seed=0,
        **jitter,
    )


def segmentation(count: int, with_colors: bool) -> Workload:
    scenes, jitter = _scenes(count), _JITTER if with_colors else {}
    del scenes["bounding_boxes"]
    if with_colors:
        _check_colors_agree(scenes["images"][0])
    ours = _endless(_held_in_memory(scenes), _layer(**jitter), count)
    batch = ours()
    _check_masks_follow_images("tf_plugin", batch["images"], batch["segmentation_masks"])
    ways = _albumentations(
        {"image": scenes["images"], "mask": scenes["segmentation_masks"]}, jitter
    )
    for run in ways.values():
        _check_masks_follow_images("Albumentations", *run()[0][:2])
    image_peers.print_processor_times(ours, {"Albumentations": ways}, target=2.5)
    return Workload(ours, [Peer("Albumentations", image_peers.fastest("Albumentations", ways))])


def detection(count: int) -> Workload:
    scenes = _scenes(count)
    dataset = _held_in_memory(scenes)
    ours = _endless(dataset, _layer(), count)
    batch = ours()
    _check_boxes_follow_masks(
        "tf_plugin", batch["segmentation_masks"], batch["bounding_boxes"]["boxes"]
    )
    columns = scenes["images"], scenes["segmentation_masks"], *scenes["bounding_boxes"].values()
    ways = _albumentations(
        dict(zip(("image", "mask", "bboxes", "labels"), columns, strict=True)), {}
    )
    for run in ways.values():
        _check_boxes_follow_masks("Albumentations", *run()[0][1:])
    with_keras = _endless(dataset, _keras_layers(), count)
    image_peers.print_processor_times(
        ours, {"Keras's layers": {"tf.data": with_keras}, "Albumentations": ways}
    )
    return Workload(
        ours,
        [
            Peer("Keras's layers", with_keras, 10),
            Peer("Albumentations", image_peers.fastest("Albumentations", ways), 1.5),
        ],
    )
