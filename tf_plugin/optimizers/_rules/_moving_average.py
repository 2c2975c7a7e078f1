"""An exponential moving average of another optimizer's weights."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.optimizers._rules._averaging import AveragingByShares


@keras.saving.register_keras_serializable(package="Addons")
class MovingAverage(AveragingByShares):
    """Keeps an exponential moving average of the weights that an optimizer trains.

    The average starts from the weights before the first step. Use it through
    `assign_average_vars` or `swap_weights`.

    Args:
        optimizer: A Keras optimizer or its name. A fused copy of it takes the steps, and is the
            attribute `inner_optimizer`.
        average_decay: The share of the average that each step keeps.
        num_updates: An integer n, or a variable that holds it. It caps that share at
            (1 + n) / (10 + n).
        start_step: Until this step, counted from 0, the average is a copy of the weights.
        dynamic_decay: Whether to apply the same cap, with the steps since `start_step` as n.
        name: The optimizer's name.
        **kwargs: `clipnorm`, `clipvalue` or `global_clipnorm`, for the inner optimizer.

    Examples:
        >>> w = keras.Variable([0.0])
        >>> optimizer = tf_plugin.addons.optimizers.MovingAverage(keras.optimizers.SGD(1.0), 0.75)
        >>> optimizer.apply([-tf.ones(1)], [w])
        >>> optimizer.assign_average_vars([w])
        >>> print(w.numpy())
        [0.25]
    """

    _shadowed: frozenset[Any] | None = None

    def __init__(
        self,
        optimizer: Any,
        average_decay: float = 0.99,
        num_updates: Any = None,
        start_step: int = 0,
        dynamic_decay: bool = False,
        name: str = "MovingAverage",
        **kwargs: Any,
    ) -> None:
        super().__init__(optimizer, name, **kwargs)
        count = _checks.optional_integer("num_updates", num_updates, least=0)
        is_live = isinstance(num_updates, keras.Variable | tf.Variable)
        self.__dict__.update(  # The inner optimizer may have settings of the same names.
            average_decay=_checks.fraction("average_decay", average_decay),
            num_updates=num_updates if is_live else count,
            start_step=_checks.integer("start_step", start_step, least=0),
            dynamic_decay=_checks.flag("dynamic_decay", dynamic_decay),
        )

    def _before_step(self) -> None:
        self._start_from_the_weights()

    def _after_step(self, has_updated: Any) -> None:
        since = tf.cast(self.iterations - 1, tf.float64) - self.start_step
        counts = [since] if self.dynamic_decay else []
        counts += [] if self.num_updates is None else [tf.cast(self.num_updates, tf.float64)]
        kept = tf.constant(self.average_decay, tf.float64)
        for count in counts:
            kept = tf.minimum(kept, (1 + count) / (10 + count))
        self._average_if(has_updated, share=tf.where(since < 0, tf.ones_like(kept), 1 - kept))

    def shadow_copy(self, model_weights: Sequence[Any]) -> None:
        """Chooses the variables that `swap_weights` exchanges. By default it takes all.

        Args:
            model_weights: The variables. Those that this optimizer does not train are left alone.
        """
        self._shadowed = frozenset(map(self._var_key, model_weights))

    @property
    def has_shadow_copy(self) -> bool:
        """Whether `shadow_copy` has been called."""
        return self._shadowed is not None

    def swap_weights(self) -> None:
        """Exchanges the weights and their averages. A second call undoes it."""
        has_averages = self._has_averages()
        for variable, average in self._with_averages(self._trainable_variables):
            if self._shadowed is None or self._var_key(variable) in self._shadowed:
                value = tf.identity(variable)
                variable.assign(tf.where(has_averages, tf.cast(average, value.dtype), value))
                average.assign(tf.cast(value, average.dtype))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "average_decay": self.average_decay,
            "num_updates": _checks.optional_integer("num_updates", self.num_updates, least=0),
            "start_step": self.start_step,
            "dynamic_decay": self.dynamic_decay,
        }
