"""Covers a rectangle of each image (DeVries and Taylor, 2017)."""

from typing import Any

import tensorflow as tf

from tf_plugin._tf import graphs
from tf_plugin.image import _arguments
from tf_plugin.image._ops.one_axis import selected
from tf_plugin.image._pixel_values import as_constant
from tf_plugin.image._symbolic import takes_keras_tensors


def _as_integers(value: Any, name: str) -> tf.Tensor:
    integers = tf.convert_to_tensor(value, dtype_hint=tf.int64, name=name)
    if not integers.dtype.is_integer:
        raise _arguments.invalid_argument(f"`{name}` must hold integers; got {integers.dtype.name}")
    return tf.cast(integers, tf.int64)


def _half_sides(mask_size: Any) -> tf.Tensor:
    sides = _as_integers(mask_size, "mask_size")
    if sides.shape.rank not in (0, None):
        sides = _arguments.with_shape(sides, "mask_size", [2], "[] or [2]")
    message, known = "`mask_size` must be even, and not negative; got", tf.get_static_value(sides)
    if known is None:
        checks = graphs.require((sides >= 0) & tf.equal(sides % 2, 0), message, sides)
        sides = graphs.after(checks, sides)
    elif (known < 0).any() or (known % 2).any():
        raise _arguments.invalid_argument(f"{message} {known.tolist()}")
    return tf.broadcast_to(sides // 2, [2])


def _covered(images: tf.Tensor, halves: tf.Tensor, centres: Any, constant: Any) -> tf.Tensor:
    """`centres` is a vector of rows, and one of columns."""
    within = []
    for axis, size in enumerate(_arguments.dimensions(images)[1:3]):
        gaps = tf.range(tf.cast(size, tf.int64)) - tf.expand_dims(centres[axis], 1)
        within.append((gaps >= -halves[axis]) & (gaps < halves[axis]))
    is_covered = within[0][:, :, None, None] & within[1][:, None, :, None]
    cover = tf.convert_to_tensor(as_constant(constant, images, images.dtype))
    covered = selected(is_covered, cover, images)
    # Broadcasting must not have enlarged the images.
    message = "`offset` and `constant_values` must fit the shape of `images`"
    covered = _arguments.with_shape(covered, "constant_values", [None] * 4, "of rank 4 at most")
    return graphs.after(graphs.require_sizes(tf.shape(covered), tf.shape(images), message), covered)


@takes_keras_tensors
def cutout(
    images: Any, mask_size: Any, offset: Any = (0, 0), constant_values: Any = 0
) -> tf.Tensor:
    """Covers a rectangle of each image. What lies beyond the edge is left out.

    Args:
        images: `[height, width]`, with optional channels and then batch.
        mask_size: The rectangle's height and width, or one number for both. They must be even.
        offset: The rectangle's centre as (row, column), or `[batch, 2]` of them. Half of the
            rectangle lies before that row, and half from it on; the same goes for the column.
        constant_values: What the rectangle holds: a scalar, a colour, or anything else that
            broadcasts to `[batch, height, width, channels]`.

    Returns:
        Images of the same shape and dtype.

    Raises:
        tf.errors.InvalidArgumentError: If `mask_size` is odd or negative, or a shape does not fit.

    Examples:
        >>> tf_plugin.image.cutout(tf.ones([3, 4], tf.int32), 2, offset=(1, 2)).numpy().tolist()
        [[1, 0, 0, 1], [1, 0, 0, 1], [1, 1, 1, 1]]
    """
    with tf.name_scope("cutout"):
        batch, restore_rank = _arguments.as_image_batch(images)
        centres = _as_integers(offset, "offset")
        if centres.shape.rank == 1:
            centres = centres[None]
        centres = _arguments.with_shape(centres, "offset", [None, 2], "[2] or [batch, 2]")
        _arguments.check_one_for_each_image(centres, "offset", batch)
        halves, centres = _half_sides(mask_size), (centres[:, 0], centres[:, 1])
        return restore_rank(_covered(batch, halves, centres, constant_values))


@takes_keras_tensors
def random_cutout(
    images: Any, mask_size: Any, constant_values: Any = 0, seed: int | None = None
) -> tf.Tensor:
    """Covers a rectangle of each image, at a random place of its own.

    The rectangle lies within the image. As in tensorflow-addons, it reaches the last row or column
    only if it is as large as the image.

    Args:
        images: `[height, width]`, with optional channels and then batch.
        mask_size: The rectangle's height and width, or one number for both. They must be even.
        constant_values: As for `cutout`.
        seed: As for `tf.random.uniform`.

    Returns:
        Images of the same shape and dtype.

    Raises:
        tf.errors.InvalidArgumentError: If `mask_size` is odd or negative.

    Examples:
        >>> int(tf.reduce_sum(tf_plugin.image.random_cutout(tf.ones([10, 10]), 4)))
        84
    """
    with tf.name_scope("random_cutout"):
        batch, restore_rank = _arguments.as_image_batch(images)
        count, *sizes, _ = _arguments.dimensions(batch)
        halves, centres = _half_sides(mask_size), []
        for axis, (half, size) in enumerate(zip(tf.unstack(halves), sizes, strict=True)):
            room = tf.cast(tf.maximum(tf.cast(size, tf.int64) - 2 * half, 1), tf.int32)
            start = tf.random.uniform(
                [count], 0, room, tf.int32, _arguments.seed_of_draw(seed, axis)
            )
            centres.append(tf.cast(start, tf.int64) + half)
        return restore_rank(_covered(batch, halves, centres, constant_values))
