"""Moves keypoints with their images, swaps left and right ones, and hides those out of view."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._tf import graphs
from tf_plugin.image._arguments import dimensions
from tf_plugin.image._functions import geometry
from tf_plugin.image._random_warp import amounts
from tf_plugin.image._random_warp.batches import Items, require_equal
from tf_plugin.image._random_warp.views import View

Pairs = Sequence[Sequence[int]]


def as_pairs(value: Any) -> Pairs | None:
    if value is None:
        return None
    meaning = "a list of (left, right) indices"
    if not isinstance(value, list | tuple | np.ndarray):
        raise ValueError(f"`keypoint_pairs` must be {meaning}; got {value!r}")
    given = [amounts.as_pair("keypoint_pairs", pair, meaning) for pair in value]
    pairs = tuple(tuple(_checks.integer("keypoint_pairs", i, 0) for i in pair) for pair in given)
    if len({i for pair in pairs for i in pair}) != 2 * len(pairs):
        raise ValueError(f"`keypoint_pairs` must name each keypoint at most once; got {value!r}")
    return pairs


def refuse_several_skeletons(entries: Mapping[str, Any]) -> None:
    """One list of pairs serves all entries of keypoints, so it cannot suit two kinds of them."""
    counts = {name: value.shape[-2] for name, value in entries.items() if value.shape[-2]}
    if len(set(counts.values())) > 1:
        raise ValueError(
            "RandomWarp cannot tell which entry `keypoint_pairs` is for, as their numbers of "
            f"points differ: {counts}. Join them into one entry."
        )


def landed(items: Items, points: tf.Tensor, view: View) -> tf.Tensor:
    """Where `[groups, count, 2]` points of the items' images appear in the view."""
    moved = geometry.transform_points(points, items.for_each_group(view.transforms))
    return moved if view.flow is None else items.by_image(view.flow.follow, moved)


def moved(items: Items, view: View, pairs: Pairs | None) -> tf.Tensor:
    """Without `pairs`, the columns after x and y have no meaning here."""
    points, rest = items.values[..., :2], items.values[..., 2:]
    padding = tf.reduce_all(tf.equal(points, -1), axis=-1, keepdims=True)
    points = tf.where(padding, points, landed(items, points, view))
    if pairs is None:
        return tf.concat([points, rest], axis=-1)

    columns = dimensions(items.values)[2]
    message = f"With `keypoint_pairs`, `{items.name}` must have x, y and at most a visibility"
    checks = require_equal(tf.maximum(columns, 3), 3, message)
    ends = tf.cast(tf.reverse(view.size, [0]), points.dtype) - 0.5
    in_view = tf.reduce_all((points >= -0.5) & (points <= ends), axis=-1, keepdims=True)
    visibility = tf.where(in_view | padding, graphs.after(checks, rest), tf.zeros([], rest.dtype))
    result = tf.concat([points, visibility], axis=-1)
    if view.mirrored is None:
        return result
    mirrored = items.for_each_group(view.mirrored)[:, None, None]
    return tf.ensure_shape(tf.where(mirrored, _swapped(items, result, pairs), result), result.shape)


def _swapped(items: Items, values: tf.Tensor, pairs: Pairs) -> tf.Tensor:
    needed = int(np.max(pairs)) + 1
    count, checks = items.points_of_an_instance()
    enough = tf.where(tf.equal(count, 0), needed, tf.minimum(count, needed))
    message = f"`{items.name}` must have all of the points that `keypoint_pairs` names"
    checks += require_equal(enough, needed, message)
    count = tf.maximum(count, needed)
    order = tf.tensor_scatter_nd_update(
        tf.range(count), np.reshape(pairs, [-1, 1]), np.fliplr(pairs).ravel().astype(np.int32)
    )
    shape = dimensions(values)
    instances = tf.reshape(graphs.after(checks, values), [-1, count, shape[2]])
    return tf.reshape(tf.gather(instances, order, axis=1), shape)
