"""Layers that have no weights, and keep their input's shape."""

from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._tf.keras_support import CheckedLayer
from tf_plugin.addons.activations import gelu


@keras.saving.register_keras_serializable(package="Addons")
class GELU(CheckedLayer):
    """The activation `gelu`, as a layer.

    Args:
        approximate: Whether to use the form with tanh.
        **kwargs: Arguments of `keras.Layer`.

    Examples:
        >>> print(tf_plugin.addons.layers.GELU()(tf.ones(1)).numpy().round(3))
        [0.841]
    """

    def __init__(self, approximate: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.approximate = _checks.flag("approximate", approximate)
        self.supports_masking = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return gelu(inputs, self.approximate)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"approximate": self.approximate}


def _pair(values: Any) -> Any:
    is_pair = isinstance(values, list | tuple) and len(values) == 2
    if not is_pair or any(x is None or isinstance(x, int) for x in values):
        raise ValueError("StochasticDepth takes a list of two tensors: [shortcut, residual]")
    return values


@keras.saving.register_keras_serializable(package="Addons")
class StochasticDepth(CheckedLayer):
    """Adds a residual to a shortcut, but in training often leaves it out (Huang et al. 2016).

    Call it on `[shortcut, residual]`. One draw decides for the whole batch. Outside training, the
    residual is multiplied by its probability.

    Args:
        survival_probability: The probability that the residual is added.
        seed: The seed of the draws.
        **kwargs: Arguments of `keras.Layer`.

    Examples:
        >>> print(tf_plugin.addons.layers.StochasticDepth(0.75)([tf.ones(1), tf.ones(1)]).numpy())
        [1.75]
    """

    def __init__(
        self, survival_probability: float = 0.5, *, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.survival_probability = _checks.fraction("survival_probability", survival_probability)
        self.seed = _checks.seed(seed)
        self.seed_generator = keras.random.SeedGenerator(self.seed)
        self.supports_masking = True

    def call(self, x: Any, training: Any = None) -> tf.Tensor:
        shortcut, residual = _pair(x)
        share = tf.constant(self.survival_probability, residual.dtype)
        if tf.is_tensor(training) or training:
            draw = keras.random.uniform((), dtype="float32", seed=self.seed_generator)
            survives = tf.cast(draw < self.survival_probability, share.dtype)
            share = tf.where(tf.cast(training, tf.bool), survives, share)
        return shortcut + share * residual

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        masks = [mask for mask in previous_mask or () if mask is not None]
        return keras.ops.logical_and(*masks) if len(masks) == 2 else next(iter(masks), None)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return _pair(input_shape)[0]

    def get_config(self) -> dict[str, Any]:
        own = {"survival_probability": self.survival_probability, "seed": self.seed}
        return super().get_config() | own
