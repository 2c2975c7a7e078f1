"""The check of boxes, the op `WarpBoxes`, which moves them, and their way through a flow."""

from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._tf import graphs
from tf_plugin.image._arguments import dimensions
from tf_plugin.image._functions import geometry
from tf_plugin.image._random_warp import keypoints
from tf_plugin.image._random_warp.batches import Items
from tf_plugin.image._random_warp.views import View

FORMATS = (
    *("xyxy", "yxyx", "xywh", "center_xywh", "center_yxhw"),
    *("rel_xyxy", "rel_yxyx", "rel_xywh", "rel_center_xywh"),
)


def refuse_inverted(
    boxes: tf.Tensor, labels: tf.Tensor | None, box_format: str, name: str
) -> tf.Tensor:
    """Refuses a box that ends before it starts. For XLA, which cannot, the result marks them."""
    first, second = tf.split(boxes, 2, axis=-1)
    wrong = tf.reduce_any(second < (0 if "w" in box_format else first), axis=-1)
    # A padding of -1 has negative sides in some formats, and keeps them when it is converted.
    wrong &= tf.reduce_any(boxes > 0, axis=-1)
    if labels is not None:
        wrong &= labels >= 0
    message = (
        f"`{name}` holds a box that ends before it starts. The boxes are read as {box_format!r}; "
        "if they have another format, such as COCO's 'xywh', set `bounding_box_format`."
    )
    if tf.executing_eagerly() and tf.reduce_any(wrong):
        raise ValueError(f"{message} The box is {boxes[wrong][0].numpy().tolist()}.")
    return graphs.after(graphs.require(~wrong, message), wrong)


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


def _extent(size: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    return tf.gather(tf.cast(size, boxes.dtype), [1, 0, 1, 0], axis=-1)


def around_outlines(items: Items, sizes: tf.Tensor, view: View, box_format: str) -> tf.Tensor:
    """The boxes in a view with a flow, which bends their sides. They are not clipped."""
    assert view.flow is not None
    boxes = items.values
    corners = _to_corners(boxes, box_format, _extent(items.for_each_group(sizes)[:, None], boxes))
    # Enough points to catch each bend of a side as long as the frame.
    steps = tf.reduce_max(view.size) // int(view.flow.smoothness) + 2
    along = tf.cast(tf.range(steps)[:, None, None] / steps, boxes.dtype)
    starts = tf.gather(corners - 0.5, [[0, 1], [2, 1], [2, 3], [0, 3]], axis=-1)[:, :, None]
    outlines = starts + along * (tf.roll(starts, -1, axis=3) - starts)
    groups, count, _ = dimensions(boxes)
    points = keypoints.landed(items, tf.reshape(outlines, [groups, count * steps * 4, 2]), view)
    points = tf.reshape(points, [groups, count, steps * 4, 2]) + 0.5
    bounds = tf.concat([tf.reduce_min(points, 2), tf.reduce_max(points, 2)], axis=-1)
    moved = _from_corners(bounds, box_format, _extent(view.size, boxes))
    # A box that crosses the horizon has no bounds.
    unbent = geometry.transform_boxes(corners, items.for_each_group(view.transforms))
    moved = tf.where(tf.math.is_nan(unbent), tf.zeros([], boxes.dtype), moved)
    return tf.ensure_shape(tf.where(_area(corners) > 0, moved, boxes), boxes.shape)


def _portable(
    boxes: tf.Tensor,
    transforms: tf.Tensor,
    sizes: tf.Tensor,
    output_size: tf.Tensor,
    min_visibility: tf.Tensor,
    box_format: str,
    erase: bool,
) -> tuple[tf.Tensor, tf.Tensor]:
    before, after = _extent(tf.expand_dims(sizes, 1), boxes), _extent(output_size, boxes)
    corners = _to_corners(boxes, box_format, before)
    moved = geometry.transform_boxes(corners, transforms)
    clipped = tf.clip_by_value(moved, 0, after)
    # A side that rounding has pushed just off an edge of the frame counts as lying on it.
    slack = 2e-6 * tf.reduce_max(after)
    snapped = tf.where(tf.abs(moved) < slack, tf.zeros([], boxes.dtype), moved)
    snapped = tf.where(tf.abs(moved - after) < slack, after, snapped)
    real, seen = _area(corners) > 0, _area(tf.clip_by_value(snapped, 0, after))
    least = tf.cast(min_visibility, boxes.dtype) * (1 - 1e-5) * _area(snapped)
    visible = real & (seen > 0) & (seen >= least)
    result = _from_corners(clipped, box_format, after)
    # A box that crosses the horizon is NaN.
    result = tf.where(visible if erase else seen >= 0, result, tf.zeros([], boxes.dtype))
    return tf.where(real, result, boxes), tf.squeeze(visible, -1)


def _gradient(op: Any, upstream: tf.Tensor, _: Any) -> list[tf.Tensor | None]:
    sources = list(op.inputs[:2])
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        moved, _ = _portable(*op.inputs, **_native.attributes_of(op))
    return [*tape.gradient(moved, sources, upstream), None, None, None]


WARP_BOXES = _native.NativeOp("WarpBoxes", portable=_portable, gradient=_gradient)
