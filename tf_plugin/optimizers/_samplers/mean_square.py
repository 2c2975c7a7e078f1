"""pSGLD's default V: a mean over the whole chain, from which outliers are taken out again.

A V that forgets faster than the chain moves depends on the current weights, which biases the chain.
`scalars` are those of a `Step`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin._tf import graphs
from tf_plugin.optimizers._samplers import rules, updates
from tf_plugin.optimizers._samplers.steps import Operand, Step, summed_rows

Scalars = Mapping[str, tf.Tensor]

_SHORTEST_MEMORY = 100
_LONGEST_MEMORY = 1_000_000  # Much beyond it, float32 would round the newest square away.
_STEPS_PER_REVIEW = 256


def apply(step: Step, operands: Sequence[Operand]) -> Any:
    """Takes a step of pSGLD. With a `rho`, that is the published rule."""
    if "rho" in step.scalars:
        return updates.apply(step, operands)
    done = updates.apply(_scheduled(step), operands)
    with tf.control_dependencies([] if done is None else [done]):
        return _review_if_due(step, operands)


def next_state(step: Step, loss_gradient: tf.Tensor, *operands: Any) -> list[tf.Tensor]:
    """As `rules.next_state`, with a review that has no branch, for a fused pass."""
    if "rho" in step.scalars:
        return rules.next_state(step, *operands)
    weights, squares = rules.next_state(_scheduled(step), *operands)
    reviewed = _raised(_lowered(squares, loss_gradient, step.scalars), step.scalars)
    return [weights, tf.where(_review_is_due(step.scalars), reviewed, squares)]


def _scheduled(step: Step) -> Step:
    """The step with the `rho` and `epsilon` that its number calls for."""
    count = tf.cast(step.scalars["step"], tf.float64) + 1
    memory = tf.minimum(tf.maximum(count, _SHORTEST_MEMORY), _LONGEST_MEMORY)
    epsilon = step.scalars["epsilon"] + _first_gradient(step.scalars)
    return step._replace(scalars={**step.scalars, "rho": 1 - 1 / memory, "epsilon": epsilon})


def _review_is_due(scalars: Scalars) -> tf.Tensor:
    step, freeze_after = scalars["step"], scalars["freeze_after"]
    return tf.equal(step % _STEPS_PER_REVIEW, 0) & ((freeze_after < 0) | (step < freeze_after))


def _raised(mean_square: tf.Tensor, scalars: Scalars) -> tf.Tensor:
    """After the first step, a gradient near zero must not leave a weight with huge steps."""
    return tf.maximum(mean_square, tf.cast(_first_gradient(scalars) ** 2, mean_square.dtype))


def _lowered(mean_square: tf.Tensor, gradient: tf.Tensor, scalars: Scalars) -> tf.Tensor:
    """Lowers V where the gradient of the loss is far below its root.

    A sound V meets such a gradient by chance. So it goes only halfway, on a log scale, to a bound
    that widens as the chain grows. A gradient of zero tells nothing: the weight may be unused.
    """
    dtype = mean_square.dtype
    prior_pull = 1 / (scalars["data_size"] * scalars["prior_stddev"])
    size = tf.abs(tf.cast(gradient, dtype)) + tf.cast(scalars["epsilon"] + prior_pull, dtype)
    bound = size * (tf.cast(scalars["step"], dtype) / _STEPS_PER_REVIEW)
    root = tf.where(tf.math.is_inf(mean_square), bound, tf.sqrt(mean_square))
    tells = tf.not_equal(gradient, 0) & (scalars["step"] > 0)
    return tf.where(tells, tf.minimum(mean_square, root * bound), mean_square)


def _first_gradient(scalars: Scalars) -> tf.Tensor:
    """On the first step, the usual gradient of a weight of standard deviation 1. Later, 0."""
    first = tf.cast(tf.equal(scalars["step"], 0), tf.float64)
    return first * scalars["temperature"] / scalars["data_size"]


def _review_if_due(step: Step, operands: Sequence[Operand]) -> Any:
    def review() -> tf.Tensor:
        done: list[Any] = []
        for operand in operands:
            # In turn, so that only one variable's temporaries exist at a time.
            with tf.control_dependencies(done):
                done = [_review(step, operand)]
        with tf.control_dependencies(done):
            return tf.constant(False)

    due = _review_is_due(step.scalars)
    if tf.executing_eagerly():
        return review() if due else None
    if graphs.tracing_for_xla():  # XLA would compute both sides of a branch at every step.
        return tf.while_loop(tf.identity, lambda _: [review()], [due])
    # As one call, since a graph visits every op of a branch that it does not take.
    call = tf.function(review, autograph=False, experimental_attributes={"_noinline": True})
    return tf.cond(due, call, lambda: due)


def _review(step: Step, operand: Operand) -> Any:
    slot, gradient, scalars = operand.slot, operand.gradient, step.scalars
    assert slot is not None
    if not operand.sparse:
        return slot.assign(_raised(_lowered(slot.value(), gradient, scalars), scalars))
    rows = _lowered(tf.gather(slot, gradient.indices), summed_rows(operand), scalars)
    done = slot.scatter_update(tf.IndexedSlices(_raised(rows, scalars), gradient.indices))
    with tf.control_dependencies([done]):
        return done if step.lazy else slot.assign(_raised(slot.value(), scalars))
