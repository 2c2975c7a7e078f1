"""The parts of a Keras optimizer's step, each for one variable.

They are ordinary TensorFlow code. To fuse them they are traced, and otherwise they are run.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf


@dataclasses.dataclass
class Job:
    """One variable's part of a step."""

    variable: Any  # As the optimizer was given it.
    value: tf.Variable  # What holds its values on this device.
    gradient: Any = None
    stages: tuple["Stage", ...] = ()
    lazy: bool = False  # Whether only the rows of its sparse gradient change.


@dataclasses.dataclass
class Work:
    """A job while its stages run."""

    variable: Any
    value: tf.Variable
    gradient: Any  # It is dense, and each stage may replace it.
    scalars: Mapping[str, Any]  # The same for all variables, such as the learning rate.
    touched: Callable[[], tf.Tensor] | None  # For a sparse gradient, gives the mask of its rows.
    # While it is traced, stands in for a draw of noise. It takes the draw's number and dtype.
    noise: Callable[[int, tf.DType], tf.Tensor] | None = None
    draws: int = 0
    total: tf.Tensor | None = None  # A scalar that is summed over the variables.
    scope: Any = dataclasses.field(default_factory=contextlib.nullcontext)  # Its stages run in it.

    def scalar(self, name: str) -> tf.Tensor:
        return tf.cast(self.scalars[name], self.gradient.dtype)


Stage = Callable[[Any, Work], None]


def _accumulator(optimizer: Any, work: Work) -> Any:
    return optimizer._accumulated_gradients[optimizer._get_variable_index(work.value)]


def loss_scaling(_: Any, work: Work) -> None:
    work.gradient = work.gradient / work.scalar("loss_scale")


def accumulation(optimizer: Any, work: Work) -> None:
    optimizer.assign_add(_accumulator(optimizer, work), work.gradient)


def accumulated_mean(optimizer: Any, work: Work) -> None:
    earlier = tf.cast(_accumulator(optimizer, work).value, work.gradient.dtype)
    work.gradient = (work.gradient + earlier) / optimizer.gradient_accumulation_steps


def accumulator_reset(optimizer: Any, work: Work) -> None:
    if (accumulator := _accumulator(optimizer, work)) is not None:
        optimizer.assign(accumulator, tf.zeros_like(accumulator.value))


def clipping(optimizer: Any, work: Work) -> None:
    (work.gradient,) = optimizer._clip_gradients([work.gradient])


def global_clipping(_: Any, work: Work) -> None:
    work.gradient = work.gradient * work.scalar("clip_scale")


def weight_decay(optimizer: Any, work: Work) -> None:
    optimizer._apply_weight_decay([work.variable])


def update_step(optimizer: Any, work: Work) -> None:
    optimizer._update_one(work)


def moving_average(optimizer: Any, work: Work) -> None:
    averages = optimizer._model_variables_moving_average
    if (average := averages[optimizer._get_variable_index(work.value)]) is not None:
        kept = tf.cast(tf.not_equal(optimizer.iterations, 0), work.value.dtype)
        kept *= optimizer.ema_momentum
        optimizer.assign(average, kept * average.value + (1 - kept) * work.value)


def squared_norm(_: Any, work: Work) -> None:
    work.total = tf.reduce_sum(tf.square(widened(work.gradient)))


def finiteness(_: Any, work: Work) -> None:
    """The total is 0 if every element is finite, and otherwise NaN."""
    work.total = tf.reduce_sum(widened(work.gradient - work.gradient))


def as_scalar(value: Any) -> tf.Tensor:
    tensor = tf.convert_to_tensor(value, dtype_hint=wide_dtype(keras.config.floatx()))
    tensor = widened(tensor) if tensor.dtype.is_floating else tensor
    return tensor if tensor.shape.rank == 0 else tf.reshape(tensor, [])


def wide_dtype(dtype: Any) -> tf.DType:
    return tf.float64 if dtype == tf.float64 else tf.float32


def widened(tensor: tf.Tensor) -> tf.Tensor:
    return tf.cast(tensor, wide_dtype(tensor.dtype))
