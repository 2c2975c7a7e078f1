"""Optimizers that bound or penalise the size of the weights within their step."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tf_plugin import _checks
from tf_plugin.optimizers._rules._addons_optimizer import AddonsOptimizer, setting


def _top_singular_pair(gradient: tf.Tensor) -> tf.Tensor:
    """The product of the two vectors, with all axes but the last taken as rows."""
    matrix = tf.reshape(gradient, [-1, gradient.shape[-1] if gradient.shape.rank else 1])
    values, left, right = tf.linalg.svd(matrix)
    pair = tf.sign(values[0]) * tf.matmul(left[:, :1], right[:, :1], transpose_b=True)
    return tf.reshape(pair, gradient.shape)


@keras.saving.register_keras_serializable(package="Addons")
class ConditionalGradient(AddonsOptimizer):
    """Frank-Wolfe steps, which draw each variable into a ball (Ravi et al. 2018).

    A step blends the variable with the point of the ball that lies furthest downhill. A sparse
    gradient changes only the rows that it has.

    Args:
        learning_rate: The share of the old weights in that blend, so 1 takes no step. It is a
            number or a Keras schedule.
        lambda_: The radius of the ball.
        epsilon: A small number that is added to the gradient's Frobenius norm.
        ord: The ball's norm, `"fro"` or `"nuclear"`. The nuclear norm is not fused.
        name: The optimizer's name.
        **kwargs: Arguments of `keras.optimizers.Optimizer`, such as `clipnorm`.

    Examples:
        >>> w = keras.Variable([8.0])
        >>> tf_plugin.addons.optimizers.ConditionalGradient(0.5, 2.0).apply([tf.ones(1)], [w])
        >>> print(w.numpy().round(3))
        [3.]
    """

    def __init__(
        self,
        learning_rate: Any,
        lambda_: Any = 0.01,
        epsilon: float = 1e-7,
        ord: str = "fro",
        name: str = "ConditionalGradient",
        **kwargs: Any,
    ) -> None:
        if kwargs.get("decay"):
            raise ValueError("ConditionalGradient has no `decay`")
        super().__init__(learning_rate, name, kwargs)
        self.lambda_ = setting(_checks.not_negative, "lambda_", lambda_)
        self.epsilon = _checks.positive("epsilon", epsilon or keras.config.epsilon())
        self.ord = _checks.choice("ord", ord, ("fro", "nuclear"))

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        gradient, kept = (ops.cast(x, variable.dtype) for x in (gradient, learning_rate))
        if self.ord == "fro":
            uphill = gradient / (ops.sqrt(ops.sum(ops.square(gradient))) + self.epsilon)
        else:
            uphill = _top_singular_pair(gradient)
        radius = ops.convert_to_tensor(self.lambda_, variable.dtype)
        blend = kept * variable - (1 - kept) * radius * uphill
        self.assign(variable, self._on_touched_rows(blend, variable))


@keras.saving.register_keras_serializable(package="Addons")
class ProximalAdagrad(AddonsOptimizer):
    """Adagrad, followed by the exact step of an L1 and an L2 penalty (Duchi and Singer 2009).

    A sparse gradient changes only the rows that it has.

    Args:
        learning_rate: A number or a Keras schedule.
        initial_accumulator_value: What each sum of squared gradients starts from.
        l1_regularization_strength: The factor of the L1 penalty, which sets weights to zero.
        l2_regularization_strength: The factor of half the squared L2 norm.
        name: The optimizer's name.
        **kwargs: Arguments of `keras.optimizers.Optimizer`, such as `clipnorm`.

    Examples:
        >>> w = keras.Variable([0.5, 4.0])
        >>> tf_plugin.addons.optimizers.ProximalAdagrad(1.0, 1.0, 1.0).apply([tf.zeros(2)], [w])
        >>> print(w.numpy().round(3))
        [0. 3.]
    """

    lazy_sparse = True

    def __init__(
        self,
        learning_rate: Any = 0.001,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        name: str = "ProximalAdagrad",
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, name, kwargs)
        self.initial_accumulator_value = _checks.not_negative(
            "initial_accumulator_value", initial_accumulator_value
        )
        self.l1_regularization_strength = _checks.not_negative(
            "l1_regularization_strength", l1_regularization_strength
        )
        self.l2_regularization_strength = _checks.not_negative(
            "l2_regularization_strength", l2_regularization_strength
        )

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        start = keras.initializers.Constant(self.initial_accumulator_value)
        self._squares = self.add_optimizer_variables(variables, "accumulator", start)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        gradient, rate = (ops.cast(x, variable.dtype) for x in (gradient, learning_rate))
        square = self._squares[self._get_variable_index(variable)]
        self.assign_add(square, ops.square(gradient))
        rate = ops.where(ops.equal(square, 0), ops.zeros_like(rate), rate / ops.sqrt(square))
        moved = variable - rate * gradient
        size = ops.maximum(ops.abs(moved) - rate * self.l1_regularization_strength, 0)
        self.assign(variable, ops.sign(moved) * size / (1 + rate * self.l2_regularization_strength))
