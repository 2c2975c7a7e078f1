"""Builds and combines transforms.

A flat transform `[t0, ..., t7]` is a 3x3 matrix, row by row, whose last entry is 1. It maps an
output pixel's (x, y), column first, to the input point that the pixel shows.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin._native import exports
from tf_plugin.image import _arguments
from tf_plugin.image._arguments import as_floating
from tf_plugin.image._symbolic import takes_keras_tensors

# An angle is a quarter turn if it is within a few float32 roundings of one.
_ANGLE_ROUNDING = 2.0**-22
# Huge angles are coarser than that, and would all count.
_MOST_ROUNDING = 1e-4
# A float32 sine or cosine is within this fraction of the true one, before it is rounded.
_SINE_ERROR = 2.0**-27


def affine(*entries: Any) -> tf.Tensor:
    """Flat transforms from the six upper entries: numbers, or float vectors of one length."""
    zero = tf.zeros_like(next(entry for entry in entries if tf.is_tensor(entry)))
    columns = [e if tf.is_tensor(e) else zero + e for e in (*entries, zero, zero)]
    return exports.unquantized(tf.stack(columns, axis=1))


def pivoted(transforms: tf.Tensor, output_point: tf.Tensor, input_point: tf.Tensor) -> tf.Tensor:
    """Affine transforms, shifted so that each `[x, y]` of the output shows that of the input."""
    t0, t1, _, t3, t4, *_ = tf.unstack(transforms, 8, axis=1)
    x, y = tf.unstack(output_point, 2, axis=1)
    t2, t5 = input_point[:, 0] - (t0 * x + t1 * y), input_point[:, 1] - (t3 * x + t4 * y)
    zero = tf.zeros_like(t2)
    return affine(t0 + zero, t1 + zero, t2, t3 + zero, t4 + zero, t5)


def resizing(sizes: tf.Tensor, output_size: tf.Tensor) -> tf.Tensor:
    """The transforms that stretch images of `[batch, 2]` heights and widths to `output_size`."""
    ratios = tf.cast(sizes, tf.float32) / tf.maximum(tf.cast(output_size, tf.float32), 1)
    down, across = tf.unstack(ratios, 2, axis=1)
    return affine(across, 0, (across - 1) / 2, 0, down, (down - 1) / 2)


def _cosine_and_sine(angles: tf.Tensor) -> list[tf.Tensor]:
    """Exact at quarter turns. No float32 is pi/2, and a cosine of -4e-8 would blend pixels."""
    cos, sin = tf.cos(angles), tf.sin(angles)
    quarter_turn = tf.abs(cos * sin) < tf.minimum(tf.abs(angles) * _ANGLE_ROUNDING, _MOST_ROUNDING)
    both = tf.stack([cos, sin])
    correction = tf.where(quarter_turn, tf.round(both) - both, 0.0)
    return tf.unstack(both + tf.stop_gradient(correction), 2)


def _rotation_entries(cos: Any, sin: Any, height: Any, width: Any) -> tuple[Any, ...]:
    """The six upper entries, from float32 tensors or NumPy values."""
    one, two = np.float32(1), np.float32(2)  # NumPy 1 would widen a scalar beside a plain number.
    right, bottom = width - one, height - one
    x_offset = (right - (cos * right - sin * bottom)) / two
    y_offset = (bottom - (sin * right + cos * bottom)) / two
    return cos, -sin, x_offset, sin, cos, y_offset


def _with_the_bits_of(op: Callable[..., tf.Tensor], angle: float, exact: float) -> Any:
    """Rounds `exact` to float32. The op is slow, so it runs only if it may round the other way."""
    low, high = np.float32(exact * (1 - _SINE_ERROR)), np.float32(exact * (1 + _SINE_ERROR))
    return low if low == high else op(x=angle).numpy()


def rotations_in_numpy(angles: Any, height: Any, width: Any) -> Any:
    """With the bits that TensorFlow's ops give, or None if the call needs those."""
    angles = _arguments.untracked_array(angles)
    if angles is None or angles.ndim > 1 or not type(height) is type(width) is int:
        return None
    sides = np.float32(height), np.float32(width)
    if angles.ndim == 0 and abs(angle := angles.item()) < 100:
        cos = _with_the_bits_of(tf.raw_ops.Cos, angle, math.cos(angle))
        sin = _with_the_bits_of(tf.raw_ops.Sin, angle, math.sin(angle))
        if abs(cos * sin) > 2 * _MOST_ROUNDING:  # So no quarter turn.
            return np.array([(*_rotation_entries(cos, sin, *sides), 0, 0)], np.float32)
    given = tf.constant(angles.ravel())
    cosines, sines = tf.cos(given).numpy(), tf.sin(given).numpy()
    if (abs(cosines * sines) < _MOST_ROUNDING).any():
        cosines, sines = (x.numpy() for x in _cosine_and_sine(given))
    rows = np.zeros((angles.size, 8), np.float32)
    rows.T[:6] = _rotation_entries(cosines, sines, *sides)
    return rows


def translations_in_numpy(translations: Any) -> Any:
    """None if the call needs TensorFlow's ops."""
    if (known := _arguments.untracked_rows(translations, 2)) is None:
        return None
    rows = np.zeros((len(known), 8), np.float32)
    rows[:, 0:5:4], rows[:, 2:6:3] = 1, -known
    return rows


def rotations(angles: Any, height: Any, width: Any) -> tf.Tensor:
    if (known := rotations_in_numpy(angles, height, width)) is not None:
        return tf.constant(known)
    angles = _arguments.as_rows(angles, "angles", [])
    height = _arguments.as_float32(height, "image_height")
    width = _arguments.as_float32(width, "image_width")
    cos, sin = _cosine_and_sine(angles)
    return affine(*_rotation_entries(cos, sin, height, width))


@takes_keras_tensors
def angles_to_projective_transforms(
    angles: Any, image_height: Any, image_width: Any, name: str | None = None
) -> tf.Tensor:
    """Builds the transforms that rotate images counter-clockwise about their centre.

    Args:
        angles: A scalar or `[batch]`, in radians. Multiples of pi/2 give exact transforms.
        image_height: The height of the images, in pixels.
        image_width: The width of the images, in pixels.
        name: The name scope of the ops.

    Returns:
        `[batch, 8]` float32 transforms to pass to `transform`. A scalar gives a batch of one.

    Raises:
        ValueError: If `angles` does not have rank 0 or 1.

    Examples:
        >>> turn = tf_plugin.image.angles_to_projective_transforms(np.pi / 2, 2, 2)
        >>> tf_plugin.image.transform([[1, 2], [3, 4]], turn).numpy().tolist()
        [[2, 4], [1, 3]]
    """
    with tf.name_scope(name or "angles_to_projective_transforms"):
        return rotations(angles, image_height, image_width)


@takes_keras_tensors
def translations_to_projective_transforms(translations: Any, name: str | None = None) -> tf.Tensor:
    """Builds the transforms that move images right by dx pixels and down by dy pixels.

    Args:
        translations: `[dx, dy]`, or `[batch, 2]` with one such pair for each image.
        name: The name scope of the ops.

    Returns:
        `[batch, 8]` float32 transforms to pass to `transform`. They hold -dx and -dy, because a
        transform maps output coordinates to input coordinates.

    Raises:
        TypeError: If `translations` does not have rank 1 or 2.
        tf.errors.InvalidArgumentError: If a translation is not two numbers.

    Examples:
        >>> tf_plugin.image.translations_to_projective_transforms([3, 4]).numpy().tolist()
        [[1.0, 0.0, -3.0, 0.0, 1.0, -4.0, 0.0, 0.0]]
    """
    with tf.name_scope(name or "translations_to_projective_transforms"):
        if (known := translations_in_numpy(translations)) is not None:
            return tf.constant(known)
        offsets = _arguments.as_rows(translations, "translations", [2], error=TypeError)
        dx, dy = tf.unstack(offsets, axis=1)
        return affine(1, 0, -dx, 0, 1, -dy)


@takes_keras_tensors
def flat_transforms_to_matrices(transforms: Any, name: str | None = None) -> tf.Tensor:
    """Converts transforms of eight numbers to 3x3 matrices.

    Args:
        transforms: `[8]` or `[batch, 8]`. The numbers fill a matrix row by row, and its last entry
            is 1.
        name: The name scope of the ops.

    Returns:
        `[batch, 3, 3]` matrices that map an output pixel's column vector (x, y, 1) to the input.
        The dtype is float64 for float64 input, and otherwise float32.

    Raises:
        ValueError: If `transforms` does not have rank 1 or 2.
        tf.errors.InvalidArgumentError: If a transform does not have 8 entries.

    Examples:
        >>> tf_plugin.image.flat_transforms_to_matrices([1, 0, 5, 0, 1, 7, 0, 0]).numpy()
        array([[[1., 0., 5.],
                [0., 1., 7.],
                [0., 0., 1.]]], dtype=float32)
    """
    with tf.name_scope(name or "flat_transforms_to_matrices"):
        rows = exports.unquantized(_arguments.as_rows(transforms, "transforms", [8], as_floating))
        return tf.reshape(tf.concat([rows, tf.ones_like(rows[:, :1])], axis=1), [-1, 3, 3])


@takes_keras_tensors
def matrices_to_flat_transforms(transform_matrices: Any, name: str | None = None) -> tf.Tensor:
    """Converts 3x3 matrices to the transforms of eight numbers that `transform` takes.

    Args:
        transform_matrices: `[3, 3]` or `[batch, 3, 3]` matrices that map an output pixel's column
            vector (x, y, 1) to the input.
        name: The name scope of the ops.

    Returns:
        `[batch, 8]` transforms: the first eight entries of each matrix, row by row, divided by its
        last entry. The dtype is float64 for float64 input, and otherwise float32.

    Raises:
        ValueError: If `transform_matrices` does not have rank 2 or 3.
        tf.errors.InvalidArgumentError: If a matrix is not 3x3.

    Examples:
        >>> matrix = [[2, 0, 10], [0, 2, 14], [0, 0, 2]]
        >>> tf_plugin.image.matrices_to_flat_transforms(matrix).numpy().tolist()
        [[1.0, 0.0, 5.0, 0.0, 1.0, 7.0, 0.0, 0.0]]
    """
    with tf.name_scope(name or "matrices_to_flat_transforms"):
        matrices = _arguments.as_rows(transform_matrices, "transform_matrices", [3, 3], as_floating)
        rows = exports.unquantized(tf.reshape(matrices, [-1, 9]))
        return rows[:, :8] / rows[:, 8:]


def _product(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Not `tf.matmul`, which a GPU may take in TF32, moving a corner by part of a pixel."""
    return tf.reduce_sum(a[..., None] * b[:, None], axis=2)


@takes_keras_tensors
def compose_transforms(transforms: Sequence[Any], name: str | None = None) -> tf.Tensor:
    """Combines several transforms into one, so that an image is resampled only once.

    Args:
        transforms: A list of `[8]` or `[batch, 8]` transforms, in the order in which they should
            warp the image.
        name: The name scope of the ops.

    Returns:
        `[batch, 8]` transforms, in float64 if any input is, and otherwise in float32.

    Raises:
        AssertionError: If the list is empty, as in tensorflow-addons.

    Examples:
        >>> right = tf_plugin.image.translations_to_projective_transforms([1, 0])
        >>> turn = tf_plugin.image.angles_to_projective_transforms(np.pi / 2, 2, 2)
        >>> right_then_turn = tf_plugin.image.compose_transforms([right, turn])
        >>> tf_plugin.image.transform([[1, 2], [3, 4]], right_then_turn).numpy().tolist()
        [[1, 3], [0, 0]]
    """
    if len(transforms) == 0:
        raise AssertionError("`transforms` must hold at least one transform")
    with tf.name_scope(name or "compose_transforms"):
        matrices = [flat_transforms_to_matrices(transform) for transform in transforms]
        dtype = max((matrix.dtype for matrix in matrices), key=lambda dtype: dtype.size)
        product = functools.reduce(_product, [tf.cast(matrix, dtype) for matrix in matrices])
        return matrices_to_flat_transforms(product)
