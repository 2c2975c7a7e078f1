"""The portable form of `WarpBoxes`, and its gradient."""

from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin.image import _geometry

FORMATS = (
    *("xyxy", "yxyx", "xywh", "center_xywh", "center_yxhw"),
    *("rel_xyxy", "rel_yxyx", "rel_xywh", "rel_center_xywh"),
)


def _swapped(boxes: tf.Tensor, box_format: str) -> tf.Tensor:
    return tf.gather(boxes, [1, 0, 3, 2], axis=-1) if box_format[-4] == "y" else boxes


def _to_corners(boxes: tf.Tensor, box_format: str, extent: tf.Tensor) -> tf.Tensor:
    """As (left, top, right, bottom) in pixels. `extent` is (width, height, width, height)."""
    boxes = _swapped(boxes, box_format)
    if "w" in box_format:
        start, sides = tf.split(boxes, 2, axis=-1)
        if "center" in box_format:
            start -= sides / 2
        boxes = tf.concat([start, start + sides], axis=-1)
    return boxes * extent if box_format.startswith("rel") else boxes


def _from_corners(boxes: tf.Tensor, box_format: str, extent: tf.Tensor) -> tf.Tensor:
    if box_format.startswith("rel"):
        boxes /= extent
    if "w" in box_format:
        start, end = tf.split(boxes, 2, axis=-1)
        anchor = (start + end) / 2 if "center" in box_format else start
        boxes = tf.concat([anchor, end - start], axis=-1)
    return _swapped(boxes, box_format)


def _area(corners: tf.Tensor) -> tf.Tensor:
    start, end = tf.split(corners, 2, axis=-1)
    return tf.reduce_prod(tf.maximum(end - start, 0), axis=-1, keepdims=True)


def move(
    boxes: tf.Tensor,
    transforms: tf.Tensor,
    sizes: tf.Tensor,
    output_size: tf.Tensor,
    min_visibility: tf.Tensor,
    box_format: str,
    erase: bool,
) -> tuple[tf.Tensor, tf.Tensor]:
    before, after = (
        tf.gather(tf.cast(size, boxes.dtype), [1, 0, 1, 0], axis=-1)
        for size in (tf.expand_dims(sizes, 1), output_size)
    )
    corners = _to_corners(boxes, box_format, before)
    moved = _geometry.transform_boxes(corners, transforms)
    clipped = tf.clip_by_value(moved, 0, after)
    real, seen = _area(corners) > 0, _area(clipped)
    # Rounding may push a box that touches the edge just over it.
    least = tf.cast(min_visibility, boxes.dtype) * (1 - 1e-5) * _area(moved)
    visible = real & (seen > 0) & (seen >= least)
    result = _from_corners(clipped, box_format, after)
    # A box that crosses the horizon is NaN.
    result = tf.where(visible if erase else seen >= 0, result, tf.zeros([], boxes.dtype))
    return tf.where(real, result, boxes), tf.squeeze(visible, -1)


def gradient(op: Any, upstream: tf.Tensor, _: Any) -> list[tf.Tensor | None]:
    sources = list(op.inputs[:2])
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        moved, _ = move(*op.inputs, **_native.attributes_of(op))
    return [*tape.gradient(moved, sources, upstream), None, None, None]
