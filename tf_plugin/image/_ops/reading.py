"""How the portable form reads pixels, or the fill in their place."""

from collections.abc import Callable

import tensorflow as tf

from tf_plugin._native import exports
from tf_plugin.image._arguments import dimensions
from tf_plugin.image._ops import one_axis


def reader(flat: tf.Tensor, fill: tf.Tensor) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """For `[batch, pixels, channels]`. The result takes indices, and which of them are inside."""
    if not exports.possible():

        def read(index: tf.Tensor, inside: tf.Tensor) -> tf.Tensor:
            pixels = tf.gather(flat, one_axis.or_else(inside, index, 0), axis=1, batch_dims=1)
            return tf.where(inside[..., None], pixels, fill)

        return read

    # The fill becomes a first pixel, since tf2onnx's selection would mix it with the others.
    batch, _, channels = dimensions(flat)
    rows = tf.squeeze(fill, 1) if fill.shape.rank == 4 else fill
    extended = tf.concat([tf.broadcast_to(rows, [batch, 1, channels]), flat], 1)
    stored = tf.int64 if extended.shape[1] is None or extended.shape[1] >= 2**31 else tf.int32

    def read_extended(index: tf.Tensor, inside: tf.Tensor) -> tf.Tensor:
        index = one_axis.or_else(inside, index + 1, 0)
        if index.shape[0] == 1:  # It serves every image, and a converter may store it.
            return tf.gather(extended, tf.cast(tf.squeeze(index, 0), stored), axis=1)
        return tf.gather(extended, index, axis=1, batch_dims=1)

    return read_extended
