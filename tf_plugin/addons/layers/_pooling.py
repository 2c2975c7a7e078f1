"""Pooling to a given size, over equal windows."""

from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._tf import graphs
from tf_plugin._tf.keras_support import CheckedLayer


class _AdaptivePooling(CheckedLayer):
    _rank: int
    _takes_maximum: bool

    def __init__(self, output_size: Any, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        sizes = (
            list(output_size) if hasattr(output_size, "__iter__") else [output_size] * self._rank
        )
        if len(sizes) != self._rank:
            raise ValueError(f"`output_size` must be one integer or {self._rank}; got {sizes}")
        self.output_size = tuple(_checks.integer("output_size", size, least=1) for size in sizes)
        data_format = str(data_format or keras.config.image_data_format()).lower()
        formats = "channels_last", "channels_first"
        self.data_format = _checks.choice("data_format", data_format, formats)
        self.input_spec = keras.InputSpec(ndim=self._rank + 2)

    def _sizes_by_axis(self) -> dict[int, int]:
        return dict(enumerate(self.output_size, 1 if self.data_format == "channels_last" else 2))

    def _complaint(self) -> str:
        return f"The input's size must be a multiple of `output_size`, {tuple(self.output_size)}"

    def compute_output_shape(self, input_shape: Any) -> tuple[int | None, ...]:
        sizes = self._sizes_by_axis()
        if any((input_shape[axis] or 0) % size for axis, size in sizes.items()):
            raise ValueError(f"{self._complaint()}; got the shape {tuple(input_shape)}")
        return tuple(sizes.get(axis, length) for axis, length in enumerate(input_shape))

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if not tf.executing_eagerly():
            self.compute_output_shape(inputs.shape)
        sizes, lengths = self._sizes_by_axis(), keras.ops.shape(inputs)
        fits = [(lengths[axis] % size == 0) & (lengths[axis] > 0) for axis, size in sizes.items()]
        if not all(fit is True for fit in fits):
            checks = graphs.require(tf.stack(fits), self._complaint(), tf.shape(inputs))
            inputs = graphs.after(checks, inputs)
        split: list[Any] = []
        windows = []
        for axis, length in enumerate(lengths):
            split += [sizes[axis], length // sizes[axis]] if axis in sizes else [length]
            windows += [len(split) - 1] if axis in sizes else []
        reduce = tf.reduce_max if self._takes_maximum else tf.reduce_mean
        wide = tf.float32 if inputs.dtype.size < 4 or inputs.dtype == tf.float32 else tf.float64
        pooled = tf.reshape(tf.cast(inputs, wide), split)
        for axis in reversed(windows):  # TensorFlow has no gradient for three at once.
            pooled = reduce(pooled, axis)
        return tf.cast(pooled, inputs.dtype)

    def get_config(self) -> dict[str, Any]:
        own = {"output_size": tuple(self.output_size), "data_format": self.data_format}
        return super().get_config() | own


@keras.saving.register_keras_serializable(package="Addons")
class AdaptiveAveragePooling1D(_AdaptivePooling):
    """Shrinks sequences to a given size, by taking the mean of each window.

    Args:
        output_size: The length of the result. It must divide the input's.
        data_format: `"channels_last"` or `"channels_first"`; by default Keras's setting.
        **kwargs: Arguments of `keras.Layer`.

    Examples:
        >>> layer = tf_plugin.addons.layers.AdaptiveAveragePooling1D(2)
        >>> print(layer(tf.ones([1, 6, 3])).shape)
        (1, 2, 3)
    """

    _rank, _takes_maximum = 1, False


@keras.saving.register_keras_serializable(package="Addons")
class AdaptiveAveragePooling2D(_AdaptivePooling):
    """Shrinks images to a given size, by taking the mean of each window.

    Args:
        output_size: A height and a width, or one number. Each must divide the input's.
        data_format: `"channels_last"` or `"channels_first"`; by default Keras's setting.
        **kwargs: Arguments of `keras.Layer`.

    Examples:
        >>> layer = tf_plugin.addons.layers.AdaptiveAveragePooling2D(2)
        >>> print(layer(tf.ones([1, 6, 6, 3])).shape)
        (1, 2, 2, 3)
    """

    _rank, _takes_maximum = 2, False


@keras.saving.register_keras_serializable(package="Addons")
class AdaptiveAveragePooling3D(_AdaptivePooling):
    """Shrinks volumes to a given size, by taking the mean of each window.

    Args:
        output_size: Three sizes, or one number. Each must divide the input's.
        data_format: `"channels_last"` or `"channels_first"`; by default Keras's setting.
        **kwargs: Arguments of `keras.Layer`.

    Examples:
        >>> layer = tf_plugin.addons.layers.AdaptiveAveragePooling3D(2)
        >>> print(layer(tf.ones([1, 6, 6, 6, 3])).shape)
        (1, 2, 2, 2, 3)
    """

    _rank, _takes_maximum = 3, False


@keras.saving.register_keras_serializable(package="Addons")
class AdaptiveMaxPooling1D(_AdaptivePooling):
    """Shrinks sequences to a given size, by taking the maximum of each window.

    Args:
        output_size: The length of the result. It must divide the input's.
        data_format: `"channels_last"` or `"channels_first"`; by default Keras's setting.
        **kwargs: Arguments of `keras.Layer`.

    Examples:
        >>> layer = tf_plugin.addons.layers.AdaptiveMaxPooling1D(2)
        >>> print(layer(tf.ones([1, 6, 3])).shape)
        (1, 2, 3)
    """

    _rank, _takes_maximum = 1, True


@keras.saving.register_keras_serializable(package="Addons")
class AdaptiveMaxPooling2D(_AdaptivePooling):
    """Shrinks images to a given size, by taking the maximum of each window.

    Args:
        output_size: A height and a width, or one number. Each must divide the input's.
        data_format: `"channels_last"` or `"channels_first"`; by default Keras's setting.
        **kwargs: Arguments of `keras.Layer`.

    Examples:
        >>> layer = tf_plugin.addons.layers.AdaptiveMaxPooling2D(2)
        >>> print(layer(tf.ones([1, 6, 6, 3])).shape)
        (1, 2, 2, 3)
    """

    _rank, _takes_maximum = 2, True


@keras.saving.register_keras_serializable(package="Addons")
class AdaptiveMaxPooling3D(_AdaptivePooling):
    """Shrinks volumes to a given size, by taking the maximum of each window.

    Args:
        output_size: Three sizes, or one number. Each must divide the input's.
        data_format: `"channels_last"` or `"channels_first"`; by default Keras's setting.
        **kwargs: Arguments of `keras.Layer`.

    Examples:
        >>> layer = tf_plugin.addons.layers.AdaptiveMaxPooling3D(2)
        >>> print(layer(tf.ones([1, 6, 6, 6, 3])).shape)
        (1, 2, 2, 2, 3)
    """

    _rank, _takes_maximum = 3, True
