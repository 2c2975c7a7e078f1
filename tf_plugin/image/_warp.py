"""The one way from a public warp down to the op."""

from typing import Any

import tensorflow as tf

from tf_plugin.image import _arguments, _ops
from tf_plugin.image._fill import as_fill
from tf_plugin.image._shift import Shift


class Warp:
    """The arguments that all warps share, checked once. `batch` holds the images with rank 4."""

    def __init__(
        self,
        images: Any,
        interpolation: Any,
        fill_mode: Any,
        fill_value: Any,
        round_integers: Any,
        antialias: Any = False,
    ) -> None:
        self.batch, self._restore_rank = _arguments.as_image_batch(images)
        self._sampling = _arguments.as_sampling(interpolation, fill_mode, round_integers, antialias)
        self._fill = as_fill(fill_value, self.batch)

    def one_for_each_image(self, rows: tf.Tensor, name: str) -> tf.Tensor:
        _arguments.check_one_for_each_image(rows, name, self.batch)
        return rows

    def size(self, output_shape: Any = None) -> tf.Tensor:
        return _arguments.as_output_shape(output_shape, self.batch)

    def run(self, transforms: tf.Tensor, size: tf.Tensor, shift: Shift | None = None) -> tf.Tensor:
        """`shift` may say that the transforms are all that one translation."""
        images, fill, sampling = self.batch, self._fill, self._sampling
        if is_bool := images.dtype == tf.bool:
            images, fill = tf.cast(images, tf.uint8), tf.cast(fill, tf.uint8)
            sampling = sampling._replace(round_integers=True)
        warped = _ops.WARP(images, transforms, size, fill, shift=shift, **sampling._asdict())
        return self._restore_rank(tf.cast(warped, tf.bool) if is_bool else warped)
