"""The samplers' update rules, for every route but the native kernels."""

from typing import Any

import tensorflow as tf

from tf_plugin.optimizers._samplers.steps import Step, as_dtype, slot_dtype


def next_state(
    step: Step, gradient: tf.Tensor, noise: tf.Tensor, weights: Any, slot: Any = None
) -> list[tf.Tensor]:
    """The next weights, and any slot, in at least 32 bits. `gradient` includes the prior's pull."""

    def wide(value: Any) -> tf.Tensor:
        return tf.cast(value, slot_dtype(weights))

    s, g, rate = step.scalars, wide(gradient), step.scalars["learning_rate"]
    friction, temperature, data_size = (
        as_dtype(x, rate.dtype)
        for x in (1 - s.get("momentum", 0), s["temperature"], s["data_size"])
    )
    variance = 2 * friction * rate * temperature / data_size
    rate, jitter = wide(rate), wide(tf.sqrt(variance)) * wide(noise)

    if step.sampler == "PSGLD":
        decayed = wide(s["rho"]) * slot + wide(1 - s["rho"]) * (g * g)
        frozen = (s["freeze_after"] >= 0) & (s["step"] >= s["freeze_after"])
        slot = tf.where(frozen, slot, tf.where(tf.equal(s["step"], 0), g * g, decayed))
        preconditioner = 1 / (wide(s["epsilon"]) + tf.sqrt(slot))
        rate, jitter = rate * preconditioner, tf.sqrt(preconditioner) * jitter
    change = jitter - rate * g
    if step.sampler == "SGHMC":
        change = slot = wide(s["momentum"]) * slot + change
    return [wide(weights) + change, *([] if slot is None else [slot])]
