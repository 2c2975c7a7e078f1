"""Distances within masks, and their connected regions."""

import math
from typing import Any

import tensorflow as tf

from tf_plugin.image import _arguments
from tf_plugin.image._ops.masks import DISTANCE_TO_ZERO, LABEL_COMPONENTS
from tf_plugin.image._symbolic import takes_keras_tensors, with_get_concrete_function

# The kernel lacks these dtypes, and float32 holds all of their values.
_LABELLED_AS_FLOAT32 = (tf.int8, tf.uint16, tf.int16, tf.float16, tf.bfloat16)


@takes_keras_tensors
def euclidean_dist_transform(
    images: Any, dtype: Any = tf.float32, name: str | None = None
) -> tf.Tensor:
    """Gives each pixel its exact distance from the nearest zero of its image and channel.

    Args:
        images: uint8 masks of `[height, width]`, with optional channels and then batch.
        dtype: That of the result: float16, float32 or float64.
        name: The name scope of the ops.

    Returns:
        Distances in pixels, in the shape of `images`. A channel without a zero is filled with the
        square root of the largest number of `dtype`.

    Raises:
        TypeError: If either dtype is another.
        ValueError: If the rank is not 2, 3 or 4.

    Examples:
        >>> mask = tf.constant([[1, 1, 1, 0, 1]], tf.uint8)
        >>> tf_plugin.image.euclidean_dist_transform(mask).numpy().tolist()
        [[3.0, 2.0, 1.0, 0.0, 1.0]]
    """
    with tf.name_scope(name or "euclidean_dist_transform"):
        masks, dtype = tf.convert_to_tensor(images, name="images"), tf.as_dtype(dtype)
        if masks.dtype != tf.uint8:
            raise TypeError(f"`images` must be uint8; got {masks.dtype.name}")
        if dtype not in (tf.float16, tf.float32, tf.float64):
            raise TypeError(f"`dtype` must be float16, float32 or float64; got {dtype.name}")
        masks, restore_rank = _arguments.as_image_batch(masks)
        if dtype != tf.float16:
            return restore_rank(DISTANCE_TO_ZERO(masks, dtype=dtype))
        distances, most = DISTANCE_TO_ZERO(masks, dtype=tf.float32), float(dtype.max)
        has_a_zero = distances < 2.0 * _arguments.MAX_SIDE
        distances = tf.where(has_a_zero, tf.minimum(distances, most), math.sqrt(most))
        return restore_rank(tf.cast(distances, dtype))


@with_get_concrete_function
@takes_keras_tensors
def connected_components(images: Any, name: str | None = None) -> tf.Tensor:
    """Numbers the regions of equal pixels that are not zero.

    Pixels are connected if they share an edge; a corner is not enough. The numbers run from 1
    through the whole batch, in the order of each region's first pixel, row by row.

    Args:
        images: `[height, width]` or `[batch, height, width]` booleans, integers or floats.
        name: The name scope of the ops.

    Returns:
        int32 labels of the same shape, which are 0 where `images` is.

    Raises:
        TypeError: If the rank or the dtype is another.

    Examples:
        >>> tf_plugin.image.connected_components([[7, 0, 7], [7, 5, 0]]).numpy().tolist()
        [[1, 0, 2], [1, 3, 0]]
    """
    with tf.name_scope(name or "connected_components"):
        pixels = tf.convert_to_tensor(images, name="images")
        rank = pixels.shape.rank
        if pixels.dtype not in _arguments.IMAGE_DTYPES:
            names = ", ".join(dtype.name for dtype in _arguments.IMAGE_DTYPES)
            raise TypeError(f"`images` must be one of {names}; got {pixels.dtype.name}")
        if rank not in (None, 2, 3):
            raise TypeError(
                f"`images` must be [height, width] or [batch, height, width]; got {pixels.shape}"
            )
        if pixels.dtype in _LABELLED_AS_FLOAT32:
            pixels = tf.cast(pixels, tf.float32)
        if rank == 3:
            return LABEL_COMPONENTS(pixels)
        if rank == 2:
            return LABEL_COMPONENTS(pixels[None])[0]
        shape = tf.pad(
            tf.shape(pixels), [[tf.cast(tf.rank(pixels) == 2, tf.int32), 0]], "CONSTANT", 1
        )
        labels = LABEL_COMPONENTS(tf.ensure_shape(tf.reshape(pixels, shape), [None] * 3))
        return tf.reshape(labels, tf.shape(pixels))
