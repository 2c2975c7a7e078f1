"""What these optimizers share: how they are configured, and how they treat sparse gradients."""

import inspect
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tf_plugin import _checks
from tf_plugin.optimizers._fusion._optimizer import FusedOptimizer
from tf_plugin.optimizers._rules._keras_2 import Keras2Methods

schedules = keras.optimizers.schedules


@keras.saving.register_keras_serializable(package="tf_plugin")
class RateInVariable(keras.optimizers.schedules.LearningRateSchedule):
    """Follows a user's variable, of which Keras would take only today's value."""

    def __init__(self, rate: Any) -> None:
        self.rate = rate

    def __call__(self, step: Any) -> Any:
        return ops.convert_to_tensor(self.rate)

    def get_config(self) -> dict[str, Any]:
        return {"rate": float(ops.convert_to_numpy(self.rate))}


def rate_or_schedule(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return schedules.deserialize(value)
    if isinstance(value, keras.Variable | tf.Variable):
        return RateInVariable(value)
    return value if callable(value) else _checks.not_negative(name, value)


class LiveSetting:
    """Stands for a number in a rule, and reads a variable or calls a function each time."""

    def __init__(self, source: Any) -> None:
        self.source = source

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> tf.Tensor:
        value = self.source() if callable(self.source) else self.source
        return tf.cast(tf.convert_to_tensor(value, dtype_hint=dtype), dtype or tf.float32)

    def __rsub__(self, other: float) -> tf.Tensor:
        return other - self.__tf_tensor__()

    def __float__(self) -> float:
        with tf.init_scope():
            return float(self.__tf_tensor__(tf.float64))


def rate_at(rate: Any, step: Any) -> Any:
    """The value of a number, a schedule or a function without arguments."""
    if isinstance(rate, schedules.LearningRateSchedule):
        return rate(step)
    return rate() if callable(rate) else rate


def setting(check: Callable[[str, Any], float], name: str, value: Any) -> Any:
    """A checked number, or what follows a variable or a function whose value passes today."""
    is_function = callable(value) and not isinstance(value, schedules.LearningRateSchedule)
    if not (is_function or isinstance(value, keras.Variable | tf.Variable)):
        return check(name, value)
    check(name, float(live := LiveSetting(value)))
    return live


def with_present_values(config: dict[str, Any]) -> dict[str, Any]:
    return {key: float(x) if isinstance(x, LiveSetting) else x for key, x in config.items()}


def for_keras_3(keywords: dict[str, Any]) -> dict[str, Any]:
    """The keywords of a Keras 2 optimizer, as Keras 3 takes them."""
    keywords = dict(keywords)
    for name in ("learning_rate", "lr"):
        if name in keywords:
            keywords["learning_rate"] = rate_or_schedule(name, keywords.pop(name))
    if decay := _checks.not_negative("decay", keywords.pop("decay", 0)):
        if not isinstance(rate := keywords.get("learning_rate"), float):
            raise ValueError("`decay` needs the keyword `learning_rate`, with a number")
        keywords["learning_rate"] = schedules.InverseTimeDecay(rate, 1, decay)
    return keywords


class AddonsOptimizer(Keras2Methods, FusedOptimizer):
    """Its constructor's arguments are its attributes, which `get_config` saves."""

    def __init__(self, learning_rate: Any, name: str, keywords: dict[str, Any]) -> None:
        keywords = for_keras_3({"learning_rate": learning_rate, **keywords})
        lazy_sparse = keywords.pop("lazy_sparse", type(self).lazy_sparse)
        super().__init__(name=name, **keywords)
        self.lazy_sparse = _checks.flag("lazy_sparse", lazy_sparse)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | {"lazy_sparse": self.lazy_sparse}
        rules = (x for x in type(self).__mro__ if issubclass(x, AddonsOptimizer))
        ours = next(
            x for x in rules if x.__module__.startswith(__package__) and "__init__" in vars(x)
        )
        for name in inspect.signature(vars(ours)["__init__"]).parameters.keys() - config.keys():
            if name in vars(self):
                config[name] = getattr(self, name)
        if isinstance(config["weight_decay"], schedules.LearningRateSchedule):
            config["weight_decay"] = schedules.serialize(config["weight_decay"])
        return with_present_values(config)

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
        return ops.cast(rate_at(rate, self.iterations), variable.dtype) * variable
