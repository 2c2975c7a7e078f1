"""Polyharmonic splines, and the warp that follows control points."""

import numbers
from typing import Any

import tensorflow as tf

from tf_plugin.image import _arguments
from tf_plugin.image._arguments import checked_finite, dimensions, with_shape
from tf_plugin.image._functions.resample import dense_image_warp, pixel_grid
from tf_plugin.image._symbolic import takes_keras_tensors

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


@takes_keras_tensors
def interpolate_spline(
    train_points: Any,
    train_values: Any,
    query_points: Any,
    order: int,
    regularization_weight: Any = 0.0,
    name: str = "interpolate_spline",
) -> tf.Tensor:
    """Interpolates values at scattered points with a polyharmonic spline.

    The spline is a linear function plus, for each training point, a weighted function of the
    distance r to that point. It is fitted in float64.

    Args:
        train_points: `[batch, n, d]`: n points in d dimensions. They must be finite and distinct,
            and must not all lie in one hyperplane (on one line, if d is 2).
        train_values: `[batch, n, k]`: the k values at each training point.
        query_points: `[batch, m, d]`: the m points at which to evaluate the spline.
        order: Chooses the function of distance: 1 for r, 2 for the thin-plate spline's r^2 log(r),
            3 for r^3, and so on.
        regularization_weight: A scalar. At 0 the spline passes through the training values. A
            larger weight makes it smoother and lets it miss them.
        name: The name scope of the ops.

    Returns:
        `[batch, m, k]` values, in the dtype of `train_points`, or float32 if those are integers.

    Raises:
        ValueError: If `order` is not a positive integer.
        tf.errors.InvalidArgumentError: If a shape is wrong, or `train_points` or
            `regularization_weight` is not finite.

    Examples:
        >>> points, values = [[[0.0], [1.0], [2.0]]], [[[0.0], [10.0], [0.0]]]
        >>> between = tf_plugin.image.interpolate_spline(points, values, [[[0.5], [1.25]]], order=1)
        >>> between.numpy().round(2).ravel().tolist()
        [5.0, 7.5]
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


@takes_keras_tensors
def sparse_image_warp(
    image: Any,
    source_control_point_locations: Any,
    dest_control_point_locations: Any,
    interpolation_order: int = 2,
    regularization_weight: Any = 0.0,
    num_boundary_points: int = 0,
    name: str = "sparse_image_warp",
) -> tuple[tf.Tensor, tf.Tensor]:
    """Warps images smoothly, so that each control point moves to its destination.

    `interpolate_spline` spreads the moves of the control points to every pixel, and
    `dense_image_warp` applies the resulting flow.

    Args:
        image: `[batch, height, width, channels]`, `[height, width, channels]` or
            `[height, width]` integers or floats.
        source_control_point_locations: `[batch, points, 2]`, as (row, column) in the input image.
            (0, 0) is the centre of the top left pixel. A batch of 1 serves all images.
        dest_control_point_locations: Where those points should be in the output, in the same
            layout. With any boundary points, they must be distinct and not all on one line.
        interpolation_order: The order of the spline. 2 is the thin-plate spline.
        regularization_weight: At 0 the points reach their destinations exactly. A larger weight
            makes the warp smoother and lets them miss.
        num_boundary_points: How many points hold the border still: 0 for none, 1 for the four
            corners, and n for the corners and n - 1 evenly spaced points along each edge.
        name: The name scope of the ops.

    Returns:
        A pair. The first is the warped image, with the shape and dtype of `image`. The second is
        the `[batch, height, width, 2]` flow of (dy, dx) offsets that produced it.

    Raises:
        ValueError: If `interpolation_order` is not an integer of at least 1, or
            `num_boundary_points` is not an integer of at least 0.
        tf.errors.InvalidArgumentError: If the control points have the wrong shape, or they or
            `regularization_weight` are not finite.

    Examples:
        Move a bright pixel one column to the right, while the corners stay in place.

        >>> dot = np.zeros([5, 5], "float32")
        >>> dot[2, 2] = 1
        >>> warped, flow = tf_plugin.image.sparse_image_warp(
        ...     dot, [[[2, 2]]], [[[2, 3]]], num_boundary_points=1
        ... )
        >>> round(float(warped[2, 3]), 3)
        1.0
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
