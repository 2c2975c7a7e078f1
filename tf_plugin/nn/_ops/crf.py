"""The normaliser and the best path of a linear-chain CRF; cc/core/nn/crf.h has their meaning.

Potentials are `[batch, steps, tags]`, transitions `[from, to]`, and lengths and tags are int64.
"""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._native import exports
from tf_plugin._tf import graphs
from tf_plugin.nn._ops import common


def _where(condition: tf.Tensor, value: tf.Tensor, otherwise: Any) -> tf.Tensor:
    """The condition covers the first axes of the value, and `otherwise` may be a number."""
    condition = condition[(..., *[None] * (value.shape.rank - condition.shape.rank))]
    return exports.where(condition, value, tf.convert_to_tensor(otherwise, value.dtype))


def counted_steps(lengths: tf.Tensor, sequences: tf.Tensor) -> tf.Tensor:
    return tf.range(tf.shape(sequences, tf.int64)[1]) < lengths[:, None]


def scan(
    step: Callable[[Any, tf.Tensor], Any], start: Any, inputs: tf.Tensor, counted: tf.Tensor
) -> tuple[Any, Any]:
    """The states after each step, and after all. A step that is not counted changes nothing."""

    def steps_first(x: tf.Tensor) -> tf.Tensor:
        return tf.transpose(x, [1, 0, *range(2, x.shape.rank)])

    def with_spare_step(x: tf.Tensor) -> tf.Tensor:  # `tf.scan` needs at least one.
        return tf.concat([x, tf.zeros(tf.concat([[1], tf.shape(x)[1:]], 0), x.dtype)], 0)

    def advance(state: Any, given: list[tf.Tensor]) -> Any:
        def kept(new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
            return tf.ensure_shape(_where(given[1], new, old), old.shape)

        return tf.nest.map_structure(kept, step(state, given[0]), state)

    sequences = [with_spare_step(steps_first(x)) for x in (_where(counted, inputs, 0), counted)]
    states = tf.scan(advance, sequences, start)
    each = tf.nest.map_structure(lambda x: steps_first(x[:-1]), states)
    return each, tf.nest.map_structure(lambda x: x[-1], states)


def _largest(scores: tf.Tensor) -> tf.Tensor:
    """A constant to take out of each row, which is 0 if all of the row is forbidden."""
    largest = tf.stop_gradient(tf.reduce_max(scores, -1))
    return _where(largest != -math.inf, largest, 0)


def log_sum_exp(scores: tf.Tensor) -> tf.Tensor:
    """Where all is forbidden its gradient is 0, and that of TensorFlow's is NaN."""
    largest = _largest(scores)
    total = tf.reduce_sum(tf.exp(scores - largest[..., None]), -1)
    return _where(total != 0, tf.math.log(_where(total != 0, total, 1)) + largest, -math.inf)


def after_moves(scores: tf.Tensor, transitions: tf.Tensor) -> tf.Tensor:
    """The score of each move, as `[batch, to, from]`."""
    return scores[:, None, :] + tf.transpose(transitions)


def follow(pointers: tf.Tensor, tag: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
    """The tags that `[batch, steps, tags]` pointers lead to, one step after another."""

    def step(tag: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.reduce_sum(_where(_is_tag(tag, row), row, 0), -1), tf.int64)

    # A GPU would take integers apart on the host.
    return scan(step, tag, tf.cast(pointers, tf.float32), counted)[0]


def _is_tag(tags: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    return tags[..., None] == tf.range(tf.shape(rows, tf.int64)[-1])


def refuse_other_tags(
    result: tf.Tensor, tags: tf.Tensor, counted: tf.Tensor, rows: tf.Tensor
) -> tf.Tensor:
    """Requires tags that index `rows`. Code under XLA cannot raise, so there the result is NaN."""
    last = tf.shape(rows, tf.int64)[-1] - 1
    valid = tf.reduce_all(~counted | ((tags >= 0) & (tags <= last)), 1)
    checks = graphs.require(tf.reduce_all(valid), "tags must be from 0 to", last)
    return graphs.after(checks, _where(valid, result, math.nan))


def tag_scores(potentials: tf.Tensor, tags: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
    """The potential of each step's tag."""
    return tf.reduce_sum(_where(_is_tag(tags, potentials) & counted[..., None], potentials, 0), -1)


def move_scores(transitions: tf.Tensor, tags: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
    """The score of the move into each step's tag, which is 0 for the first."""
    tags = tf.maximum(tf.minimum(tags, tf.shape(transitions, tf.int64)[0] - 1), 0)
    scores = tf.gather_nd(transitions, tf.stack([tags[:, :-1], tags[:, 1:]], -1))
    first = tf.zeros_like(tags[:, :1], transitions.dtype)
    return tf.concat([first, _where(counted[:, 1:], scores, 0)], 1)


def step_scores(
    potentials: tf.Tensor, transitions: tf.Tensor, tags: tf.Tensor, counted: tf.Tensor
) -> tf.Tensor:
    return tag_scores(potentials, tags, counted) + move_scores(transitions, tags, counted)


def _lowered(scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Scores near 0 keep their precision, however long the sequence."""
    gain = _largest(scores)
    return scores - gain[:, None], gain


def _first_step(potentials: tf.Tensor, counted: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return _lowered(tf.reduce_sum(_where(counted[:, :1], potentials[:, :1], 0), 1))


def _log_norm(
    potentials: tf.Tensor, transitions: tf.Tensor, lengths: tf.Tensor, tags: tf.Tensor
) -> tf.Tensor:
    def step(state: tuple[tf.Tensor, tf.Tensor], row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return _lowered(log_sum_exp(after_moves(state[0], transitions)) + row)

    counted = counted_steps(lengths, potentials)
    start = _first_step(potentials, counted)
    (_, gains), (last, _) = scan(step, start, potentials[:, 1:], counted[:, 1:])
    gains = tf.concat([start[1][:, None], _where(counted[:, 1:], gains, 0)], 1)
    rest = _where(tf.reduce_any(counted, 1), log_sum_exp(last), 0)
    if not common.is_given(tags):
        return tf.reduce_sum(gains, 1) + rest
    loss = tf.reduce_sum(gains - step_scores(potentials, transitions, tags, counted), 1) + rest
    return refuse_other_tags(loss, tags, counted, potentials)


def _log_norm_backward(*given: tf.Tensor) -> list[tf.Tensor]:
    return common.pull_back(lambda *scores: _log_norm(*scores, *given[2:4]), given[:2], given[4])


def _log_norm_gradient(op: Any, upstream: Any) -> list[tf.Tensor | None]:
    upstream = common.dense_upstream(upstream, op.outputs[0])
    return [*_BACKWARD(*common.inputs_of(op), upstream), None, None]


def _best_path(
    potentials: tf.Tensor, transitions: tf.Tensor, counted: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The tags, and for each sequence 0 if it has a best path, or else -inf or NaN."""

    def step(state: tuple[tf.Tensor, tf.Tensor], row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        moves = after_moves(state[0], transitions)
        return _lowered(tf.reduce_max(moves, -1) + row)[0], tf.argmax(moves, -1)

    first = _first_step(potentials, counted)[0]
    start = first, tf.zeros_like(first, tf.int64)
    (_, pointers), (last, _) = scan(step, start, potentials[:, 1:], counted[:, 1:])
    last_tag = tf.argmax(last, -1)
    earlier = follow(pointers[:, ::-1], last_tag, counted[:, 1:][:, ::-1])[:, ::-1]
    tags = tf.concat([earlier, last_tag[:, None]], 1)[:, : tf.shape(counted)[1]]
    valid = tf.reduce_all((potentials < math.inf) | ~counted[..., None], [1, 2])
    valid &= tf.reduce_all(transitions < math.inf) | ~tf.reduce_any(counted[:, 1:], 1)
    outcome = _where(valid, tf.reduce_max(last, -1), math.nan)
    return _where(counted & (outcome == 0)[:, None], tags, 0), outcome


def _decode(potentials: tf.Tensor, transitions: tf.Tensor, lengths: tf.Tensor) -> list[tf.Tensor]:
    counted = counted_steps(lengths, potentials)
    tags, outcome = _best_path(tf.stop_gradient(potentials), tf.stop_gradient(transitions), counted)
    scores = tf.reduce_sum(step_scores(potentials, transitions, tags, counted), 1)
    return [tf.cast(tags, tf.int32), exports.where(outcome == 0, scores, outcome)]


def _decode_gradient(op: Any, _: Any, upstream: Any) -> list[tf.Tensor | None]:
    *scores, lengths = common.inputs_of(op)
    tags, best = tf.cast(op.outputs[0], tf.int64), op.outputs[1]
    counted = counted_steps(lengths, tags) & tf.math.is_finite(best)[:, None]

    def path_score(potentials: tf.Tensor, transitions: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(step_scores(potentials, transitions, tags, counted), 1)

    return [*common.pull_back(path_score, scores, common.dense_upstream(upstream, best)), None]


_BACKWARD = common.gradient_op("CrfLogNormGrad", _log_norm_backward)
LOG_NORM = _native.NativeOp("CrfLogNorm", _log_norm, _log_norm_gradient)
DECODE = _native.NativeOp("CrfDecode", _decode, _decode_gradient)
