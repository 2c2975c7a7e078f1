"""NovoGrad."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tf_plugin import _checks
from tf_plugin.optimizers._rules._addons_optimizer import OwnWeightDecay, setting


@keras.saving.register_keras_serializable(package="tf_plugin")
class NovoGrad(OwnWeightDecay):
    """SGD with momentum on gradients that are normalised layer by layer (Ginsburg et al. 2019).

    It keeps one running squared norm for each variable. A sparse gradient changes only its own
    rows, and their momentum.

    Args:
        learning_rate: A number or a Keras schedule.
        beta_1: The momentum.
        beta_2: The decay rate of the squared norm.
        epsilon: A small number that is added to the norm.
        weight_decay: This times each weight is added to its normalised gradient.
        grad_averaging: Whether, after the first step, gradients are scaled by `1 - beta_1`.
        amsgrad: Whether to use the largest norm so far.
        name: The optimizer's name.
        **kwargs: Arguments of `keras.optimizers.Optimizer`, such as `clipnorm`.

    Raises:
        ValueError: If a number is out of range.

    Examples:
        >>> w = keras.Variable([1.0, 1.0])
        >>> tf_plugin.optimizers.NovoGrad(0.5).apply([tf.constant([30.0, 40.0])], [w])
        >>> print(w.numpy().round(3))
        [0.7 0.6]
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: Any = 0.9,
        beta_2: Any = 0.999,
        epsilon: float = 1e-7,
        weight_decay: float = 0.0,
        grad_averaging: bool = False,
        amsgrad: bool = False,
        name: str = "NovoGrad",
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, name, kwargs)
        self.beta_1 = setting(_checks.fraction, "beta_1", beta_1)
        self.beta_2 = setting(_checks.fraction, "beta_2", beta_2)
        self.epsilon = _checks.positive("epsilon", epsilon or keras.config.epsilon())
        self.weight_decay = _checks.not_negative("weight_decay", weight_decay)
        self.grad_averaging = _checks.flag("grad_averaging", grad_averaging)
        self.amsgrad = _checks.flag("amsgrad", amsgrad)

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self._velocities = self.add_optimizer_variables(variables, "m")
        self._norms = [self._add_wide_slot(x, "v", ()) for x in variables]
        peaks = variables if self.amsgrad else []
        self._peaks = [self._add_wide_slot(x, "vhat", ()) for x in peaks]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        dtype, index = variable.dtype, self._get_variable_index(variable)
        gradient, is_first = ops.cast(gradient, dtype), self.iterations == 0
        beta_1, beta_2 = ops.cast(self.beta_1, dtype), ops.cast(self.beta_2, dtype)
        norm, latest = self._norms[index], ops.sum(ops.square(gradient))
        self.assign(norm, ops.where(is_first, latest, beta_2 * norm + (1 - beta_2) * latest))
        if self.amsgrad:
            self.assign(self._peaks[index], ops.maximum(self._peaks[index], norm))
            norm = self._peaks[index]

        direction = gradient / (ops.sqrt(norm) + self.epsilon)
        if (decay := self._decay_of(variable)) is not None:
            direction = direction + decay
        if self.grad_averaging:
            direction = direction * ops.where(is_first, ops.ones_like(beta_1), 1 - beta_1)
        velocity = self._velocities[index]
        change = beta_1 * velocity - ops.cast(learning_rate, dtype) * direction
        self.assign(velocity, self._on_touched_rows(change, velocity))
        self.assign(variable, self._on_touched_rows(variable + change, variable))
