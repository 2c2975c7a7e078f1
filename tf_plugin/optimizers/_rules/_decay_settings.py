"""A weight decay with a schedule of its own, and patterns for the variables that it spares."""

import re
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin.optimizers._fusion import _gradients, _stages
from tf_plugin.optimizers._rules._addons_optimizer import rate_at, rate_or_schedule
from tf_plugin.optimizers._rules._keras_2 import Mixin


def checked_patterns(name: str, patterns: Any) -> tuple[str, ...]:
    if patterns is None:
        return ()
    if not isinstance(patterns, list | tuple) or not all(isinstance(x, str) for x in patterns):
        raise TypeError(f"`{name}` must be a list of regular expressions; got {patterns!r}")
    for pattern in patterns:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"`{name}` holds a bad regular expression, {pattern!r}") from error
    return tuple(patterns)


def is_matched(variable: Any, patterns: Sequence[str]) -> bool:
    """A name in Keras 2 was the path with ":0" at its end, so either spelling counts."""
    path = _gradients.name_of(variable).removesuffix(":0")
    return any(re.search(pattern, name) for pattern in patterns for name in (path, f"{path}:0"))


class _Exclusions(list[str]):
    """`exclude_from_weight_decay` is a list in Addons, and a method in Keras 3."""

    optimizer: Any

    def __call__(self, var_list: Any = None, var_names: Any = None) -> None:
        keras.optimizers.Optimizer.exclude_from_weight_decay(self.optimizer, var_list, var_names)


class DecaySettings(Mixin):
    """Its subclass applies the decay, as `_decay_of` gives it."""

    _decay: Any = None

    def _set_up_decay(self, weight_decay: Any, patterns: Any) -> None:
        self._decay_patterns = checked_patterns("exclude_from_weight_decay", patterns)
        rate = rate_or_schedule("weight_decay", weight_decay)
        if not callable(rate):  # In a variable, a callback can change it after `fit` has traced.
            initializer = keras.initializers.Constant(rate)
            rate = self.add_variable((), initializer, None, "only_first_replica", name="decay")
        self._decay = rate

    @property
    def weight_decay(self) -> Any:
        """A variable, or else the schedule or function that was given."""
        return self._decay

    @weight_decay.setter
    def weight_decay(self, value: Any) -> None:
        if not isinstance(self._decay, keras.Variable):
            self._decay = value
        elif callable(rate := rate_or_schedule("weight_decay", value)):
            self._untrack_variable(self._decay)
            self._decay = rate
        else:
            self._decay.assign(rate)

    @property
    def exclude_from_weight_decay(self) -> Any:
        """The list of patterns. It can also be called, as Keras's method of this name."""
        patterns = _Exclusions(self._decay_patterns)
        patterns.optimizer = self
        return patterns

    def build(self, variables: Sequence[Any]) -> None:
        """As in Keras.

        Args:
            variables: Those that the optimizer will train.
        """
        if not self.built:
            spared = (x for x in variables if is_matched(x, self._decay_patterns))
            self._spared = frozenset(map(self._var_key, spared))
            super().build(variables)

    def _use_weight_decay(self, variable: Any) -> bool:
        return self._var_key(variable) not in self._spared and super()._use_weight_decay(variable)

    def _apply_weight_decay(self, variables: Any) -> None:
        pass

    def _stages_of_update(self, is_scaled: bool) -> tuple[list[Any], list[Any]]:
        own, for_all = super()._stages_of_update(is_scaled)
        return [stage for stage in own if stage is not _stages.weight_decay], for_all

    def _step_scalars(self, learning_rate: Any) -> dict[str, Any]:
        """The rate is an input of the trace, so any function of the user's can give it."""
        rate = rate_at(self._decay, self._iterations)
        return super()._step_scalars(learning_rate) | {
            "decay": _stages.as_scalar(0.0 if rate is None else rate)
        }

    def _decay_of(self, variable: Any) -> Any:
        """In a step, the rate times the variable, or None for a variable that is spared."""
        work = self._fusion.work
        if work is None or not self._use_weight_decay(variable):
            return None
        return tf.cast(work.scalars["decay"], variable.dtype) * variable

    def get_config(self) -> dict[str, Any]:
        rate = self._decay
        rate = float(rate.numpy()) if isinstance(rate, keras.Variable) else rate
        return super().get_config() | {
            "weight_decay": keras.saving.serialize_keras_object(rate),
            "exclude_from_weight_decay": list(self._decay_patterns) or None,
        }
