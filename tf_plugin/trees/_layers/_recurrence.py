"""Runs any cell over a batch of trees, in stock ops that TensorFlow differentiates itself."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._native import exports
from tf_plugin._tf import graphs
from tf_plugin.trees._layers import _faults, _schedule

_FLAT_LANES = 8


class Recurrence(NamedTuple):
    """A cell, as two functions of tensors that have a row for each node."""

    # Computes nodes' results from their inputs and the messages that they received.
    step: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
    # Computes messages from the receivers' inputs and the senders' results.
    send: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
    result_size: int
    message_size: int
    up: bool
    # Messages going up lie side by side in this many slots, or by default are added up.
    arity: int | None = None


class _Links(NamedTuple):
    """How the nodes are linked. Each tensor has an entry for each node of the flattened batch."""

    parents: tf.Tensor
    depths: tf.Tensor
    slots: tf.Tensor  # Where its message goes, among those of its parent.


class _Levels(NamedTuple):
    """The nodes in the order that the steps take them, without padding."""

    count: tf.Tensor
    sizes: tf.Tensor
    starts: tf.Tensor  # Where each level begins, after one empty level.
    order: tf.Tensor
    last_first: tf.Tensor  # The order, with the levels reversed.
    targets: tf.Tensor  # Where each node's parent lies in its own level.
    boxes: tf.Tensor  # Where its message goes, among those for its parent's level.


def _plan_levels(cell: Recurrence, links: _Links) -> _Levels:
    real, count = links.depths >= 0, tf.reduce_max(tf.concat([links.depths, [0]], 0)) + 1
    steps = tf.where(real, count - 1 - links.depths if cell.up else links.depths, count)
    sizes = tf.math.unsorted_segment_sum(tf.ones_like(steps), steps, count + 1)[:-1]
    starts, total = tf.concat([[0, 0], tf.cumsum(sizes)], 0), tf.reduce_sum(sizes)
    order = tf.argsort(steps, stable=True)[:total]
    last_first = tf.argsort(tf.where(real, -steps, 1), stable=True)[:total]
    targets = tf.gather(_schedule.ranks_among_equals(steps), tf.maximum(links.parents, 0))
    targets = tf.gather(tf.where(links.parents >= 0, targets, 0), order)
    boxes = targets * (cell.arity or 1) + tf.gather(links.slots, order)
    # As int64, these go to a GPU once and stay there.
    indices = (tf.cast(x, tf.int64) for x in (order, last_first, targets, boxes))
    return _Levels(count, tf.cast(sizes, tf.int64), starts, *indices)


def _by_levels(cell: Recurrence, inputs: tf.Tensor, links: _Links) -> tf.Tensor:
    """Runs the cell with one loop step for each depth.

    A level gets messages only from the level before, and inputs and results pass through stacks.
    Time and memory are therefore linear, for the gradient too.
    """
    with _native.on_the_host():
        count, sizes, starts, order, last_first, targets, boxes = _plan_levels(cell, links)
        size, last_sizes_first = tf.size(links.depths), sizes[::-1]
    dtype, input_shape, result_shape = inputs.dtype, [-1, inputs.shape[1]], [-1, cell.result_size]
    waiting = tf.raw_ops.TensorListSplit(
        tensor=tf.gather(inputs, last_first), element_shape=input_shape, lengths=last_sizes_first
    )

    def advance(step: tf.Tensor, waiting: tf.Tensor, done: tf.Tensor, last: tf.Tensor) -> Any:
        waiting, own = tf.raw_ops.TensorListPopBack(
            input_handle=waiting, element_shape=input_shape, element_dtype=dtype
        )
        own = tf.ensure_shape(own, [None, inputs.shape[1]])
        if cell.up:
            senders = slice(starts[step], starts[step + 1])
            messages = cell.send(tf.gather(own, targets[senders]), last)
            nodes, slots = tf.shape(own)[0], cell.arity or 1
            received = tf.math.unsorted_segment_sum(messages, boxes[senders], nodes * slots)
            received = tf.reshape(received, [nodes, slots * cell.message_size])
        else:
            received = cell.send(own, tf.gather(last, targets[starts[step + 1] : starts[step + 2]]))
        results = tf.ensure_shape(cell.step(own, received), [None, cell.result_size])
        done = tf.raw_ops.TensorListPushBack(input_handle=done, tensor=results)
        return step + 1, waiting, done, results

    done = tf.raw_ops.EmptyTensorList(
        element_shape=result_shape, max_num_elements=-1, element_dtype=dtype
    )
    nothing = tf.zeros([0 if cell.up else 1, cell.result_size], dtype)
    _, _, done, _ = tf.while_loop(
        lambda step, *_: step < count,
        advance,
        (0, waiting, done, nothing),
        (*[tf.TensorShape([])] * 3, tf.TensorShape([None, cell.result_size])),
    )
    results, _ = tf.raw_ops.TensorListConcatV2(
        input_handle=done,
        element_shape=result_shape,
        leading_dims=sizes,
        element_dtype=dtype,
    )
    return tf.math.unsorted_segment_sum(results, order, size)


def _by_chunks(
    cell: Recurrence, inputs: tf.Tensor, links: _Links, lanes: Any, deepest: tf.Tensor
) -> tf.Tensor:
    """Runs the cell with static shapes, as XLA needs.

    Each step takes up to `lanes` nodes of one depth. Idle lanes work on an extra node at the end.
    """
    size, slots = tf.size(links.depths), cell.arity or 1
    real = links.depths >= 0
    steps = tf.where(real, deepest - links.depths if cell.up else links.depths, deepest + 1)
    order = tf.argsort(steps, stable=True)
    total = tf.reduce_sum(tf.cast(real, tf.int32))
    steps = tf.pad(tf.gather(steps, order), [[0, 1]], constant_values=-1)
    order = tf.pad(order, [[0, 1]])
    parents = tf.concat([tf.where(links.parents >= 0, links.parents, size), [size]], 0)
    boxes = parents * slots + tf.pad(tf.clip_by_value(links.slots, 0, slots - 1), [[0, 1]])
    inputs = tf.pad(inputs, [[0, 1], [0, 0]])

    def advance(start: tf.Tensor, results: tf.Tensor, mail: tf.Tensor) -> Any:
        places = tf.minimum(start + tf.range(lanes), size)
        busy = tf.gather(steps, places) == tf.gather(steps, start)
        nodes = tf.where(busy, tf.gather(order, places), size)
        own, above = tf.gather(inputs, nodes), tf.gather(parents, nodes)
        if cell.up:
            received = tf.gather(mail, nodes[:, None] * slots + tf.range(slots))
            new = cell.step(own, tf.reshape(received, [-1, slots * cell.message_size]))
            heard = (above < size)[:, None]
            messages = tf.where(heard, cell.send(tf.gather(inputs, above), new), _zero(new))
            mail = tf.tensor_scatter_nd_add(mail, tf.gather(boxes, nodes)[:, None], messages)
        else:
            new = cell.step(own, cell.send(own, tf.gather(results, above)))
        new = tf.where(busy[:, None], new, _zero(new))
        results = tf.tensor_scatter_nd_add(results, nodes[:, None], new)
        return start + tf.reduce_sum(tf.cast(busy, tf.int32)), results, mail

    results = tf.zeros([size + 1, cell.result_size], inputs.dtype)
    mail = tf.zeros([(size + 1) * slots if cell.up else 1, cell.message_size], inputs.dtype)
    _, results, _ = tf.while_loop(
        lambda start, *_: start < total,
        advance,
        (0, results, mail),
        maximum_iterations=size // lanes + deepest + 1,
    )
    return results[:-1]


def _zero(like: tf.Tensor) -> tf.Tensor:
    return tf.zeros([], like.dtype)


def flat_rows(x: tf.Tensor, keep: tf.Tensor) -> tf.Tensor:
    """Flattens `x` to a row for each node, with zeros in the rows where `keep` is false."""
    rows = tf.reshape(x, [tf.size(keep), x.shape[-1] or tf.shape(x)[-1]])
    return exports.where(tf.reshape(keep, [-1, 1]), rows, _zero(x))


def shaped_like(parents: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    shaped = tf.reshape(rows, tf.concat([tf.shape(parents), tf.shape(rows)[1:]], 0))
    return tf.ensure_shape(shaped, parents.shape.concatenate(rows.shape[1:]))


def run(cell: Recurrence, inputs: tf.Tensor, parents: tf.Tensor) -> tf.Tensor:
    """The result of each node of the flattened batch, and zeros for padding."""
    with _native.on_the_host():
        plan = _schedule.schedule(parents, "down", cell.arity)
        depths, positions = tf.reshape(plan.levels, [-1]), tf.reshape(plan.positions, [-1])
        links = _Links(_schedule.flat_parents(parents), depths, positions * bool(cell.arity))
    if not graphs.tracing_for_xla():
        return _by_levels(cell, inputs, links)
    lanes = tf.maximum(tf.shape(parents)[0], 1) if parents.shape.rank == 2 else _FLAT_LANES
    results = _by_chunks(cell, inputs, links, lanes, tf.shape(parents)[-1])
    return _faults.poisoned(results, parents, plan.levels)
