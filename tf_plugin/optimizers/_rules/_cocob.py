"""An optimizer without a learning rate."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tf_plugin import _checks
from tf_plugin.optimizers._rules._addons_optimizer import AddonsOptimizer

_LEAST_PEAK = 1e-8


@keras.saving.register_keras_serializable(package="Addons")
class COCOB(AddonsOptimizer):
    """Sizes each weight's steps as bets on the sign of its gradient (Orabona and Tommasi 2017).

    Args:
        alpha: At least 1. A weight's first step is 1 / `alpha`.
        use_locking: It has no effect.
        name: The optimizer's name.
        **kwargs: Arguments of `keras.optimizers.Optimizer`, such as `clipnorm`.

    Examples:
        >>> w = keras.Variable([1.0])
        >>> tf_plugin.addons.optimizers.COCOB(alpha=4).apply([tf.constant([30.0])], [w])
        >>> print(w.numpy().round(3))
        [0.75]
    """

    def __init__(
        self, alpha: float = 100, use_locking: bool = False, name: str = "COCOB", **kwargs: Any
    ) -> None:
        if kwargs.keys() & {"learning_rate", "lr", "decay"}:
            raise TypeError("COCOB has no learning rate")
        super().__init__(1.0, name, kwargs)  # Keras needs one.
        self.alpha = _checks.real("alpha", alpha, "at least 1", lambda x: x >= 1)

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self._peaks, self._lengths, self._sums, self._bets, self._rewards = (
            [self._add_wide_slot(x, name, x.shape) for x in variables]
            for name in ("peak", "length", "sum", "bet", "reward")
        )

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        peak, length, total = self._peaks[index], self._lengths[index], self._sums[index]
        bet, reward = self._bets[index], self._rewards[index]
        gradient = ops.cast(gradient, peak.dtype)
        self.assign(peak, ops.maximum(peak, ops.maximum(ops.abs(gradient), _LEAST_PEAK)))
        self.assign_add(length, ops.abs(gradient))
        self.assign_add(total, gradient)
        self.assign(reward, ops.maximum(reward - bet * gradient, 0))
        stake = -total / ops.maximum(length + peak, self.alpha * peak) * (1 + reward / peak)
        self.assign_add(variable, stake - bet)
        self.assign(bet, stake)

    def get_config(self) -> dict[str, Any]:
        return {key: x for key, x in super().get_config().items() if key != "learning_rate"}
