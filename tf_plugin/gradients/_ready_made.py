"""Ops whose gradient differs from the true one on purpose."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks, _keras
from tf_plugin.gradients._custom_op import custom_op
from tf_plugin.gradients._rules import sum_to_shape, trusted

# The upstream gradient times the slope that stands in for the step's, given `x - threshold`.
_SURROGATES: dict[str, Callable[[tf.Tensor, tf.Tensor], tf.Tensor]] = {
    "identity": lambda upstream, distance: upstream,
    "clipped": lambda upstream, distance: tf.where(tf.abs(distance) <= 1, upstream, 0),
    "sigmoid": lambda upstream, distance: upstream * tf.sigmoid(distance) * tf.sigmoid(-distance),
}


def _above(x: tf.Tensor, threshold: tf.Tensor, surrogate: str) -> tf.Tensor:
    _checks.choice("surrogate", surrogate, _SURROGATES)
    if not x.dtype.is_floating:
        raise TypeError(f"`x` must be floating-point; got {x.dtype.name}")
    return x > tf.cast(threshold, x.dtype)


def _step_gradients(op: Any, upstream: tf.Tensor) -> list[tf.Tensor]:
    x, threshold = op.inputs[0], tf.cast(op.inputs[1], op.inputs[0].dtype)
    slope = _SURROGATES[op.get_attr("surrogate")](upstream, x - threshold)
    return [sum_to_shape(slope, x), -sum_to_shape(slope, threshold)]


@custom_op("tf_plugin>binary_threshold", surrogate=True)
def binary_threshold(x: Any, threshold: Any = 0.0, surrogate: str = "identity") -> tf.Tensor:
    """1 where `x > threshold`, else 0.

    The gradient is as if the step had slope 1 ("identity"), slope 1 within 1 of the threshold and
    0 beyond ("clipped"), or a sigmoid's slope ("sigmoid"). The threshold gets the negative.
    """
    return tf.cast(_above(x, threshold, surrogate), x.dtype)


@binary_threshold.gradient
@trusted
def _(op: Any, upstream: tf.Tensor) -> list[tf.Tensor]:
    return _step_gradients(op, upstream)


@custom_op("tf_plugin>compare_and_set", surrogate=True)
def compare_and_set(
    x: Any, threshold: Any = 0.0, above: Any = 1.0, below: Any = 0.0, surrogate: str = "identity"
) -> tf.Tensor:
    """`above` where `x > threshold`, else `below`. All four broadcast, and all get gradients.

    They are those of `below + (above - below) * binary_threshold(x, threshold, surrogate)`.
    """
    return tf.where(_above(x, threshold, surrogate), *(tf.cast(v, x.dtype) for v in (above, below)))


@compare_and_set.gradient
@trusted
def _(op: Any, upstream: tf.Tensor) -> list[tf.Tensor]:
    x, threshold, above, below = (tf.cast(value, upstream.dtype) for value in op.inputs)
    return [
        *_step_gradients(op, upstream * (above - below)),
        sum_to_shape(tf.where(x > threshold, upstream, 0), above),
        sum_to_shape(tf.where(x > threshold, tf.zeros_like(upstream), upstream), below),
    ]


@custom_op("tf_plugin>straight_through_round", surrogate=True)
def straight_through_round(x: Any) -> tf.Tensor:
    """Exactly `tf.round(x)`, with the gradient of `x` itself."""
    return tf.round(x)


@custom_op("tf_plugin>straight_through_sign", surrogate=True)
def straight_through_sign(x: Any) -> tf.Tensor:
    """Exactly `tf.sign(x)`, with the gradient of `x` itself."""
    return tf.sign(x)


@straight_through_round.gradient
@straight_through_sign.gradient
@trusted
def _(op: Any, upstream: tf.Tensor) -> tf.Tensor:
    return upstream


@custom_op("tf_plugin>scale_gradient", surrogate=True)
def scale_gradient(x: Any, factor: Any) -> tf.Tensor:
    """`x`, with its gradient times `factor`, which broadcasts to it and gets no gradient."""
    return x


@scale_gradient.gradient
def _(op: Any, upstream: tf.Tensor) -> list[Any]:
    return [upstream * tf.cast(op.inputs[1], upstream.dtype), None]


@custom_op("tf_plugin>reverse_gradient", surrogate=True)
def reverse_gradient(x: Any, factor: Any = 1.0) -> tf.Tensor:
    """`x`, with its gradient times `-factor`, as for domain-adversarial training."""
    return x


@reverse_gradient.gradient
def _(op: Any, upstream: tf.Tensor) -> list[Any]:
    return [upstream * -tf.cast(op.inputs[1], upstream.dtype), None]


@custom_op("tf_plugin>clip_gradient", surrogate=True)
def clip_gradient(x: Any, *, value: float | None = None, norm: float | None = None) -> tf.Tensor:
    """`x`, with each element of its gradient within ±`value`, or its L2 norm at most `norm`."""
    if (value is None) == (norm is None):
        raise ValueError(f"Give either `value` or `norm`; got {value!r} and {norm!r}")
    _checks.optional_positive("value", value)
    _checks.optional_positive("norm", norm)
    return x


@clip_gradient.gradient
@trusted
def _(op: Any, upstream: tf.Tensor) -> tf.Tensor:
    if (value := op.get_attr("value")) is not None:
        return tf.clip_by_value(upstream, -value, value)
    return tf.clip_by_norm(upstream, op.get_attr("norm"))


@keras.saving.register_keras_serializable(package="tf_plugin")
class BinaryThreshold(_keras.CheckedLayer):
    """`binary_threshold` as a layer, with a trainable threshold for each place on the last axis.

    They start at `threshold`. With `trainable=False` they stay there.
    """

    def __init__(
        self, threshold: float = 0.0, surrogate: str = "identity", **layer_arguments: Any
    ) -> None:
        _checks.choice("surrogate", surrogate, _SURROGATES)
        super().__init__(**layer_arguments)
        self.threshold, self.surrogate = _checks.finite("threshold", threshold), surrogate
        self.supports_masking = True

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        start = keras.initializers.Constant(self.threshold)
        self.thresholds = self.add_weight(tuple(input_shape[1:][-1:]), start, name="thresholds")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return binary_threshold(inputs, self.thresholds, self.surrogate)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "threshold": self.threshold, "surrogate": self.surrogate}
