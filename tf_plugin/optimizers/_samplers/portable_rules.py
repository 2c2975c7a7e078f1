"""A sampler's step in stock TensorFlow ops."""

import math
from collections.abc import Sequence

import tensorflow as tf

from tf_plugin._tf import graphs
from tf_plugin.optimizers._samplers import portable_noise, rules
from tf_plugin.optimizers._samplers.steps import Operand, Step, slot_dtype, summed_rows


def apply(step: Step, operands: Sequence[Operand]) -> tf.Operation | None:
    def lazy(operand: Operand) -> bool:
        return step.lazy and operand.sparse

    # Every new value comes before the first assignment, so a bad input changes nothing.
    with tf.control_dependencies(_checks(step, operands)):
        results = [(_touched_rows if lazy(op) else _whole)(step, op) for op in operands]
    done = []
    with tf.control_dependencies(tf.nest.flatten(results)):
        for operand, state in zip(operands, results, strict=True):
            for variable, wide in zip(_state(operand), state, strict=True):
                value = tf.cast(wide, variable.dtype)
                if lazy(operand):
                    rows = tf.IndexedSlices(value, operand.gradient.indices)
                    done.append(variable.scatter_update(rows))
                else:
                    done.append(variable.assign(value, read_value=False))
    return None if tf.executing_eagerly() else tf.group(done)


def _checks(step: Step, operands: Sequence[Operand]) -> list[tf.Operation]:
    checks = []
    for name in ("learning_rate", "temperature"):
        value = step.scalars[name]
        valid = tf.math.is_finite(value) & (value >= 0)
        checks += graphs.require(valid, f"{name} must be finite and not negative; got", value)
    for operand in (operand for operand in operands if operand.sparse):
        indices, rows = operand.gradient.indices, operand.variable.shape[0]
        message = f"indices must be among the {rows} rows of {operand.variable.name}; got"
        checks += graphs.require((indices >= 0) & (indices < rows), message, indices)
    return checks


def _state(operand: Operand) -> list[tf.Variable]:
    return [variable for variable in (operand.variable, operand.slot) if variable is not None]


def _whole(step: Step, operand: Operand) -> list[tf.Tensor]:
    gradient, shape = operand.gradient, operand.variable.shape
    if operand.sparse:
        values = tf.cast(gradient.values, slot_dtype(operand.variable))
        gradient = tf.math.unsorted_segment_sum(values, gradient.indices, shape[0])
    state = [variable.value() for variable in _state(operand)]
    return dense_step(step, operand.variable_id, tf.ensure_shape(gradient, shape), *state)


def dense_step(
    step: Step, variable_id: int, gradient: tf.Tensor, *state: tf.Tensor
) -> list[tf.Tensor]:
    """From a variable's weights and any slot, to their next values."""
    stream = step.scalars["seed"], step.scalars["step"], variable_id
    noise = portable_noise.standard_normal(tf.shape(state[0], out_type=tf.int64), *stream)
    return _next_state(step, gradient, noise, *state)


def _touched_rows(step: Step, operand: Operand) -> list[tf.Tensor]:
    rows, row_shape = operand.gradient.indices, operand.variable.shape[1:]
    row_size = math.prod(row_shape)
    elements = rows[:, None] * row_size + tf.range(row_size, dtype=tf.int64)
    stream = step.scalars["seed"], step.scalars["step"], operand.variable_id
    noise = tf.reshape(
        portable_noise.standard_normal_at(elements, *stream), [tf.size(rows), *row_shape]
    )
    state = [tf.gather(variable, rows) for variable in _state(operand)]
    return _next_state(step, summed_rows(operand), noise, *state)


def _next_state(
    step: Step, gradient: tf.Tensor, noise: tf.Tensor, *state: tf.Tensor
) -> list[tf.Tensor]:
    dtype, scalars = slot_dtype(state[0]), step.scalars
    pull = tf.cast(1 / (scalars["data_size"] * scalars["prior_stddev"] ** 2), dtype)
    gradient = tf.cast(gradient, dtype) + tf.math.multiply_no_nan(tf.cast(state[0], dtype), pull)
    return rules.next_state(step, gradient, noise, *state)
