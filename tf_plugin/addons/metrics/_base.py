"""What the metrics share."""

from typing import Any

import keras
import tensorflow as tf

from tf_plugin.addons._shapes import floats, same_rank

serializable = keras.saving.register_keras_serializable(package="Addons")


class Metric(keras.metrics.Metric):
    """The attributes that `_settings` names are saved in its config."""

    _settings: tuple[str, ...]
    _direction = "up"  # Callbacks such as EarlyStopping read it.

    def reset_states(self) -> None:
        """The same as `reset_state`."""
        self.reset_state()

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {name: getattr(self, name) for name in self._settings}

    def _add_total(self, name: str, shape: Any, dtype: Any = None) -> keras.Variable:
        return self.add_variable(tuple(shape), "zeros", dtype or self.dtype, name=name)


def of_one_shape(y_true: Any, y_pred: Any, dtype: Any) -> tuple[tf.Tensor, tf.Tensor]:
    y_true, y_pred = same_rank(floats(y_true, dtype), floats(y_pred, dtype))
    if not y_true.shape.is_compatible_with(y_pred.shape):
        raise ValueError(
            "Targets and predictions must have one shape, so classes must be one-hot; got "
            f"{y_true.shape} and {y_pred.shape}"
        )
    shape = y_true.shape.merge_with(y_pred.shape)
    return tf.ensure_shape(y_true, shape), tf.ensure_shape(y_pred, shape)


def weights_for(values: tf.Tensor, y_pred: Any, sample_weight: Any, dtype: Any) -> tf.Tensor:
    """A weight for each value, from the mask of `y_pred` and the weights of the leading axes."""
    weights = tf.ones_like(values, dtype)
    for given in (getattr(y_pred, "_keras_mask", None), sample_weight):
        if given is not None:
            factor = floats(given, dtype)
            while factor.shape.rank > values.shape.rank:
                factor = tf.squeeze(factor, -1)
            factor = factor[(..., *[None] * (values.shape.rank - factor.shape.rank))]
            weights *= tf.broadcast_to(factor, tf.shape(values))
    return weights
