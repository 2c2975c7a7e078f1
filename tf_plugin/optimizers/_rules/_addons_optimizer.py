"""What these optimizers share: how they are configured, and how they treat sparse gradients."""

import inspect
from typing import Any

import keras
from keras import ops

from tf_plugin import _checks
from tf_plugin.optimizers._fusion._optimizer import FusedOptimizer

schedules = keras.optimizers.schedules


def rate_or_schedule(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return schedules.deserialize(value)
    return value if callable(value) else _checks.not_negative(name, value)


class AddonsOptimizer(FusedOptimizer):
    """Its constructor's arguments are its attributes, which `get_config` saves."""

    def __init__(self, learning_rate: Any, name: str, keywords: dict[str, Any]) -> None:
        learning_rate = rate_or_schedule("learning_rate", learning_rate)
        if keywords.pop("decay", 0):
            raise ValueError(
                "Keras 3 has no `decay`. For the same steps, make the learning rate "
                "`keras.optimizers.schedules.InverseTimeDecay(rate, 1, decay)`."
            )
        lazy_sparse = keywords.pop("lazy_sparse", type(self).lazy_sparse)
        super().__init__(learning_rate=learning_rate, name=name, **keywords)
        self.lazy_sparse = _checks.flag("lazy_sparse", lazy_sparse)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | {"lazy_sparse": self.lazy_sparse}
        ours = next(cls for cls in type(self).__mro__ if cls.__module__.startswith(__package__))
        for name in inspect.signature(vars(ours)["__init__"]).parameters.keys() - config.keys():
            if name in vars(self):
                config[name] = getattr(self, name)
        if isinstance(config["weight_decay"], schedules.LearningRateSchedule):
            config["weight_decay"] = schedules.serialize(config["weight_decay"])
        return config

    def _on_touched_rows(self, new: Any, old: Any) -> Any:
        """`new`, except on the rows that a sparse gradient lacks."""
        touched = self._touched_rows()
        return new if touched is None else ops.where(touched, new, old)

    def _step_number(self, dtype: Any) -> Any:
        return ops.cast(self.iterations + 1, dtype)


class OwnWeightDecay(AddonsOptimizer):
    """Its `update_step` applies `weight_decay`, so Keras must not."""

    def _apply_weight_decay(self, variables: Any) -> None:
        pass

    def _decay_of(self, variable: Any) -> Any:
        """`weight_decay` times the variable, or None where there is no decay."""
        rate = self.weight_decay
        if not rate or not self._use_weight_decay(variable):
            return None
        if isinstance(rate, schedules.LearningRateSchedule):
            rate = rate(self.iterations)
        elif callable(rate):
            rate = rate()
        return ops.cast(rate, variable.dtype) * variable
