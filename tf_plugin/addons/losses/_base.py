"""What the losses share."""

import inspect
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_plugin.addons._shapes import floats

serializable = keras.saving.register_keras_serializable(package="Addons")


def widened(y_pred: Any) -> tuple[tf.Tensor, tf.DType]:
    """The predictions in floats of at least 32 bits, and the dtype to give the loss."""
    y_pred = tf.convert_to_tensor(y_pred)
    wide = tf.float64 if y_pred.dtype == tf.float64 else tf.float32
    return tf.cast(y_pred, wide), y_pred.dtype if y_pred.dtype.is_floating else wide


def like(values: Any, y_pred: tf.Tensor) -> tf.Tensor:
    return floats(values, y_pred.dtype)


def _as_one_number(losses: tf.Tensor) -> tf.Tensor:
    """Keras logs the mean of unreduced losses and trains on their sum, but cannot add to them."""
    total = tf.reduce_sum(losses)
    count = tf.size(losses) * tf.distribute.get_strategy().num_replicas_in_sync
    mean = tf.math.divide_no_nan(total, tf.cast(count, total.dtype))
    return tf.stop_gradient(mean) + (total - tf.stop_gradient(total))


class FunctionLoss(keras.losses.Loss):
    """Calls a function with settings, which its config holds."""

    def __init__(
        self, fn: Callable[..., Any], reduction: Any, name: Any, dtype: Any, **settings: Any
    ) -> None:
        reduction = "sum_over_batch_size" if reduction == "auto" else reduction
        super().__init__(name=name, reduction=reduction, dtype=dtype)
        self.fn, self._settings, self._follows_predictions = fn, settings, dtype is None

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        # Keras would take a list for many outputs.
        y_true, y_pred = (
            tf.convert_to_tensor(x, dtype_hint=self.dtype) if isinstance(x, list | tuple) else x
            for x in (self._targets(y_true), y_pred)
        )
        # Only Keras's own call counts, since a user's loss may combine the values of this one.
        caller: Any = inspect.currentframe()
        if caller.f_back.f_globals.get("__name__") == "keras.src.trainers.compile_utils":
            losses = super().__call__(y_true, y_pred, sample_weight)
            return _as_one_number(losses) if self.reduction in ("none", None) else losses
        if not self._follows_predictions:
            return super().__call__(y_true, y_pred, sample_weight)
        wide, dtype = widened(y_pred)
        plain = keras.losses.Loss(self.name, self.reduction, wide.dtype.name)
        plain.call = self.call
        return tf.cast(plain(y_true, y_pred, sample_weight), dtype)

    def _targets(self, y_true: Any) -> Any:
        return y_true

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
