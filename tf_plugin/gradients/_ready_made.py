"""Ops whose gradient differs from the true one on purpose."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._tf import keras_support
from tf_plugin._tf.graphs.own_rules import sum_to_shape, trusted
from tf_plugin.gradients._custom_op import custom_op
from tf_plugin.gradients._rule_calls import refuse_forward_mode

# Each multiplies the upstream gradient by a surrogate slope at `distance = x - threshold`.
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
    """Gives 1 where `x > threshold` and 0 elsewhere, with a gradient that can train.

    The true slope of a step is 0, so the backward pass uses a surrogate slope instead. The
    threshold gets the negative of the gradient of `x`.

    Args:
        x: A floating-point tensor.
        threshold: A number or tensor that broadcasts with `x`.
        surrogate: The slope to use. `"identity"` is 1 everywhere. `"clipped"` is 1 where `x` is
            within 1 of the threshold, and 0 beyond. `"sigmoid"` is the slope of
            `sigmoid(x - threshold)`.

    Returns:
        Zeros and ones in the dtype of `x`.

    Raises:
        TypeError: If `x` is not floating-point.
        ValueError: If `surrogate` is unknown.

    Examples:
        >>> x = tf.Variable([-0.5, 0.5, 3.0])
        >>> with tf.GradientTape() as tape:
        ...     y = tf_plugin.gradients.binary_threshold(x, surrogate="clipped")
        >>> y.numpy().tolist(), tape.gradient(y, x).numpy().tolist()
        ([0.0, 1.0, 1.0], [1.0, 1.0, 0.0])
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
    """Gives `above` where `x > threshold` and `below` elsewhere, with a gradient that can train.

    The four inputs broadcast together. Each gets the gradient that it would get from
    `below + (above - below) * binary_threshold(x, threshold, surrogate)`.

    Args:
        x: A floating-point tensor.
        threshold: The number or tensor to compare `x` with.
        above: The result where `x > threshold`.
        below: The result elsewhere.
        surrogate: `"identity"`, `"clipped"` or `"sigmoid"`, as for `binary_threshold`.

    Returns:
        A tensor with the broadcast shape and the dtype of `x`.

    Raises:
        TypeError: If `x` is not floating-point.
        ValueError: If `surrogate` is unknown.

    Examples:
        >>> x = tf.Variable([-0.5, 0.5])
        >>> with tf.GradientTape() as tape:
        ...     y = tf_plugin.gradients.compare_and_set(x, above=1.0, below=-1.0)
        >>> y.numpy().tolist(), tape.gradient(y, x).numpy().tolist()
        ([-1.0, 1.0], [2.0, 2.0])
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
    """Rounds `x`, and passes the gradient back unchanged.

    Args:
        x: A floating-point tensor.

    Returns:
        Exactly `tf.round(x)`.

    Examples:
        >>> x = tf.Variable([0.2, 1.7])
        >>> with tf.GradientTape() as tape:
        ...     y = tf_plugin.gradients.straight_through_round(x)
        >>> y.numpy().tolist(), tape.gradient(y, x).numpy().tolist()
        ([0.0, 2.0], [1.0, 1.0])
    """
    return tf.round(x)


@custom_op("tf_plugin>straight_through_sign", surrogate=True)
def straight_through_sign(x: Any) -> tf.Tensor:
    """Takes the sign of `x`, and passes the gradient back unchanged.

    Args:
        x: A floating-point tensor.

    Returns:
        Exactly `tf.sign(x)`.

    Examples:
        >>> x = tf.Variable([-0.2, 1.7])
        >>> with tf.GradientTape() as tape:
        ...     y = tf_plugin.gradients.straight_through_sign(x)
        >>> y.numpy().tolist(), tape.gradient(y, x).numpy().tolist()
        ([-1.0, 1.0], [1.0, 1.0])
    """
    return tf.sign(x)


@straight_through_round.gradient
@straight_through_sign.gradient
@trusted
def _(op: Any, upstream: tf.Tensor) -> tf.Tensor:
    return upstream


@custom_op("tf_plugin>scale_gradient", surrogate=True)
def scale_gradient(x: Any, factor: Any) -> tf.Tensor:
    """Returns `x` unchanged, and multiplies its gradient by `factor`.

    Args:
        x: A floating-point tensor.
        factor: A number or tensor that broadcasts to the shape of `x`. It gets no gradient.

    Returns:
        A tensor equal to `x`.

    Examples:
        >>> x = tf.Variable(3.0)
        >>> with tf.GradientTape() as tape:
        ...     y = tf_plugin.gradients.scale_gradient(x, 0.5)
        >>> float(y), float(tape.gradient(y, x))
        (3.0, 0.5)
    """
    return x


@scale_gradient.gradient
def _(op: Any, upstream: tf.Tensor) -> list[Any]:
    return [upstream * tf.cast(op.inputs[1], upstream.dtype), None]


@custom_op("tf_plugin>reverse_gradient", surrogate=True)
def reverse_gradient(x: Any, factor: Any = 1.0) -> tf.Tensor:
    """Returns `x` unchanged, and multiplies its gradient by `-factor`.

    This is the gradient reversal of domain-adversarial training.

    Args:
        x: A floating-point tensor.
        factor: A number or tensor that broadcasts to the shape of `x`. It gets no gradient.

    Returns:
        A tensor equal to `x`.

    Examples:
        >>> x = tf.Variable(3.0)
        >>> with tf.GradientTape() as tape:
        ...     y = tf_plugin.gradients.reverse_gradient(x)
        >>> float(y), float(tape.gradient(y, x))
        (3.0, -1.0)
    """
    return x


@reverse_gradient.gradient
def _(op: Any, upstream: tf.Tensor) -> list[Any]:
    return [upstream * -tf.cast(op.inputs[1], upstream.dtype), None]


@custom_op("tf_plugin>clip_gradient", surrogate=True)
def clip_gradient(x: Any, *, value: float | None = None, norm: float | None = None) -> tf.Tensor:
    """Returns `x` unchanged, and clips its gradient by value or by norm.

    Args:
        x: A floating-point tensor.
        value: Clips each element of the gradient to `[-value, value]`.
        norm: Scales the whole gradient down so that its L2 norm is at most `norm`.

    Returns:
        A tensor equal to `x`.

    Raises:
        ValueError: Unless exactly one of `value` and `norm` is given, and it is positive.

    Examples:
        >>> x = tf.Variable([1.0, 1.0])
        >>> with tf.GradientTape() as tape:
        ...     y = tf_plugin.gradients.clip_gradient(x, value=2.0) * [0.5, 100.0]
        >>> tape.gradient(y, x).numpy().tolist()
        [0.5, 2.0]
    """
    if (value is None) == (norm is None):
        raise ValueError(f"Give either `value` or `norm`; got {value!r} and {norm!r}")
    _checks.optional_positive("value", value)
    _checks.optional_positive("norm", norm)
    return x


@clip_gradient.gradient
@trusted
def _(op: Any, upstream: tf.Tensor) -> tf.Tensor:
    refuse_forward_mode("clip_gradient")
    if (value := op.get_attr("value")) is not None:
        return tf.clip_by_value(upstream, -value, value)
    return tf.clip_by_norm(upstream, op.get_attr("norm"))


@keras.saving.register_keras_serializable(package="tf_plugin")
class BinaryThreshold(keras_support.CheckedLayer):
    """A layer that applies `binary_threshold` with a trainable threshold for each feature.

    Call it with a floating-point tensor of shape `[batch, ..., features]`. It returns zeros and
    ones of the same shape.

    Args:
        threshold: The initial value of every threshold.
        surrogate: `"identity"`, `"clipped"` or `"sigmoid"`, as for `binary_threshold`.
        **layer_arguments: Arguments of `keras.Layer`. `trainable=False` fixes the thresholds.

    Attributes:
        thresholds: The weight, of shape `[features]`.

    Examples:
        >>> layer = tf_plugin.gradients.BinaryThreshold(0.5)
        >>> layer(tf.constant([[0.2, 0.9]])).numpy().tolist()
        [[0.0, 1.0]]
        >>> layer.thresholds.numpy().tolist()
        [0.5, 0.5]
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
