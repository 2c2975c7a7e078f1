"""Inverts and fits transforms, and follows points and boxes through them."""

import math
from typing import Any

import tensorflow as tf

from tf_plugin._native import exports
from tf_plugin._tf import graphs
from tf_plugin.image import _arguments
from tf_plugin.image._arguments import as_floating, checked_finite, with_shape
from tf_plugin.image._functions.matrices import (
    flat_transforms_to_matrices,
    matrices_to_flat_transforms,
)
from tf_plugin.image._symbolic import takes_keras_tensors

# The smallest eigenvalue of the normalised fit, against the largest, below which it is refused.
_DEGENERATE = 1e-12


def _inverse(matrices: tf.Tensor) -> tf.Tensor:
    """By cofactors, so that a singular matrix gives values that are not finite, in every form."""
    a, b, c, d, e, f, g, h, i = tf.unstack(tf.reshape(matrices, [-1, 9]), 9, axis=1)
    adjugate = [
        *(e * i - f * h, c * h - b * i, b * f - c * e),
        *(f * g - d * i, a * i - c * g, c * d - a * f),
        *(d * h - e * g, b * g - a * h, a * e - b * d),
    ]
    determinant = a * adjugate[0] + b * adjugate[3] + c * adjugate[6]
    return tf.reshape(tf.stack(adjugate, axis=1) / determinant[:, None], [-1, 3, 3])


@takes_keras_tensors
def invert_transforms(transforms: Any, name: str | None = None) -> tf.Tensor:
    """Computes the transforms that undo the given ones.

    Args:
        transforms: `[8]` or `[batch, 8]`, in the layout that `transform` takes.
        name: The name scope of the ops.

    Returns:
        `[batch, 8]` transforms, in float64 for float64 input and otherwise in float32. A transform
        that has no inverse gives values that are not finite.

    Raises:
        ValueError: If `transforms` does not have rank 1 or 2.

    Examples:
        >>> right = tf_plugin.image.translations_to_projective_transforms([1, 0])
        >>> left = tf_plugin.image.invert_transforms(right)
        >>> tf_plugin.image.transform([[1, 2, 3]], left).numpy().tolist()
        [[2, 3, 0]]
    """
    with tf.name_scope(name or "invert_transforms"):
        return matrices_to_flat_transforms(_inverse(flat_transforms_to_matrices(transforms)))


def _as_items(value: Any, name: str, entries: int) -> tuple[tf.Tensor, bool]:
    """Returns `[batch, items, entries]`, and whether it came without the batch axis."""
    items = exports.unquantized(as_floating(value, name))
    single = items.shape.rank == 2
    expected = f"[count, {entries}] or [batch, count, {entries}]"
    return with_shape(
        items[None] if single else items, name, [None, None, entries], expected, ValueError
    ), single


def _forward_matrices(transforms: Any, items: tf.Tensor) -> tf.Tensor:
    """From input to output coordinates, for `[batch, count, entries]` items."""
    forward = _inverse(tf.cast(flat_transforms_to_matrices(transforms), items.dtype))
    if items.shape[0] != 1:
        _arguments.check_one_for_each_image(forward, "transforms", items)
    return forward


def _land(points: tf.Tensor, forward: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Where `[batch, count, 2]` input points land, and the divisor of each."""
    # Not a matrix product, which accelerators take at reduced precision.
    x, y, k = (
        row[:, :1] * points[..., 0] + row[:, 1:2] * points[..., 1] + row[:, 2:]
        for row in tf.unstack(forward, 3, axis=1)
    )
    return tf.stack([x / k, y / k], axis=-1), k


def _unbatched(result: tf.Tensor, single: bool) -> tf.Tensor:
    return result[0] if single and result.shape[0] == 1 else result


@takes_keras_tensors
def transform_points(points: Any, transforms: Any, name: str | None = None) -> tf.Tensor:
    """Finds where points of an image land when `transform` warps that image.

    Args:
        points: `[count, 2]` or `[batch, count, 2]`, as (x, y) in the input image. x is the column,
            y is the row, and (0, 0) is the centre of the top left pixel.
        transforms: `[8]` or `[batch, 8]`. Pass the same transforms as to `transform`, which map
            output to input coordinates; this function inverts them.
        name: The name scope of the ops.

    Returns:
        The (x, y) points in the output image, as `[batch, count, 2]`. The batch axis is left out
        if `points` has none and there is one transform. The dtype is float64 for float64 points,
        and otherwise float32.

    Raises:
        ValueError: If `points` has the wrong shape.
        tf.errors.InvalidArgumentError: If the two batch sizes differ and neither is 1.

    Examples:
        >>> right = tf_plugin.image.translations_to_projective_transforms([10, 0])
        >>> tf_plugin.image.transform_points([[3, 4]], right).numpy().tolist()
        [[13.0, 4.0]]
    """
    with tf.name_scope(name or "transform_points"):
        batch, single = _as_items(points, "points", 2)
        return _unbatched(_land(batch, _forward_matrices(transforms, batch))[0], single)


@takes_keras_tensors
def transform_boxes(boxes: Any, transforms: Any, name: str | None = None) -> tf.Tensor:
    """Finds the upright boxes that enclose an image's boxes after `transform` warps it.

    Args:
        boxes: `[count, 4]` or `[batch, count, 4]`, as (left, top, right, bottom) in pixels. Boxes
            are measured at pixel edges, so a whole image is `[0, 0, width, height]`.
        transforms: `[8]` or `[batch, 8]`. Pass the same transforms as to `transform`, which map
            output to input coordinates; this function inverts them.
        name: The name scope of the ops.

    Returns:
        The boxes in the output image, as `[batch, count, 4]`. The batch axis is left out if
        `boxes` has none and there is one transform. Boxes are not clipped to the image. A box that
        crosses the horizon of a perspective transform has no bounds, and gives NaN.

    Raises:
        ValueError: If `boxes` has the wrong shape.
        tf.errors.InvalidArgumentError: If the two batch sizes differ and neither is 1.

    Examples:
        A quarter turn takes a box from the top left of a 10 by 10 image to the bottom left.

        >>> turn = tf_plugin.image.angles_to_projective_transforms(np.pi / 2, 10, 10)
        >>> tf_plugin.image.transform_boxes([[0, 0, 4, 2]], turn).numpy().tolist()
        [[0.0, 6.0, 2.0, 10.0]]
    """
    with tf.name_scope(name or "transform_boxes"):
        batch, single = _as_items(boxes, "boxes", 4)
        left, top, right, bottom = tf.unstack(batch - 0.5, 4, axis=-1)
        forward = _forward_matrices(transforms, batch)
        landed = [
            _land(tf.stack([x, y], -1), forward) for x in (left, right) for y in (top, bottom)
        ]
        corners, divisors = (tf.stack(part) for part in zip(*landed, strict=True))
        bounds = tf.concat([tf.reduce_min(corners, 0), tf.reduce_max(corners, 0)], axis=-1) + 0.5
        bounded = (tf.reduce_min(divisors, 0) > 0) | (tf.reduce_max(divisors, 0) < 0)
        return _unbatched(
            tf.where(bounded[..., None], bounds, tf.constant(math.nan, bounds.dtype)), single
        )


def _normalised(points: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The points with zero mean and unit spread (Hartley), and the matrices that undo that."""
    mean = tf.reduce_mean(points, axis=1, keepdims=True)
    spread = tf.sqrt(tf.reduce_mean(tf.square(points - mean), axis=[1, 2]))
    spread = tf.where(spread > 0, spread, tf.ones_like(spread))
    zero = tf.zeros_like(spread)
    undo = tf.stack([spread, zero, mean[:, 0, 0], zero, spread, mean[:, 0, 1], zero, zero], axis=1)
    return (points - mean) / spread[:, None, None], flat_transforms_to_matrices(undo)


@takes_keras_tensors
def transforms_from_points(source: Any, destination: Any, name: str | None = None) -> tf.Tensor:
    """Fits the projective transforms (homographies) that move points to their destinations.

    Four pairs of points are matched exactly. More pairs are fitted by linear least squares.

    Args:
        source: `[count, 2]` or `[batch, count, 2]`, as (x, y) in the input image. x is the column,
            y is the row, and (0, 0) is the centre of the top left pixel.
        destination: Where those points should be in the output image, in the same layout.
        name: The name scope of the ops.

    Returns:
        `[batch, 8]` transforms to pass to `transform`. The dtype is float64 if `source` is, and
        otherwise float32.

    Raises:
        ValueError: If a shape is wrong, the counts differ, or there are fewer than four pairs.
        tf.errors.InvalidArgumentError: If a point is not finite, or either set lacks four points
            with no three on a line. XLA cannot raise, so there the transform is NaN instead.

    Examples:
        >>> square = np.float32([[0, 0], [10, 0], [10, 10], [0, 10]])
        >>> double = tf_plugin.image.transforms_from_points(square, 2 * square)
        >>> tf_plugin.image.transform_points([[3, 4]], double).numpy().round(3).tolist()
        [[6.0, 8.0]]
    """
    with tf.name_scope(name or "transforms_from_points"):
        inputs = checked_finite(_as_items(source, "source", 2)[0], "source")
        outputs = checked_finite(_as_items(destination, "destination", 2)[0], "destination")
        counts = {inputs.shape[1], outputs.shape[1]} - {None}
        if len(counts) > 1 or min(counts, default=4) < 4:
            raise ValueError(
                "`source` and `destination` must hold the same number of points, at least 4; "
                f"got {inputs.shape[1]} and {outputs.shape[1]}"
            )
        dtype = inputs.dtype
        inputs, outputs = tf.cast(inputs, tf.float64), tf.cast(outputs, tf.float64)
        inputs, outputs = inputs + tf.zeros_like(outputs), outputs + tf.zeros_like(inputs)
        (inputs, to_input), (outputs, to_output) = _normalised(inputs), _normalised(outputs)

        (u, v), (x, y) = tf.unstack(inputs, 2, axis=-1), tf.unstack(outputs, 2, axis=-1)
        zero, one = tf.zeros_like(x), tf.ones_like(x)
        for_u = tf.stack([x, y, one, zero, zero, zero, -u * x, -u * y], axis=-1)
        for_v = tf.stack([zero, zero, zero, x, y, one, -v * x, -v * y], axis=-1)
        equations, targets = tf.concat([for_u, for_v], 1), tf.concat([u, v], 1)[..., None]
        normal = tf.matmul(equations, equations, transpose_a=True)
        scales = tf.linalg.eigvalsh(tf.stop_gradient(normal))
        solvable = scales[:, 0] > _DEGENERATE * scales[:, -1]
        normal = tf.where(solvable[:, None, None], normal, tf.eye(8, dtype=tf.float64))
        solution = tf.linalg.solve(normal, tf.matmul(equations, targets, transpose_a=True))
        fitted = flat_transforms_to_matrices(solution[..., 0])
        # Three points in line on one side only are met by a map that flattens the image.
        valid = solvable & (
            tf.reduce_max(tf.abs(_inverse(fitted)), axis=[1, 2]) < _DEGENERATE**-0.5
        )
        message = "`source` and `destination` must each have four points with no three on a line:"
        valid = graphs.after(graphs.require(valid, message, valid), valid)[:, None, None]
        fitted = tf.where(valid, fitted, tf.constant(math.nan, tf.float64))  # XLA cannot raise.
        matrices = to_input @ fitted @ _inverse(to_output)
        return tf.cast(matrices_to_flat_transforms(matrices), dtype)
