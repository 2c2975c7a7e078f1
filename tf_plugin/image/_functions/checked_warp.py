"""The general way from a public warp down to the op."""

from typing import Any

import tensorflow as tf

from tf_plugin.image import _arguments
from tf_plugin.image._fill import as_fill
from tf_plugin.image._ops.declarations import WARP
from tf_plugin.image._ops.translation import Shift


class Warp:
    """The arguments that all warps share, checked once. `batch` holds the images with rank 4."""

    def __init__(self, images: Any, output_shape: Any, fill_value: Any, *sampling: Any) -> None:
        self.batch, self._restore_rank = _arguments.as_image_batch(images)
        self._sampling = _arguments.as_sampling(*sampling)
        self._fill = as_fill(fill_value, self.batch)
        self.size = _arguments.as_output_shape(output_shape, self.batch)

    def run(self, transforms: tf.Tensor, name: str, shift: Shift | None = None) -> tf.Tensor:
        """`name` is the transforms' argument. `shift` may say that all are that translation."""
        _arguments.check_one_for_each_image(transforms, name, self.batch)
        images, fill, sampling = self.batch, self._fill, self._sampling
        if is_bool := images.dtype == tf.bool:
            images, fill = tf.cast(images, tf.uint8), tf.cast(fill, tf.uint8)
            sampling = sampling._replace(round_integers=True)
        warped = WARP(images, transforms, self.size, fill, shift=shift, **sampling._asdict())
        return self._restore_rank(tf.cast(warped, tf.bool) if is_bool else warped)
