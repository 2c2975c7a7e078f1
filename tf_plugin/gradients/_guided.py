"""Guided backpropagation (Springenberg et al. 2015)."""

from typing import Any

import keras
import tensorflow as tf

from tf_plugin._tf.graphs.own_rules import trusted
from tf_plugin.gradients import _composites, _override
from tf_plugin.gradients._rule_calls import original, refuse_forward_mode
from tf_plugin.gradients._scoped_function import scoped
from tf_plugin.gradients._scoped_model import ScopedModel


def guided_backprop(model: Any) -> Any:
    """Wraps a model so that each ReLU, SiLU or GELU passes back only positive gradients.

    The gradient of one of the wrapper's outputs with respect to its input is a
    guided-backpropagation map (Springenberg et al. 2015). The relatives of those activations, such
    as ELU and Mish, are guided too. A call that meets none of them warns.

    Args:
        model: A Keras model or layer, or anything else that `with_overrides` takes.

    Returns:
        A wrapper that shares the variables of `model`, as `with_overrides` returns.

    Raises:
        ValueError: When the wrapper is called, if it meets an activation of several ops that Keras
            does not run, as in a loaded SavedModel.

    Examples:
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


@trusted
def _guided(op: Any, upstream: tf.Tensor) -> tf.Tensor:
    refuse_forward_mode("guided_backprop")
    return original(op, tf.nn.relu(upstream))


_RECTIFIERS = (
    *("relu", "relu6", "leaky_relu", "elu", "selu", "celu", "silu", "hard_silu", "gelu", "mish"),
    *("softplus", "squareplus", "sparse_plus"),
)
_GUIDED = dict.fromkeys(
    [
        *(f"keras.activations.{name}" for name in _RECTIFIERS),
        "keras.layers.PReLU",
        # These are for `tf.nn` functions and loaded graphs.
        *("Relu", "Relu6", "LeakyRelu", "Elu", "Selu"),
    ],
    _guided,
)
# These are made of several ops too, but are not guided.
_OTHERS = (
    *("hard_shrink", "hard_sigmoid", "log_sigmoid", "soft_shrink", "sparse_sigmoid"),
    *("tanh_shrink", "threshold"),
)
_UNCHANGED = dict.fromkeys(
    [*(f"keras.activations.{name}" for name in _OTHERS), *_composites.WATCHED],
    trusted(lambda op, upstream: original(op, upstream)),
)


def _takes_its_rule(op: Any) -> bool:
    _composites.refuse_part_of_an_activation(op)
    return op.type not in _composites.WATCHED


class _GuidedScope(_override.Scope):
    def __init__(self) -> None:
        super().__init__(_GUIDED | _UNCHANGED, _takes_its_rule)

    def _complaints(self) -> list[str]:
        if any(map(self.matched.get, _GUIDED)):
            return []
        return ["`guided_backprop` found no ReLU or relative of it, so gradients are unchanged"]
