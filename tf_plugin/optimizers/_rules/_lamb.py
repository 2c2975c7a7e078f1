"""Adam with a step for each variable that is in proportion to its size."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tf_plugin import _checks
from tf_plugin.optimizers._rules._addons_optimizer import AddonsOptimizer, setting
from tf_plugin.optimizers._rules._decay_settings import DecaySettings, checked_patterns, is_matched


@keras.saving.register_keras_serializable(package="Addons")
class LAMB(DecaySettings, AddonsOptimizer):
    """Layer-wise adaptive moments, for large batches (You et al. 2020).

    Adam's direction, plus the weight decay, is scaled to the length of the variable. Keras's
    `Lamb` leaves the decay out of that scaling.

    Args:
        learning_rate: A number, a variable, a Keras schedule or a function without arguments.
        beta_1: The decay rate of the gradient's mean.
        beta_2: The decay rate of its mean square.
        epsilon: A small number that is added to the root of the mean square.
        weight_decay: The factor of the weights in the direction, in any form of `learning_rate`.
        exclude_from_weight_decay: Regular expressions. A variable does not decay if one of them is
            found in its path.
        exclude_from_layer_adaptation: The same, for variables whose direction is not scaled. If
            there are none, those of `exclude_from_weight_decay` serve.
        name: The optimizer's name.
        **kwargs: Arguments of `keras.optimizers.Optimizer`, such as `clipnorm`.

    Examples:
        >>> w = keras.Variable([8.0])
        >>> tf_plugin.addons.optimizers.LAMB(0.25).apply([tf.ones(1)], [w])
        >>> print(w.numpy().round(3))
        [6.]
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: Any = 0.9,
        beta_2: Any = 0.999,
        epsilon: float = 1e-6,
        weight_decay: Any = 0.0,
        exclude_from_weight_decay: Sequence[str] | None = None,
        exclude_from_layer_adaptation: Sequence[str] | None = None,
        name: str = "LAMB",
        **kwargs: Any,
    ) -> None:
        weight_decay = kwargs.pop("weight_decay_rate", weight_decay)  # Addons takes both names.
        super().__init__(learning_rate, name, kwargs)
        self.beta_1 = setting(_checks.proper_fraction, "beta_1", beta_1)
        self.beta_2 = setting(_checks.proper_fraction, "beta_2", beta_2)
        self.epsilon = _checks.positive("epsilon", epsilon or keras.config.epsilon())
        self._set_up_decay(weight_decay, exclude_from_weight_decay)
        unscaled = checked_patterns("exclude_from_layer_adaptation", exclude_from_layer_adaptation)
        self.exclude_from_layer_adaptation = list(unscaled or self._decay_patterns) or None

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self._means, self._squares = self.add_optimizer_variables(variables, ["m", "v"])
        # Variables with the same slots share a trace, so a slot marks those that are scaled.
        self._ratios = [
            None
            if is_matched(x, self.exclude_from_layer_adaptation or ())
            else self._add_wide_slot(x, "trust_ratio", ())
            for x in variables
        ]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        dtype, index = variable.dtype, self._get_variable_index(variable)
        gradient, step = ops.cast(gradient, dtype), self._step_number(dtype)
        beta_1, beta_2 = (ops.convert_to_tensor(x, dtype) for x in (self.beta_1, self.beta_2))
        mean, square = self._means[index], self._squares[index]
        self.assign_add(mean, (1 - beta_1) * (gradient - mean))
        self.assign_add(square, (1 - beta_2) * (ops.square(gradient) - square))
        spread = ops.sqrt(square / (1 - beta_2**step)) + self.epsilon
        direction = mean / (1 - beta_1**step) / spread
        if (decay := self._decay_of(variable)) is not None:
            direction = direction + decay
        rate = ops.cast(learning_rate, dtype)
        if (ratio := self._ratios[index]) is not None:
            size, length = (ops.sqrt(ops.sum(ops.square(x))) for x in (variable, direction))
            is_defined = ops.minimum(size, length) > 0
            self.assign(ratio, ops.where(is_defined, size / length, ops.ones_like(size)))
            rate = rate * ratio
        self.assign_sub(variable, rate * direction)
