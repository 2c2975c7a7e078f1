"""The declarations of the ops that measure masks, with their portable forms."""

import functools
import math

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._native import exports


def _least_along(squares: tf.Tensor, axis: int) -> tf.Tensor:
    """For each pixel p, the least of `squares[q] + (p - q)^2` over the pixels q of its line."""
    size = tf.shape(squares)[axis]
    places = tf.range(tf.cast(size, squares.dtype))
    places = tf.reshape(places, [size] + [1] * (3 - axis))

    def offer(source: tf.Tensor, least: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        gaps = places - tf.cast(source, squares.dtype)
        offers = tf.gather(squares, source[None], axis=axis) + tf.square(gaps)
        return source + 1, tf.ensure_shape(tf.minimum(least, offers), squares.shape)

    return tf.while_loop(lambda source, _: source < size, offer, (tf.constant(0), squares))[1]


def _distance_to_zero(pixels: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    is_zero = tf.equal(tf.cast(pixels, dtype), 0)
    squares = tf.where(is_zero, tf.zeros([], dtype), tf.constant(math.inf, dtype))
    squares = _least_along(_least_along(exports.unquantized(squares), 1), 2)
    return tf.minimum(tf.sqrt(squares), tf.constant(math.sqrt(dtype.max), dtype))


def _label_components(pixels: tf.Tensor) -> tf.Tensor:
    """Each pixel points at an earlier one of its region, until all point at the first."""
    shape, size, index = tf.shape(pixels), tf.size(pixels), _native.index_dtype()
    values = pixels if pixels.dtype.is_floating else tf.cast(pixels, tf.int64)
    is_set = tf.reshape(tf.not_equal(values, 0), [-1])
    own = tf.range(tf.cast(size, index))
    grid = tf.reshape(own, shape)
    # Each pixel's four neighbours. It stands in itself for those that are missing or differ.
    beside = [
        tf.concat([grid[:, :1], grid[:, :-1]], 1),
        tf.concat([grid[:, 1:], grid[:, -1:]], 1),
        tf.concat([grid[:, :, :1], grid[:, :, :-1]], 2),
        tf.concat([grid[:, :, 1:], grid[:, :, -1:]], 2),
    ]
    values = tf.reshape(values, [-1])
    neighbours = [
        tf.where(tf.equal(tf.gather(values, other), values) & is_set, other, own)
        for other in (tf.reshape(each, [-1]) for each in beside)
    ]

    def improve(_: tf.Tensor, firsts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        least = functools.reduce(tf.minimum, [tf.gather(firsts, x) for x in neighbours], firsts)
        # Telling the pixel that is pointed at, and then following it, makes long paths quick.
        better = tf.tensor_scatter_nd_min(least, firsts[:, None], least)
        better = tf.ensure_shape(tf.gather(better, better), own.shape)
        return tf.reduce_any(better < firsts), better

    _, firsts = tf.while_loop(lambda changed, _: changed, improve, (tf.constant(True), own))
    numbers = tf.cumsum(tf.cast(is_set & tf.equal(firsts, own), index))
    labels = tf.gather(numbers, firsts) * tf.cast(is_set, index)
    return tf.cast(tf.reshape(labels, shape), tf.int32)


DISTANCE_TO_ZERO = _native.NativeOp("DistanceToZero", portable=_distance_to_zero)
LABEL_COMPONENTS = _native.NativeOp("LabelComponents", portable=_label_components)
