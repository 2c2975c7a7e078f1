"""Guided backpropagation (Springenberg et al. 2015)."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _graph
from tf_plugin.gradients import _override
from tf_plugin.gradients._custom_op import custom_op
from tf_plugin.gradients._interception import _activations
from tf_plugin.gradients._rules import original, trusted
from tf_plugin.gradients._scoped_function import scoped
from tf_plugin.gradients._scoped_model import ScopedModel


def guided_backprop(model: Any) -> Any:
    """Wraps a model so that each ReLU passes back only positive gradients.

    The gradient of one of the wrapper's outputs with respect to its input is a
    guided-backpropagation map (Springenberg et al. 2015). A call that meets no ReLU warns.

    Args:
        model: A Keras model or layer, or anything else that `with_overrides` takes. In a loaded
            SavedModel, only activations that are a single op are handled correctly; see
            docs/gradients.md.

    Returns:
        A wrapper that shares the variables of `model`, as `with_overrides` returns.

    Example:
        >>> guided = tf_plugin.gradients.guided_backprop(keras.layers.ReLU())
        >>> x = tf.Variable([[1.0, 1.0, -1.0]])
        >>> with tf.GradientTape() as tape:
        ...     score = guided(x) * [2.0, -2.0, 2.0]
        >>> tape.gradient(score, x).numpy().tolist()  # The plain gradient is [[2, -2, 0]].
        [[2.0, 0.0, 0.0]]
    """
    if isinstance(model, keras.Layer):
        return GuidedModel(model)
    return scoped(model, _GuidedScope)


@keras.saving.register_keras_serializable(package="tf_plugin")
class GuidedModel(ScopedModel):
    def __init__(self, original: keras.Layer, **arguments: Any) -> None:
        super().__init__(original, _GuidedScope, **arguments)


@custom_op("tf_plugin>rectified", surrogate=True)
def _rectified(x: tf.Tensor) -> tf.Tensor:
    """Marks the output of a ReLU that is made of several ops."""
    return x


@_rectified.gradient
@trusted
def _(op: Any, upstream: tf.Tensor) -> tf.Tensor:
    return upstream


@trusted
def _guided(op: Any, upstream: tf.Tensor) -> tf.Tensor:
    return original(op, tf.nn.relu(upstream))


_RULES = dict.fromkeys(["Relu", "Relu6", "LeakyRelu", _rectified.name], _guided)


def _as_one_op(finish: Callable[[tf.Tensor], tf.Tensor], stock: Callable[..., Any]) -> Any:
    @functools.wraps(stock)
    def activation(*arguments: Any, **keywords: Any) -> tf.Tensor:
        active = _graph.current_interceptor()
        if active is None or not active.has_rule(_rectified.name):
            return stock(*arguments, **keywords)
        with _graph.not_intercepting():
            output = stock(*arguments, **keywords)
        return finish(output)

    return tf.autograph.experimental.do_not_convert(activation)


class _GuidedScope(_override.Scope):
    _extra_patches = (
        _activations.activation_patches(
            functools.partial(_as_one_op, _rectified), functools.partial(_as_one_op, lambda y: y)
        ),
    )

    def __init__(self) -> None:
        super().__init__(_RULES, None)

    def _complaints(self) -> list[str]:
        found = any(self.matched.values())
        return [] if found else ["`guided_backprop` found no ReLU, so gradients are unchanged"]
