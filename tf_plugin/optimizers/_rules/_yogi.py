"""Yogi."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tf_plugin import _checks
from tf_plugin.optimizers._rules._addons_optimizer import AddonsOptimizer, setting


@keras.saving.register_keras_serializable(package="tf_plugin")
class Yogi(AddonsOptimizer):
    """Adam whose variance changes by addition, so never abruptly (Zaheer et al. 2018).

    A sparse gradient moves only its own rows, though the mean gradient of all rows decays.

    Args:
        learning_rate: A number or a Keras schedule.
        beta1: The decay rate of the gradient's mean. With 0, no mean is stored.
        beta2: The decay rate of its variance.
        epsilon: A number that is added to the root of the variance.
        l1_regularization_strength: The weight of an L1 penalty, applied as a proximal step.
        l2_regularization_strength: The weight of an L2 penalty, likewise.
        initial_accumulator_value: The variance at the start.
        activation: `"sign"`, or `"tanh"` for a smooth form of the variance's step.
        name: The optimizer's name.
        **kwargs: Arguments of `keras.optimizers.Optimizer`, such as `clipnorm`, and `lazy_sparse`.

    Raises:
        ValueError: If a number is out of range, or the activation is unknown.

    Examples:
        >>> w = keras.Variable([1.0])
        >>> tf_plugin.optimizers.Yogi(0.1).apply([tf.constant([200.0])], [w])
        >>> print(w.numpy().round(3))
        [0.9]
    """

    def __init__(
        self,
        learning_rate: Any = 0.01,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: float = 1e-3,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        initial_accumulator_value: float = 1e-6,
        activation: str = "sign",
        name: str = "Yogi",
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, name, kwargs)
        self.beta1 = setting(_checks.proper_fraction, "beta1", beta1)
        self.beta2 = setting(_checks.proper_fraction, "beta2", beta2)
        self.activation = _checks.choice("activation", activation, ("sign", "tanh"))
        for key, value in {
            "epsilon": epsilon,
            "l1_regularization_strength": l1_regularization_strength,
            "l2_regularization_strength": l2_regularization_strength,
            "initial_accumulator_value": initial_accumulator_value,
        }.items():
            setattr(self, key, _checks.not_negative(key, value))

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        start = keras.initializers.Constant(self.initial_accumulator_value)
        self._variances = self.add_optimizer_variables(variables, "v", start)
        self._means = self.add_optimizer_variables(variables, "m") if self.beta1 else []

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        dtype, index = variable.dtype, self._get_variable_index(variable)
        gradient, step = ops.cast(gradient, dtype), self._step_number(dtype)
        beta1, beta2 = ops.cast(self.beta1, dtype), ops.cast(self.beta2, dtype)
        variance, square = self._variances[index], ops.square(gradient)
        gap = square - variance
        sign = ops.sign(gap) if self.activation == "sign" else ops.tanh(10 * gap)
        self.assign_add(variance, (1 - beta2) * sign * square)
        direction = gradient
        if self.beta1:
            direction = beta1 * self._means[index] + (1 - beta1) * gradient
            self.assign(self._means[index], direction)

        rate = ops.cast(learning_rate, dtype) * ops.sqrt(1 - beta2**step) / (1 - beta1**step)
        rate = rate / (ops.sqrt(variance) + self.epsilon)
        moved = variable - rate * direction
        if self.l1_regularization_strength:
            moved = ops.sign(moved) * ops.relu(
                ops.abs(moved) - self.l1_regularization_strength * rate
            )
        if self.l2_regularization_strength:
            moved = moved / (1 + self.l2_regularization_strength * rate)
        self.assign(variable, self._on_touched_rows(moved, variable))
