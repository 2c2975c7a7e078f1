"""What the layers over images share."""

from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks, _keras

_DATA_FORMATS = "channels_last", "channels_first"


class ImageLayer(_keras.CheckedLayer):
    """Takes images in either of Keras's data formats. The warps need the channels last."""

    def __init__(self, data_format: str | None, **layer_arguments: Any) -> None:
        # Under mixed precision, casting would round coordinates by a fraction of a pixel.
        super().__init__(**{**layer_arguments, "autocast": False})
        if data_format is None:
            data_format = keras.config.image_data_format()
        self.data_format = _checks.choice("data_format", data_format, _DATA_FORMATS)

    @property
    def _channels_first(self) -> bool:
        return self.data_format == "channels_first"

    def _to_channels_last(self, batch: tf.Tensor) -> tf.Tensor:
        return tf.transpose(batch, [0, 2, 3, 1]) if self._channels_first else batch

    def _from_channels_last(self, batch: tf.Tensor) -> tf.Tensor:
        return tf.transpose(batch, [0, 3, 1, 2]) if self._channels_first else batch

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "data_format": self.data_format}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        # A layer that was saved without a format had its channels last, whatever Keras is set to.
        layer = super().from_config(config)
        if "data_format" not in config:
            layer.data_format = "channels_last"
        return layer
