"""Polyharmonic splines, and the warp that follows control points."""

import numbers
from typing import Any

import tensorflow as tf

from tf_plugin.image import _arguments
from tf_plugin.image._arguments import checked_finite, dimensions, with_shape
from tf_plugin.image._resample import dense_image_warp, pixel_grid

# Keeps the logarithm and the root's gradient finite at a control point.
_LEAST_SQUARED_DISTANCE = 1e-10


def _check_integer(name: str, value: Any, least: int) -> None:
    if not isinstance(value, numbers.Real) or not float(value).is_integer() or value < least:
        raise ValueError(f"`{name}` must be an integer of at least {least}; got {value!r}")


def _basis(points: tf.Tensor, centres: tf.Tensor, order: int) -> tf.Tensor:
    """r^order, times log(r) for even orders, for each point's distance r to each centre."""
    squared = tf.reduce_sum(tf.square(points[:, :, None] - centres[:, None]), axis=-1)
    squared = tf.maximum(squared, _LEAST_SQUARED_DISTANCE)
    power = squared ** (order / 2)
    return power if order % 2 else 0.5 * power * tf.math.log(squared)


def _with_ones(points: tf.Tensor) -> tf.Tensor:
    return tf.concat([points, tf.ones_like(points[..., :1])], axis=-1)


def interpolate_spline(
    train_points: Any,
    train_values: Any,
    query_points: Any,
    order: int,
    regularization_weight: Any = 0.0,
    name: str = "interpolate_spline",
) -> tf.Tensor:
    """Evaluates the polyharmonic spline through scattered values.

    Args:
        train_points: `[batch, n, d]`. Finite, distinct and not all in one hyperplane.
        train_values: `[batch, n, k]`.
        query_points: `[batch, m, d]`.
        order: 1 for the basis r, 2 for the thin plate's r^2 log(r), 3 for r^3, and so on.
        regularization_weight: Above 0, trades passing through the values for smoothness.
        name: The name scope of the ops.

    Returns:
        `[batch, m, k]`, in the dtype of `train_points`.
    """
    _check_integer("order", order, least=1)
    with tf.name_scope(name or "interpolate_spline"):
        train_points = tf.convert_to_tensor(train_points, name="train_points")
        dtype = train_points.dtype if train_points.dtype.is_floating else tf.float32

        # In float64, since the system is ill-conditioned at the scale of pixels.
        def operand(value: Any, name: str, shape: list[Any], expected: str) -> tf.Tensor:
            value = tf.cast(tf.convert_to_tensor(value, dtype_hint=tf.float64), tf.float64)
            return with_shape(value, name, shape, expected)

        centres = operand(train_points, "train_points", [None] * 3, "[batch, n, d]")
        values = operand(train_values, "train_values", [*centres.shape[:2], None], "[batch, n, k]")
        queries = operand(
            query_points, "query_points", [None, None, centres.shape[2]], "[batch, m, d]"
        )
        weight = operand(regularization_weight, "regularization_weight", [], "[]")
        centres = checked_finite(centres, "train_points")
        weight = checked_finite(weight, "regularization_weight")

        linear = _with_ones(centres)
        _, count, linear_terms = dimensions(linear)
        radial = _basis(centres, centres, order) + weight * tf.eye(count, dtype=tf.float64)
        constraints = tf.pad(
            tf.linalg.matrix_transpose(linear), [[0, 0], [0, 0], [0, linear_terms]]
        )
        system = tf.concat([tf.concat([radial, linear], axis=2), constraints], axis=1)
        weights = tf.linalg.solve(
            system,
            tf.pad(values, [[0, 0], [0, linear_terms], [0, 0]]),
            name="solve_for_train_points",
        )
        result = (
            _basis(queries, centres, order) @ weights[:, :count]
            + _with_ones(queries) @ weights[:, count:]
        )
        return tf.cast(result, dtype)


def _boundary_points(height: Any, width: Any, segments: int) -> tf.Tensor:
    """The (row, column) of the points that cut each edge into equal segments."""
    ticks = range(segments + 1)
    unit = [(i / segments, j / segments) for i in ticks for j in ticks if {i, j} & {0, segments}]
    return tf.constant(unit, tf.float64) * (tf.cast([height, width], tf.float64) - 1)


def sparse_image_warp(
    image: Any,
    source_control_point_locations: Any,
    dest_control_point_locations: Any,
    interpolation_order: int = 2,
    regularization_weight: Any = 0.0,
    num_boundary_points: int = 0,
    name: str = "sparse_image_warp",
) -> tuple[tf.Tensor, tf.Tensor]:
    """Warps an image smoothly, so that each source point moves to its destination.

    Args:
        image: Numbers of rank 2, 3 or 4, laid out as for `transform`.
        source_control_point_locations: `[batch, points, 2]`, as (row, column).
        dest_control_point_locations: Likewise.
        interpolation_order: See `interpolate_spline`.
        regularization_weight: See `interpolate_spline`.
        num_boundary_points: Pins the corners, and this many less one along each edge.
        name: The name scope of the ops.

    Returns:
        The warped image, and the `[batch, height, width, 2]` flow for `dense_image_warp`.
    """
    _check_integer("interpolation_order", interpolation_order, least=1)
    _check_integer("num_boundary_points", num_boundary_points, least=0)
    with tf.name_scope(name or "sparse_image_warp"):
        images, restore_rank = _arguments.as_image_batch(image)
        _, height, width, _ = dimensions(images)

        def points(value: Any, name: str, shape: list[Any]) -> tf.Tensor:
            value = checked_finite(_arguments.as_floating(value, name), name)
            return with_shape(value, name, shape, "[batch, points, 2]")

        source = points(
            source_control_point_locations, "source_control_point_locations", [None, None, 2]
        )
        dest = points(
            dest_control_point_locations, "dest_control_point_locations", source.shape.as_list()
        )
        _arguments.check_one_for_each_image(dest, "dest_control_point_locations", images)
        moves = dest - tf.cast(source, dest.dtype)
        batch = dimensions(dest)[0]
        if num_boundary_points:
            pins = tf.cast(_boundary_points(height, width, int(num_boundary_points)), dest.dtype)
            pins = tf.tile(pins[None], [batch, 1, 1])
            dest, moves = tf.concat([dest, pins], 1), tf.concat([moves, tf.zeros_like(pins)], 1)
        pixels = tf.reshape(pixel_grid(height, width, dest.dtype), [1, -1, 2])
        flow = interpolate_spline(dest, moves, pixels, interpolation_order, regularization_weight)
        flow = tf.reshape(flow, [batch, height, width, 2])
        return restore_rank(dense_image_warp(images, flow)), flow
