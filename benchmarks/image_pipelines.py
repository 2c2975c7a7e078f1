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
    """Each has eight boxes. The mask marks the first, which is in the middle."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, [350, 250], (count, 8, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(30, 120, (count, 8, 2))], axis=-1)
    boxes[:, 0] = 220, 160, 280, 210
    masks = np.zeros((count, 375, 500, 1), np.uint8)
    masks[:, 160:210, 220:280] = 1
    return {
        "images": rng.integers(0, 256, (count, 375, 500, 3), np.uint8),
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


def _albumentations(scenes: dict[str, Any]) -> dict[str, image_peers.Run]:
    columns = scenes["images"], scenes["segmentation_masks"], *scenes["bounding_boxes"].values()
    examples = [
        dict(zip(("image", "mask", "bboxes", "labels"), row, strict=True))
        for row in zip(*columns, strict=True)
    ]
    peer = image_peers.Albumentations(
        examples, [(_SIDE, _SIDE), _AREA, _RATIO], float(np.degrees(_ANGLE))
    )
    ways = {
        "a loop, on one core": peer.in_a_loop(_BATCH, 1),
        "a loop, with its own threads": peer.in_a_loop(_BATCH, torch.get_num_threads()),
        "a pool of processes": peer.in_processes(_BATCH),
    }
    for run in ways.values():
        _check_boxes_follow_masks("Albumentations", *run()[0][1:])
    return ways


def detection(count: int) -> Workload:
    scenes = _scenes(count)
    dataset = _held_in_memory(scenes)
    layer = tf_plugin.image.RandomWarp(
        output_size=(_SIDE, _SIDE),
        crop_area=_AREA,
        crop_ratio=_RATIO,
        rotation=_ANGLE,
        flip_horizontal=True,
        seed=0,
    )
    ours = _endless(dataset, layer, count)
    batch = ours()
    _check_boxes_follow_masks(
        "tf_plugin", batch["segmentation_masks"], batch["bounding_boxes"]["boxes"]
    )
    with_keras, ways = _endless(dataset, _keras_layers(), count), _albumentations(scenes)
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
