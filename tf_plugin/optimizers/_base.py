"""What the Keras samplers share."""

import dataclasses
import os
import random
import warnings
from collections.abc import Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.optimizers import _joint, _step, _target, _training, _update
from tf_plugin.optimizers._cyclical import CyclicalSchedule

Schedule = keras.optimizers.schedules.LearningRateSchedule

_SMALLER_STEPS = "Use a smaller `learning_rate` instead, or a schedule that warms up."
_CHANGE_THE_TARGET = {
    "weight_decay": "Use `prior_stddev` instead.",
    "clipnorm": _SMALLER_STEPS,
    "clipvalue": _SMALLER_STEPS,
    "global_clipnorm": _SMALLER_STEPS,
    "use_ema": "Use `PosteriorSamples` instead, which averages predictions.",
}
_LEGACY_KERAS = (
    "TF_USE_LEGACY_KERAS is set, so `tf.keras` is Keras 2, which cannot use this Keras 3 "
    "optimizer. Unset it, build the model with `import keras`, or compile with "
    "`tf_plugin.optimizers.v1.PSGLDOptimizer`."
)
_KERAS_2 = (
    "`tf_keras` is Keras 2, which cannot use this Keras 3 optimizer. Build the model with "
    "`import keras`, or compile with `tf_plugin.optimizers.v1.PSGLDOptimizer`."
)
_KEY_STRIDE = 0x9E3779B97F4A7C15 - 2**64  # Far from any seed that a person would choose.


@dataclasses.dataclass
class _Company:
    """A sampler's place in a `MultiOptimizer`. Keras would save what a plain list held."""

    earlier: Sequence["Sampler"] = ()
    warned: set[str] = dataclasses.field(default_factory=set)  # Shared by all of its samplers.


def _legacy_keras() -> bool:
    return os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True")


class Sampler(_joint.JointOptimizer):
    _RULE: ClassVar[str]  # A key of `_step.SLOT_NAMES`.
    _SCALARS: ClassVar[tuple[str, ...]] = ()  # Attributes that are inputs of the rule's ops alone.

    def __init__(
        self,
        learning_rate: Any,
        data_size: float,
        temperature: Any,
        prior_stddev: float | None,
        seed: int | None,
        keras_optimizer_arguments: dict[str, Any],
    ) -> None:
        if not callable(learning_rate):
            learning_rate = _checks.not_negative("learning_rate", learning_rate)
        if not isinstance(temperature, Schedule):
            if callable(temperature):
                raise TypeError(
                    f"`temperature` must be a number or a LearningRateSchedule; got {temperature!r}"
                )
            temperature = _checks.not_negative("temperature", temperature)
        super().__init__(learning_rate=learning_rate, **keras_optimizer_arguments)
        self.data_size = _checks.positive("data_size", data_size)
        self.temperature = temperature
        self.prior_stddev = _checks.optional_positive("prior_stddev", prior_stddev)
        self.seed = _checks.seed(seed)
        # A variable, so that a drawn seed is saved too. Keras restores state by position: new
        # variables must not come before existing ones.
        key = random.getrandbits(63) if self.seed is None else self.seed
        self._noise_key = self.add_variable(
            (), lambda shape, dtype: tf.constant(key, dtype), dtype="int64", name="seed"
        )
        self._company = _Company()
        self._warn_of_options()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._settings() and name in vars(self):
            raise AttributeError(
                f"`{name}` is fixed when a sampler is made, since traced steps would not see a "
                "change. Make a new sampler; `temperature` can also be a schedule."
            )
        super().__setattr__(name, value)

    @classmethod
    def _settings(cls) -> tuple[str, ...]:
        return "temperature", "data_size", "prior_stddev", "seed", *cls._SCALARS, "lazy_sparse"

    def __str__(self) -> str:
        # Keras 2 refuses an optimizer with nothing but this text.
        if _legacy_keras():
            return f"{self!r}. {_LEGACY_KERAS}"
        return f"{self!r}. {_KERAS_2}" if _training.keras_2_is_calling() else repr(self)

    def build(self, variables: Sequence[Any]) -> None:
        if together := _training.optimizers_built_together(self):
            self._join([each for each in together if isinstance(each, Sampler)])
        if self.built:
            return
        dtypes = [_step.slot_dtype(variable) for variable in variables]
        super().build(variables)
        if name := _step.SLOT_NAMES[self._RULE]:
            self._slots = [
                self._add_slot(variable, name, dtype)
                for variable, dtype in zip(variables, dtypes, strict=True)
            ]

    def get_config(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in self._settings() if hasattr(self, name)}
        if isinstance(self.temperature, Schedule):
            own["temperature"] = keras.optimizers.schedules.serialize(self.temperature)
        return {**super().get_config(), **own}

    @classmethod
    def from_config(
        cls, config: dict[str, Any], custom_objects: dict[str, Any] | None = None
    ) -> Any:
        config = dict(config)
        if isinstance(config.get("temperature"), dict):
            config["temperature"] = keras.optimizers.schedules.deserialize(
                config["temperature"], custom_objects
            )
        return super().from_config(config, custom_objects)

    def _join(self, samplers: list["Sampler"]) -> None:
        warned = samplers[0]._company.warned
        warned |= self._company.warned
        self._company = _Company(samplers[: samplers.index(self)], warned)

    def _key(self) -> int:
        return int(self._noise_key.numpy())

    def _distinct_key(self) -> Any:
        """Each sampler of a `MultiOptimizer` numbers its variables from 0, so needs its own key."""
        # In the graph, since the keys may be restored after a step is traced.
        key = self._noise_key
        for other in self._company.earlier:
            key = key + tf.cast(tf.equal(other._noise_key, self._noise_key), tf.int64) * _KEY_STRIDE
        return key

    def _was_exploring(self) -> bool:
        """Whether the latest update fell in the exploring phase of a cycle."""
        if not isinstance(self._schedule, CyclicalSchedule):
            return False
        batches = int(self.iterations.numpy()) * (self.gradient_accumulation_steps or 1)
        return not self._schedule.is_sampling(batches - 1)

    def _warn_once(self, message: str, topic: str | None = None) -> None:
        if (topic or message) not in self._company.warned:
            self._company.warned.add(topic or message)
            warnings.warn(message, UserWarning, stacklevel=5)

    def _warn_of_training(self, model: keras.Model | None = None) -> None:
        if self.temperature != 0:  # At 0 it is asked to optimise.
            for cause, advice in _target.objections(model):
                message = f"With {cause}, {self._RULE} does not sample the posterior. {advice}"
                self._warn_once(message, topic=cause)

    def _warn_of_state(self) -> None:
        """Reads the slots, so it is not for every step."""

    def _warn_of_options(self) -> None:
        if _legacy_keras():
            self._warn_once(_LEGACY_KERAS)
        for option, advice in _CHANGE_THE_TARGET.items():
            if getattr(self, option):
                self._warn_once(
                    f"With `{option}`, {self._RULE} does not sample the posterior. {advice}"
                )
        if self.gradient_accumulation_steps and getattr(self, "lazy_sparse", False):
            self._warn_once(
                "`lazy_sparse` has no effect with `gradient_accumulation_steps`, because Keras "
                "accumulates dense gradients."
            )

    def _slot_of(self, variable: Any) -> tf.Variable | None:
        has_slots = _step.SLOT_NAMES[self._RULE] is not None
        return self._slots[self._position_of(variable)].value if has_slots else None

    @tf.autograph.experimental.do_not_convert
    def _update_together(
        self,
        gradients: Sequence[Any],
        variables: Sequence[tf.Variable],
        slots: Sequence[tf.Variable | None],
        learning_rate: Any,
    ) -> None:
        self._warn_of_options()  # They are attributes, so may have been set since.
        self._warn_of_training()
        operands = [
            _step.make_operand(variable, slot, gradient, self._position_of(variable))
            for gradient, variable, slot in zip(gradients, variables, slots, strict=True)
        ]
        step = _step.make_step(
            self._RULE,
            getattr(self, "lazy_sparse", False),
            learning_rate=learning_rate,
            temperature=self._current_temperature(),
            seed=self._distinct_key(),
            step=self.iterations,
            **{name: getattr(self, name) for name in ("data_size", "prior_stddev", *self._SCALARS)},
        )
        _update.apply(step, operands)

    def _current_temperature(self) -> Any:
        temperature = self.temperature
        if isinstance(temperature, Schedule):
            temperature = temperature(self._schedule_step)
        if isinstance(schedule := self._schedule, CyclicalSchedule):
            temperature = tf.convert_to_tensor(temperature, dtype_hint=tf.float64)
            temperature *= tf.cast(schedule.is_sampling(self._schedule_step), temperature.dtype)
        return temperature
