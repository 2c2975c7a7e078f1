"""One pSGLD step on a list of variables, in its native and portable forms."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tf_plugin import _compat, _native
from tf_plugin.optimizers import _noise


class Step(NamedTuple):
    """The scalar inputs of `ApplyPSGLD`: six of float64, then three of int64."""

    learning_rate: tf.Tensor
    temperature: tf.Tensor
    data_size: tf.Tensor
    prior_stddev: tf.Tensor
    rho: tf.Tensor
    epsilon: tf.Tensor
    freeze_after: tf.Tensor
    seed: tf.Tensor
    step: tf.Tensor


class Operand(NamedTuple):
    variable: tf.Variable
    mean_square: tf.Variable
    gradient: tf.Tensor
    variable_id: int


def apply_psgld(step: Step, operands: Sequence[Operand]) -> None:
    devices = {operand.variable.device for operand in operands}
    native_on = {device: _native.use_native(device) for device in sorted(devices)}
    portable = [operand for operand in operands if not native_on[operand.variable.device]]
    if portable:
        _apply_portable(step, portable)
    # An op can reach the variables of one device only.
    for device in (device for device, native in native_on.items() if native):
        _apply_native(step, [operand for operand in operands if operand.variable.device == device])


def _apply_native(step: Step, operands: Sequence[Operand]) -> None:
    _native.ops.ApplyPSGLD(
        var=[operand.variable.handle for operand in operands],
        mean_square=[operand.mean_square.handle for operand in operands],
        grad=[operand.gradient for operand in operands],
        variable_ids=[operand.variable_id for operand in operands],
        **step._asdict(),
    )


def _apply_portable(step: Step, operands: Sequence[Operand]) -> None:
    # Every new value comes before the first assignment, so a bad input changes nothing.
    with tf.control_dependencies(_check_schedules(step)):
        results = [_next_state(step, operand) for operand in operands]
    with tf.control_dependencies(tf.nest.flatten(results)):
        for operand, (weights, mean_square) in zip(operands, results, strict=True):
            operand.variable.assign(weights, read_value=False)
            operand.mean_square.assign(mean_square, read_value=False)


def _check_schedules(step: Step) -> list[tf.Operation]:
    if _compat.tracing_for_xla():  # Compiled code cannot raise.
        return []
    return [
        tf.debugging.Assert(
            tf.math.is_finite(value) & (value >= 0),
            [f"{name} must be finite and not negative; got", value],
        )
        for name, value in [
            ("learning_rate", step.learning_rate),
            ("temperature", step.temperature),
        ]
    ]


def _next_state(step: Step, operand: Operand) -> tuple[tf.Tensor, tf.Tensor]:
    def wide(value: tf.Tensor) -> tf.Tensor:
        return tf.cast(value, operand.mean_square.dtype)

    weights, old = wide(operand.variable.value()), operand.mean_square.value()
    gradient = wide(tf.ensure_shape(operand.gradient, operand.variable.shape))
    prior_pull = wide(1 / (step.data_size * step.prior_stddev**2))
    g = gradient + tf.math.multiply_no_nan(weights, prior_pull)

    decayed = wide(step.rho) * old + wide(1 - step.rho) * (g * g)
    frozen = (step.freeze_after >= 0) & (step.step >= step.freeze_after)
    mean_square = tf.where(frozen, old, tf.where(tf.equal(step.step, 0), g * g, decayed))
    preconditioner = 1 / (wide(step.epsilon) + tf.sqrt(mean_square))

    shape = tf.shape(weights, out_type=tf.int64)
    noise = wide(_noise.standard_normal(shape, step.seed, step.step, operand.variable_id))
    noise_scale = wide(tf.sqrt(2 * step.learning_rate * step.temperature / step.data_size))
    jitter = tf.sqrt(preconditioner) * (noise_scale * noise)
    weights += jitter - wide(step.learning_rate) * preconditioner * g
    return tf.cast(weights, operand.variable.dtype), mean_square
