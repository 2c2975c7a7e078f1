"""The functions of `tfa.activations`. They also take Keras's symbolic tensors."""

import math
import numbers
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tf_plugin._native import exports

__all__ = [
    "gelu",
    "hardshrink",
    "lisht",
    "mish",
    "rrelu",
    "snake",
    "softshrink",
    "sparsemax",
    "tanhshrink",
]

_serializable = keras.saving.register_keras_serializable(package="Addons")


def _floats(x: Any) -> Any:
    x = x if keras.backend.is_keras_tensor(x) else ops.convert_to_tensor(x)
    return x if keras.backend.is_float_dtype(x.dtype) else ops.cast(x, keras.config.floatx())


def _bounds(lower: Any, upper: Any, x: Any) -> tuple[Any, Any]:
    if isinstance(lower, numbers.Real) and isinstance(upper, numbers.Real) and not lower <= upper:
        raise ValueError(f"`lower` must not be above `upper`; got {lower} and {upper}")
    return ops.convert_to_tensor(lower, x.dtype), ops.convert_to_tensor(upper, x.dtype)


@_serializable
def gelu(x: Any, approximate: bool = True) -> Any:
    """Weighs x by the normal distribution function at x (Hendrycks and Gimpel 2016).

    Args:
        x: A tensor.
        approximate: Whether to use the form with tanh. Keras's default is the exact one.

    Returns:
        A tensor like `x`.

    Examples:
        >>> print(tf_plugin.addons.activations.gelu([0.0, 1.0]).numpy().round(3))
        [0.    0.841]
    """
    return ops.gelu(_floats(x), approximate)


@_serializable
def hardshrink(x: Any, lower: Any = -0.5, upper: Any = 0.5) -> Any:
    """Sets the values from `lower` to `upper` to zero.

    Args:
        x: A tensor.
        lower: The start of that range.
        upper: Its end.

    Returns:
        A tensor like `x`.

    Examples:
        >>> print(tf_plugin.addons.activations.hardshrink([0.5, 2.0]).numpy())
        [0. 2.]
    """
    x = _floats(x)
    lower, upper = _bounds(lower, upper, x)
    return x * ops.cast(ops.logical_not((x >= lower) & (x <= upper)), x.dtype)


@_serializable
def softshrink(x: Any, lower: Any = -0.5, upper: Any = 0.5) -> Any:
    """Gives how far each value lies beyond the range from `lower` to `upper`, with its sign.

    Args:
        x: A tensor.
        lower: The start of that range.
        upper: Its end.

    Returns:
        A tensor like `x`.

    Examples:
        >>> print(tf_plugin.addons.activations.softshrink([0.5, 2.0]).numpy())
        [0.  1.5]
    """
    x = _floats(x)
    lower, upper = _bounds(lower, upper, x)
    # In int8, LiteRT would clip `x` itself to the range of a selection, minimum or maximum of it.
    return ops.maximum(0, x - upper) + ops.minimum(0, x - lower)


@_serializable
def tanhshrink(x: Any) -> Any:
    """Gives x - tanh(x).

    Args:
        x: A tensor.

    Returns:
        A tensor like `x`.

    Examples:
        >>> print(tf_plugin.addons.activations.tanhshrink([0.0, 1.0]).numpy().round(3))
        [0.    0.238]
    """
    return keras.activations.tanh_shrink(_floats(x))


@_serializable
def lisht(x: Any) -> Any:
    """Gives x tanh(x) (Roy et al. 2019).

    Args:
        x: A tensor.

    Returns:
        A tensor like `x`.

    Examples:
        >>> print(tf_plugin.addons.activations.lisht([-1.0, 1.0]).numpy().round(3))
        [0.762 0.762]
    """
    x = _floats(x)
    return x * ops.tanh(x)


@_serializable
def mish(x: Any) -> Any:
    """Gives x tanh(softplus(x)) (Misra 2019).

    Args:
        x: A tensor.

    Returns:
        A tensor like `x`.

    Examples:
        >>> print(tf_plugin.addons.activations.mish([0.0, 1.0]).numpy().round(3))
        [0.    0.865]
    """
    x = _floats(x)
    if tf.is_tensor(x) and x.dtype == tf.float32 and exports.possible():
        # LiteRT's softplus holds exp(x), whose range is too wide for int8. These stay below 2.
        gate = tf.sigmoid(x)
        gate *= 2 - gate
        return x * (gate / (2 - gate))
    return x * ops.tanh(ops.softplus(x))


@_serializable
def snake(x: Any, frequency: Any = 1) -> Any:
    """Gives x + sin(a x)^2 / a, for learning periodic functions (Ziyin et al. 2020).

    Args:
        x: A tensor.
        frequency: The number a. It may be a variable.

    Returns:
        A tensor like `x`.

    Examples:
        >>> print(tf_plugin.addons.activations.snake([0.0, 1.0]).numpy().round(3))
        [0.    1.708]
    """
    x = _floats(x)
    frequency = ops.convert_to_tensor(frequency, x.dtype)
    return x + ops.divide_no_nan(ops.square(ops.sin(x * frequency)), frequency)


class _TrainingProbe(keras.Layer):
    """Keras tells a layer whether the layers around it are training, but not a function."""

    def call(self, nothing: Any, training: Any = None) -> Any:
        return training


@_serializable
def rrelu(
    x: Any,
    lower: Any = 0.125,
    upper: Any = 1 / 3,
    training: Any = None,
    seed: int | None = None,
    rng: tf.random.Generator | None = None,
) -> Any:
    """A leaky ReLU whose slope is random for each value in training (Xu et al. 2015).

    Args:
        x: A tensor.
        lower: The least slope for negative values.
        upper: The greatest. Outside training the slope is halfway between the two.
        training: Whether to draw slopes. By default, whether the calling layer is training.
        seed: The seed of `tf.random.uniform`.
        rng: A generator to draw from instead.

    Returns:
        A tensor like `x`.

    Examples:
        >>> print(tf_plugin.addons.activations.rrelu([-4.0, 4.0], 0.0, 0.5).numpy())
        [-1.  4.]
    """
    x = _floats(x)
    lower, upper = _bounds(lower, upper, x)
    if seed is not None and rng is not None:
        raise ValueError("Give `seed` or `rng`, but not both")
    slope = (lower + upper) / 2
    if training is None:
        training = _TrainingProbe(name="rrelu")(None)
    if tf.is_tensor(training) or training:
        if rng is None:
            drawn = tf.random.uniform(tf.shape(x), lower, upper, x.dtype, seed)
        else:
            drawn = rng.uniform(tf.shape(x), lower, upper, x.dtype)
        slope = tf.where(tf.cast(training, tf.bool), drawn, slope)
    return x * ops.where(x >= 0, ops.ones_like(slope), slope)


@_serializable
def sparsemax(logits: Any, axis: int = -1) -> Any:
    """Gives the probabilities that are nearest to the logits (Martins and Astudillo 2016).

    Unlike those of softmax, many are exactly zero. A logit of minus infinity gets zero.

    Args:
        logits: A tensor.
        axis: The axis along which the results add up to 1.

    Returns:
        A tensor like `logits`.

    Examples:
        >>> print(tf_plugin.addons.activations.sparsemax([[0.0, 2.0, 2.5]]).numpy())
        [[0.   0.25 0.75]]
    """
    # Keras's own is wrong in some supported releases.
    logits = _floats(logits)
    x = ops.cast(logits, "float64" if logits.dtype == "float64" else "float32")
    x = x - ops.stop_gradient(ops.max(x, axis, keepdims=True, initial=-math.inf))
    # Nothing below -1 is in the support, and tf2onnx would make NaN of a masked logit's -inf.
    x = exports.unquantized(ops.maximum(x, -2))
    falling = -ops.sort(-ops.stop_gradient(x), axis)
    levels = (ops.cumsum(falling, axis) - 1) / ops.cumsum(ops.ones_like(x), axis)
    # The level that is taken from each logit is the highest of these. A NaN joins the support.
    outside = x <= ops.max(levels, axis, keepdims=True, initial=-math.inf)
    zeros = ops.zeros_like(x)
    count = ops.sum(ops.where(outside, zeros, ops.ones_like(x)), axis, keepdims=True)
    level = (ops.sum(ops.where(outside, zeros, x), axis, keepdims=True) - 1) / count
    return ops.cast(ops.where(outside, level, x) - level, logits.dtype)
