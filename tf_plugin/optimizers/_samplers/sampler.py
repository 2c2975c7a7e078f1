"""The base of all samplers: the prior, the temperature, the noise and the warnings."""

import dataclasses
import random
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.optimizers._fusion._optimizer import FusedOptimizer
from tf_plugin.optimizers._fusion._stages import Job, Work, wide_dtype
from tf_plugin.optimizers._samplers import portable_noise, target_checks, training_context
from tf_plugin.optimizers._samplers.cyclical_step_size import CyclicalSchedule

Schedule = keras.optimizers.schedules.LearningRateSchedule

_SMALLER_STEPS = "Use a smaller `learning_rate` instead, or a schedule that warms up."
_CHANGE_THE_TARGET = {
    "weight_decay": "Use `prior_stddev` instead.",
    "clipnorm": _SMALLER_STEPS,
    "clipvalue": _SMALLER_STEPS,
    "global_clipnorm": _SMALLER_STEPS,
    "use_ema": "Use `PosteriorSamples` instead, which averages predictions.",
}
_KERAS_2 = (
    "`tf_keras`, which is `tf.keras` under TF_USE_LEGACY_KERAS=1, is Keras 2 and cannot use this "
    "Keras 3 optimizer. Build the model with `import keras`, or compile with "
    "`tf_plugin.optimizers.v1.PSGLDOptimizer`."
)
_KEY_STRIDE = 0x9E3779B97F4A7C15 - 2**64  # Far from any seed that a person would choose.
_DRAW_STRIDE, _MOST_DRAWS = 2**48, 2**15


@dataclasses.dataclass
class _Siblings:
    """A sampler's place in a `MultiOptimizer`. Keras would save what a plain list held."""

    earlier: Sequence["Sampler"] = ()
    warned: set[str] = dataclasses.field(default_factory=set)  # Shared by all of its samplers.


class Sampler(FusedOptimizer):
    """The base class for a sampler of your own, which is then fused as `fuse` would.

    Write `update_step(gradient, variable, learning_rate)` as for any Keras optimizer, with
    `self.noise(variable)`, `self.current_temperature` and `self.data_size`. Its `gradient` is that
    of the mean loss, and already includes the pull of the prior. The gradient, the learning rate
    and the noise are float32, or float64 for a float64 variable.

    Args:
        learning_rate: The step size: a number or a Keras learning-rate schedule.
        data_size: How many terms the loss has over the whole data set, not over one batch.
        temperature: A number or a Keras schedule. Scale the variance of your noise by it.
        prior_stddev: The standard deviation of a zero-mean Gaussian prior on every weight, or
            `None` for no prior.
        lazy_sparse: Whether a sparse gradient updates only the rows that it holds.
        seed: An integer that fixes the noise. `None` draws a seed, which
            `keras.utils.set_random_seed` makes repeatable.
        **keras_optimizer_arguments: Arguments of `keras.optimizers.Optimizer`, such as `name`.

    Raises:
        ValueError: If a number is out of range, such as a `data_size` that is not positive.
        AttributeError: If you later assign to one of these settings. Only `learning_rate` can
            change.

    Examples:
        Langevin dynamics on a posterior that is normal, with mean 3 and standard deviation 1:

        >>> class Langevin(tf_plugin.optimizers.Sampler):
        ...     def update_step(self, gradient, variable, learning_rate):
        ...         variance = 2 * learning_rate * self.current_temperature / self.data_size
        ...         jump = keras.ops.sqrt(variance) * self.noise(variable)
        ...         self.assign_add(variable, jump - learning_rate * gradient)
        >>> w = keras.Variable(np.zeros(10_000, "float32"))
        >>> sampler = Langevin(0.06, data_size=1, seed=0)
        >>> for _ in range(100):
        ...     sampler.apply([w - 3], [w])
        >>> print(f"{w.numpy().mean():.1f} {w.numpy().std():.1f}")
        3.0 1.0
    """

    _SCALARS: ClassVar[tuple[str, ...]] = ()  # The settings that a built-in sampler adds.

    def __init__(
        self,
        learning_rate: Any,
        *,
        data_size: float,
        temperature: Any = 1.0,
        prior_stddev: float | None = None,
        lazy_sparse: bool = False,
        seed: int | None = None,
        **keras_optimizer_arguments: Any,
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
        self.lazy_sparse = _checks.flag("lazy_sparse", lazy_sparse)
        self.seed = _checks.seed(seed)
        # A variable, so that a drawn seed is saved too. Keras restores state by position: new
        # variables must not come before existing ones.
        key = random.getrandbits(63) if self.seed is None else self.seed
        self._noise_key = self.add_variable(
            (), lambda shape, dtype: tf.constant(key, dtype), dtype="int64", name="seed"
        )
        self._siblings = _Siblings()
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
        return f"{self!r}. {_KERAS_2}" if "tf_keras" in sys.modules else repr(self)

    def build(self, variables: Sequence[Any]) -> None:
        if together := training_context.optimizers_built_together(self):
            self._join([each for each in together if isinstance(each, Sampler)])
        if not self.built:
            super().build(variables)

    @property
    def current_temperature(self) -> Any:
        """The temperature of this step. It is 0 while a `CyclicalSchedule` explores."""
        work = self._fusion.work
        if work is None or "temperature" not in work.scalars:
            return self._current_temperature()
        return tf.cast(work.scalars["temperature"], wide_dtype(work.value.dtype))

    def noise(self, variable: Any) -> tf.Tensor:
        """Draws standard normal noise for a variable. In a fused step it takes no memory.

        The numbers depend only on the seed, the step, the variable and how many draws came before
        for that variable in this step. Each draw is independent of the others.

        Args:
            variable: The variable that `update_step` was given.

        Returns:
            A tensor of the variable's shape.

        Raises:
            ValueError: If it is another variable, or the sampler is not built.
        """
        work, dtype = self._fusion.work, wide_dtype(tf.as_dtype(variable.dtype))
        key_of = super()._var_key  # While a step is traced, `self` has a stand-in for it.
        key = key_of(variable)
        if key != key_of(work.value) if work else key not in self._trainable_variables_indices:
            raise ValueError(
                f"`noise` needs the variable that is being updated; got {variable.name!r}"
            )
        if work:
            draw, work.draws = work.draws, work.draws + 1
        else:
            draw = self._fusion.loose_draws[key]
            self._fusion.loose_draws[key] += 1
        if draw >= _MOST_DRAWS:
            raise ValueError(f"A step can draw noise for a variable at most {_MOST_DRAWS} times")
        if work and work.noise:
            return work.noise(draw, dtype)
        seed, step = self._noise_counters()
        shape, place = (
            tf.constant(tuple(variable.shape), tf.int64),
            self._get_variable_index(variable),
        )
        noise = portable_noise.standard_normal(shape, seed, step + draw * _DRAW_STRIDE, place)
        return tf.cast(tf.ensure_shape(noise, tuple(variable.shape)), dtype)

    def get_config(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in self._settings()}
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
        warned = samplers[0]._siblings.warned
        warned |= self._siblings.warned
        self._siblings = _Siblings(samplers[: samplers.index(self)], warned)

    def _key(self) -> int:
        return int(self._noise_key.numpy())

    def _distinct_key(self) -> Any:
        """Each sampler of a `MultiOptimizer` numbers its variables from 0, so needs its own key."""
        # In the graph, since the keys may be restored after a step is traced.
        key = self._noise_key
        for other in self._siblings.earlier:
            key = key + tf.cast(tf.equal(other._noise_key, self._noise_key), tf.int64) * _KEY_STRIDE
        return key

    def _was_exploring(self) -> bool:
        """Whether the latest update fell in the exploring phase of a cycle."""
        if not isinstance(self._learning_rate, CyclicalSchedule):
            return False
        batches = int(self.iterations.numpy()) * (self.gradient_accumulation_steps or 1)
        return not self._learning_rate.is_sampling(batches - 1)

    def _warn_once(self, message: str, topic: str | None = None) -> None:
        if (topic or message) not in self._siblings.warned:
            self._siblings.warned.add(topic or message)
            constructors = 1 if type(self).__init__ is Sampler.__init__ else 2
            warnings.warn(message, UserWarning, stacklevel=3 + constructors)

    def _warn_of_training(self, model: keras.Model | None = None) -> None:
        if self.temperature != 0:  # At 0 it is asked to optimise.
            for cause, advice in target_checks.objections(model):
                message = (
                    f"With {cause}, {type(self).__name__} does not sample the posterior. {advice}"
                )
                self._warn_once(message, topic=cause)

    def _check_state(self) -> None:
        """Raises if the slots show that a weight has stopped. It reads them all, so is slow."""

    def _warn_of_options(self) -> None:
        name = type(self).__name__
        for option, advice in _CHANGE_THE_TARGET.items():
            if getattr(self, option):
                self._warn_once(f"With `{option}`, {name} does not sample the posterior. {advice}")
        if self.gradient_accumulation_steps and self.lazy_sparse:
            self._warn_once(
                "`lazy_sparse` has no effect with `gradient_accumulation_steps`, because Keras "
                "accumulates dense gradients."
            )

    def _warn_of_step(self) -> None:
        self._warn_of_options()  # They are attributes, so may have been set since.
        self._warn_of_training()

    def _run(self, jobs: list[Job], scalars: Mapping[str, Any]) -> None:
        self._warn_of_step()
        super()._run(jobs, scalars)

    def _step_scalars(self, learning_rate: Any) -> dict[str, tf.Tensor]:
        scalars = super()._step_scalars(learning_rate)
        if isinstance(self.temperature, Schedule) or isinstance(
            self._learning_rate, CyclicalSchedule
        ):
            temperature = self._current_temperature()
            scalars["temperature"] = tf.convert_to_tensor(temperature, dtype_hint=tf.float64)
        return scalars

    def _noise_counters(self) -> tuple[Any, Any]:
        return tf.convert_to_tensor(self._distinct_key()), tf.cast(self.iterations, tf.int64)

    def _update_one(self, work: Work) -> None:
        dtype = wide_dtype(work.value.dtype)
        gradient = tf.cast(work.gradient, dtype)
        if self.prior_stddev is not None:
            gradient += tf.cast(work.value, dtype) * (1 / (self.data_size * self.prior_stddev**2))
        self.update_step(gradient, work.value, tf.cast(work.scalars["learning_rate"], dtype))

    def _current_temperature(self) -> Any:
        # Schedules count accumulated batches too, as Keras's do.
        temperature, step = self.temperature, tf.convert_to_tensor(self._iterations)
        if isinstance(temperature, Schedule):
            temperature = temperature(step)
        if isinstance(schedule := self._learning_rate, CyclicalSchedule):
            temperature = tf.convert_to_tensor(temperature, dtype_hint=tf.float64)
            temperature *= tf.cast(schedule.is_sampling(step), temperature.dtype)
        return temperature
