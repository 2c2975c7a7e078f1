"""The cyclical learning rates of Smith 2017."""

import inspect
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks


@keras.saving.register_keras_serializable(package="tf_plugin")
class CyclicalLearningRate(keras.optimizers.schedules.LearningRateSchedule):
    """A learning rate that rises and falls in straight lines (Smith 2017).

    Args:
        initial_learning_rate: The rate at the start and the end of each cycle.
        maximal_learning_rate: The rate in the middle of a cycle, before scaling.
        step_size: Half the length of a cycle, in batches.
        scale_fn: Scales the height of the rise. It takes a float tensor. To save the schedule,
            register it with `keras.saving.register_keras_serializable`.
        scale_mode: `"cycle"` gives `scale_fn` the cycle's number, from 1, and `"iterations"` the
            step's, from 0.
        name: A name for its ops.

    Raises:
        ValueError: If a number is out of range, or the mode is unknown.

    Examples:
        >>> rate = tf_plugin.optimizers.CyclicalLearningRate(1.0, 4.0, 1, lambda cycle: 1 / cycle)
        >>> [float(rate(step)) for step in range(6)]
        [1.0, 4.0, 1.0, 2.5, 1.0, 2.0]
    """

    def __init__(
        self,
        initial_learning_rate: float,
        maximal_learning_rate: float,
        step_size: float,
        scale_fn: Callable[[tf.Tensor], Any],
        scale_mode: str = "cycle",
        name: str = "CyclicalLearningRate",
    ) -> None:
        self.initial_learning_rate = _checks.not_negative(
            "initial_learning_rate", initial_learning_rate
        )
        self.maximal_learning_rate = _checks.not_negative(
            "maximal_learning_rate", maximal_learning_rate
        )
        self.step_size = _checks.positive("step_size", step_size)
        self.scale_fn = scale_fn
        self.scale_mode = _checks.choice("scale_mode", scale_mode, ("cycle", "iterations"))
        self.name = name

    def __call__(self, step: Any) -> tf.Tensor:
        dtype = keras.config.floatx()
        with tf.name_scope(self.name or "CyclicalLearningRate"):
            step = tf.cast(tf.convert_to_tensor(step, dtype_hint=tf.float64), tf.float64)
            cycle = step // (2 * self.step_size) + 1
            height = tf.cast(1 - tf.abs(step / self.step_size % 2 - 1), dtype)
            scale = self.scale_fn(tf.cast(cycle if self.scale_mode == "cycle" else step, dtype))
            rise = self.maximal_learning_rate - self.initial_learning_rate
            return self.initial_learning_rate + rise * height * tf.cast(scale, dtype)

    def get_config(self) -> dict[str, Any]:
        ours = next(cls for cls in type(self).__mro__ if cls.__module__ == __name__)
        return {name: getattr(self, name) for name in inspect.signature(ours).parameters}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        if isinstance(config.get("scale_fn"), dict):
            config = config | {
                "scale_fn": keras.saving.deserialize_keras_object(config["scale_fn"])
            }
        return cls(**config)


@keras.saving.register_keras_serializable(package="tf_plugin")
class TriangularCyclicalLearningRate(CyclicalLearningRate):
    """A `CyclicalLearningRate` whose cycles are all alike.

    Args:
        initial_learning_rate: The rate at the start and the end of each cycle.
        maximal_learning_rate: The rate in the middle of a cycle, before scaling.
        step_size: Half the length of a cycle, in batches.
        scale_mode: Whether the scaling counts each `"cycle"`, or `"iterations"`.
        name: A name for its ops.

    Examples:
        >>> rate = tf_plugin.optimizers.TriangularCyclicalLearningRate(1.0, 5.0, 1)
        >>> [float(rate(step)) for step in range(4)]
        [1.0, 5.0, 1.0, 5.0]
    """

    def __init__(
        self,
        initial_learning_rate: float,
        maximal_learning_rate: float,
        step_size: float,
        scale_mode: str = "cycle",
        name: str = "TriangularCyclicalLearningRate",
    ) -> None:
        rates = initial_learning_rate, maximal_learning_rate
        super().__init__(*rates, step_size, lambda _: 1.0, scale_mode, name)


@keras.saving.register_keras_serializable(package="tf_plugin")
class Triangular2CyclicalLearningRate(CyclicalLearningRate):
    """A `CyclicalLearningRate` whose rise is halved after each cycle.

    Args:
        initial_learning_rate: The rate at the start and the end of each cycle.
        maximal_learning_rate: The rate in the middle of a cycle, before scaling.
        step_size: Half the length of a cycle, in batches.
        scale_mode: Whether the scaling counts each `"cycle"`, or `"iterations"`.
        name: A name for its ops.

    Examples:
        >>> rate = tf_plugin.optimizers.Triangular2CyclicalLearningRate(1.0, 5.0, 1)
        >>> [float(rate(step)) for step in range(4)]
        [1.0, 5.0, 1.0, 3.0]
    """

    def __init__(
        self,
        initial_learning_rate: float,
        maximal_learning_rate: float,
        step_size: float,
        scale_mode: str = "cycle",
        name: str = "Triangular2CyclicalLearningRate",
    ) -> None:
        rates = initial_learning_rate, maximal_learning_rate
        super().__init__(*rates, step_size, lambda cycle: 0.5 ** (cycle - 1), scale_mode, name)


@keras.saving.register_keras_serializable(package="tf_plugin")
class ExponentialCyclicalLearningRate(CyclicalLearningRate):
    """A `CyclicalLearningRate` whose rise shrinks by a factor at each step.

    Args:
        initial_learning_rate: The rate at the start and the end of each cycle.
        maximal_learning_rate: The rate in the middle of a cycle, before scaling.
        step_size: Half the length of a cycle, in batches.
        scale_mode: Whether the scaling counts each `"cycle"`, or `"iterations"`.
        gamma: The factor.
        name: A name for its ops.

    Examples:
        >>> rate = tf_plugin.optimizers.ExponentialCyclicalLearningRate(1.0, 5.0, 1, gamma=0.5)
        >>> [float(rate(step)) for step in range(4)]
        [1.0, 3.0, 1.0, 1.5]
    """

    def __init__(
        self,
        initial_learning_rate: float,
        maximal_learning_rate: float,
        step_size: float,
        scale_mode: str = "iterations",
        gamma: float = 1.0,
        name: str = "ExponentialCyclicalLearningRate",
    ) -> None:
        self.gamma = _checks.positive("gamma", gamma)
        rates = initial_learning_rate, maximal_learning_rate
        super().__init__(*rates, step_size, lambda count: self.gamma**count, scale_mode, name)
