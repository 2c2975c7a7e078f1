"""What the losses share."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

serializable = keras.saving.register_keras_serializable(package="Addons")


def widened(y_pred: Any) -> tuple[tf.Tensor, tf.DType]:
    """The predictions in floats of at least 32 bits, and the dtype to give the loss."""
    y_pred = tf.convert_to_tensor(y_pred)
    wide = tf.float64 if y_pred.dtype == tf.float64 else tf.float32
    return tf.cast(y_pred, wide), y_pred.dtype if y_pred.dtype.is_floating else wide


def like(values: Any, y_pred: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(values, dtype_hint=y_pred.dtype), y_pred.dtype)


class FunctionLoss(keras.losses.Loss):
    """Calls a function with settings, which its config holds."""

    def __init__(
        self, fn: Callable[..., Any], reduction: Any, name: Any, dtype: Any, **settings: Any
    ) -> None:
        reduction = "sum_over_batch_size" if reduction == "auto" else reduction
        super().__init__(name=name, reduction=reduction, dtype=dtype)
        self.fn, self._settings = fn, settings

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        # Keras would take a list for many outputs.
        y_true, y_pred = (
            tf.convert_to_tensor(x, dtype_hint=self.dtype) if isinstance(x, list | tuple) else x
            for x in (y_true, y_pred)
        )
        return super().__call__(y_true, y_pred, sample_weight)

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        return self.fn(y_true, y_pred, **self._settings)

    def get_config(self) -> dict[str, Any]:
        settings = {
            name: keras.ops.convert_to_numpy(x).tolist() if hasattr(x, "shape") else x
            for name, x in self._settings.items()
        }
        return super().get_config() | keras.saving.serialize_keras_object(settings)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**{key: keras.saving.deserialize_keras_object(x) for key, x in config.items()})
