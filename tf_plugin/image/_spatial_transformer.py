"""The spatial-transformer layer."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin.image import _arguments
from tf_plugin.image._functions import matrices
from tf_plugin.image._functions.warps import transform
from tf_plugin.image._image_layer import ImageLayer, as_output_size, plain_numbers


@keras.saving.register_keras_serializable(package="tf_plugin")
class SpatialTransformer(ImageLayer):
    """Warps images by transforms that a network predicts (Jaderberg et al. 2015).

    Call the layer on `[images, theta]`. The images are `[batch, height, width, channels]`, unless
    `data_format` puts the channels first. `theta` is `[batch, 6]` or `[batch, 2, 3]` for an affine
    map, or `[batch, 8]` for a projective one. It maps output (x, y) to input (x, y), in
    coordinates that run from -1 at an image's left and top edges to 1 at its right and bottom
    edges. The identity, `[1, 0, 0, 0, 1, 0]`, therefore only resizes.

    The result is the warped images in the layer's compute dtype. Gradients reach both inputs.

    Args:
        output_size: The `(height, width)` of the result. The default is that of the input.
        interpolation: "nearest", "bilinear" or "bicubic". With "nearest", the gradient with
            respect to `theta` is zero.
        fill_mode: What lies beyond the edge: "constant", "nearest", "reflect", "mirror" or "wrap".
            `transform` describes each mode.
        fill_value: The constant beyond the edge: a number, or one for each channel.
        data_format: "channels_last" or "channels_first". The default is
            `keras.config.image_data_format()`.
        **layer_arguments: Arguments of `keras.layers.Layer`, such as `name`.

    Raises:
        ValueError: If `output_size` is not two positive integers, or an option is unknown.

    Examples:
        A scale of 0.5 crops the middle half of each axis.

        >>> images = np.arange(16, dtype="float32").reshape(1, 4, 4, 1)
        >>> theta = np.float32([[0.5, 0, 0, 0, 0.5, 0]])
        >>> crop = tf_plugin.image.SpatialTransformer(output_size=(2, 2))([images, theta])
        >>> crop[0, :, :, 0].numpy().tolist()
        [[5.0, 6.0], [9.0, 10.0]]
    """

    def __init__(
        self,
        output_size: Sequence[int] | None = None,
        *,
        interpolation: str = "bilinear",
        fill_mode: str = "constant",
        fill_value: Any = 0.0,
        data_format: str | None = None,
        **layer_arguments: Any,
    ) -> None:
        super().__init__(data_format, **layer_arguments)
        sampling = _arguments.as_sampling(interpolation, fill_mode)
        self.output_size = as_output_size(output_size)
        self.interpolation, self.fill_mode = sampling.interpolation, sampling.fill_mode
        self.fill_value = plain_numbers("fill_value", fill_value)

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        self.compute_output_shape([value.shape for value in tf.nest.flatten(inputs)])
        images, theta = inputs
        images = tf.transpose(images, [0, 2, 3, 1]) if self._channels_first else images
        theta = tf.reshape(tf.cast(theta, tf.float32), [-1, int(np.prod(theta.shape[1:]))])
        theta = tf.pad(theta, [[0, 0], [0, 8 - theta.shape[1]]])
        _arguments.check_one_for_each_image(theta, "theta", images)
        input_size = _arguments.dimensions(images)[1:3]
        height, width = tf.unstack(tf.cast(input_size, tf.float32)[:, None], 2)
        to_pixels = matrices.affine(width / 2, 0, (width - 1) / 2, 0, height / 2, (height - 1) / 2)
        height, width = tf.unstack(tf.cast(self.output_size or input_size, tf.float32)[:, None], 2)
        from_pixels = matrices.affine(2 / width, 0, 1 / width - 1, 0, 2 / height, 1 / height - 1)
        transforms = matrices.compose_transforms([to_pixels, theta, from_pixels])
        images = tf.cast(images, self.compute_dtype)
        warped = transform(
            images,
            transforms,
            self.interpolation,
            self.fill_mode,
            self.output_size,
            fill_value=list(np.ravel(self.fill_value)),
        )
        return tf.transpose(warped, [0, 3, 1, 2]) if self._channels_first else warped

    def compute_output_shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        if len(input_shape) != 2:
            raise ValueError(
                f"SpatialTransformer takes `[images, theta]`; got shapes {input_shape}"
            )
        images, theta = map(tuple, input_shape)
        if len(images) != 4:
            axes = "channels, height, width" if self._channels_first else "height, width, channels"
            raise ValueError(f"`images` must have shape [batch, {axes}]; got {images}")
        if theta[1:] not in ((6,), (2, 3), (8,)):
            raise ValueError(
                f"`theta` must have shape [batch, 6], [batch, 2, 3] or [batch, 8]; got {theta}"
            )
        if self._channels_first:
            return (*images[:2], *(self.output_size or images[2:]))
        return (images[0], *(self.output_size or images[1:3]), images[3])

    def get_config(self) -> dict[str, Any]:
        names = "output_size", "interpolation", "fill_mode", "fill_value"
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
