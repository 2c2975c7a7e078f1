"""What the layers over images share."""

from typing import Any

import keras
import numpy as np

from tf_plugin import _checks
from tf_plugin._tf import keras_support
from tf_plugin.image._arguments import MAX_SIDE

_DATA_FORMATS = "channels_last", "channels_first"


class ImageLayer(keras_support.CheckedLayer):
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

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "data_format": self.data_format}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        # A layer that was saved without a format had its channels last, whatever Keras is set to.
        layer = super().from_config(config)
        if "data_format" not in config:
            layer.data_format = "channels_last"
        return layer


def plain_numbers(name: str, value: Any) -> Any:
    """A number or a tuple of them, which a layer's config can hold."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" or array.ndim > 1:
        raise TypeError(f"`{name}` must be a number, or one for each channel; got {value!r}")
    return tuple(array.tolist()) if array.ndim else array.item()


def as_output_size(output_size: Any) -> tuple[int, int] | None:
    """A layer's (height, width), which its config can hold."""
    if output_size is None:
        return None
    size = np.asarray(output_size)
    if size.shape != (2,) or size.dtype.kind not in "iu" or size.min() < 1:
        raise ValueError(f"`output_size` must be two positive integers; got {output_size!r}")
    if size.max() > MAX_SIDE:
        raise ValueError(f"`output_size` must be at most {MAX_SIDE}; got {output_size!r}")
    return tuple(size.tolist())
