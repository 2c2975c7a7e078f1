"""Checks `parents` and groups nodes by level."""

from typing import Any, NamedTuple

import tensorflow as tf

from tf_plugin import _checks, _native
from tf_plugin.trees._data._forest import NO_PARENT, PADDING
from tf_plugin.trees._layers import _faults

DIRECTIONS = "up", "down"


class Schedule(NamedTuple):
    """The order in which to visit the nodes of a batch, as `schedule` returns it.

    All fields are int32 tensors. All but `order` have the shape of `parents`, and are -1 for
    padding.

    Attributes:
        order: Indices into the flattened `parents`, sorted by level, with padding last.
        levels: Each node's height when going up, or its depth when going down.
        roots: The index of each node's root, within its row.
        positions: The number of siblings that come before each node.

    Examples:
        >>> plan = tf_plugin.trees.schedule([-1, 0, 0, 4, -1])
        >>> plan.roots.numpy().tolist(), plan.positions.numpy().tolist()
        ([0, 0, 0, 4, 4], [0, 0, 1, 0, 0])
    """

    order: tf.Tensor
    levels: tf.Tensor
    roots: tf.Tensor
    positions: tf.Tensor


def as_parents(parents: Any) -> tf.Tensor:
    parents = tf.convert_to_tensor(parents)
    if not parents.dtype.is_integer:
        raise TypeError(f"`parents` must be integers; got {parents.dtype.name}")
    if parents.shape.rank not in (1, 2):
        raise ValueError(
            f"`parents` must have shape [nodes] or [batch, nodes]; got {parents.shape}"
        )
    # Saturating keeps an index that is out of range from wrapping into range.
    if parents.dtype.size > 4:
        parents = tf.saturate_cast(parents, tf.int32)
    return tf.cast(parents, tf.int32)


def row_starts(parents: tf.Tensor) -> tf.Tensor:
    """Returns, for each node of the flattened batch, the index of the first node in its row."""
    width = tf.maximum(tf.shape(parents)[-1], 1)
    return tf.range(tf.size(parents)) // width * width


def flat_parents(parents: tf.Tensor) -> tf.Tensor:
    """Renumbers `parents` through the whole batch. A node with an invalid parent becomes a root."""
    flat = tf.reshape(parents, [-1])
    linked = (flat >= 0) & (flat < tf.shape(parents)[-1])
    return tf.where(linked, flat + row_starts(parents), tf.where(flat == PADDING, flat, NO_PARENT))


def ranks_among_equals(keys: tf.Tensor) -> tf.Tensor:
    """How many equal keys come before each. Keys lie in [0, size]."""
    size = tf.size(keys)
    counts = tf.math.unsorted_segment_sum(tf.ones_like(keys), keys, size + 1)
    places = tf.math.unsorted_segment_sum(tf.range(size), tf.argsort(keys, stable=True), size)
    return places - tf.gather(tf.cumsum(counts, exclusive=True), keys)


def _climb(above: tf.Tensor, values: tf.Tensor, width: tf.Tensor, combine: Any) -> Any:
    """Pointer doubling: after k rounds, `above` is the ancestor 2^k levels up, or the root."""
    return tf.while_loop(
        lambda reach, *_: reach < tf.cast(width, tf.int64),
        lambda reach, above, values: (2 * reach, tf.gather(above, above), combine(values, above)),
        (tf.constant(1, tf.int64), above, values),
        shape_invariants=(tf.TensorShape([]), above.shape, above.shape),
    )[1:]


def _portable(parents: tf.Tensor, direction: str, arity: int) -> Schedule:
    parents = as_parents(parents)
    given, flat = tf.reshape(parents, [-1]), flat_parents(parents)
    size, width = tf.size(parents), tf.shape(parents)[-1]
    linked, real = flat >= 0, flat != PADDING
    above = tf.where(linked, flat, tf.range(size))
    roots, levels = _climb(
        above, tf.cast(linked, tf.int32), width, lambda d, up: d + tf.gather(d, up)
    )
    if direction == "up":
        _, deepest = _climb(
            above,
            levels,
            width,
            lambda d, up: tf.maximum(d, tf.math.unsorted_segment_max(d, up, size)),
        )
        levels = deepest - levels
    siblings = tf.where(linked, flat, size)
    faults = {
        "has a parent that is out of range": (given < PADDING) | (given >= width),
        "has a parent that is padding": linked & ~tf.gather(real, above),
        "has no root: its parents form a cycle": tf.gather(linked, roots),
    }
    if arity:
        counts = tf.math.unsorted_segment_sum(tf.ones_like(flat), siblings, size + 1)[:-1]
        faults[f"has more children than the arity, {arity}"] = counts > arity
    real &= _faults.refuse(faults, width if parents.shape.rank == 2 else None)
    per_node = (
        levels,
        roots - row_starts(parents),
        tf.where(linked, ranks_among_equals(siblings), 0),
    )
    return Schedule(
        tf.argsort(tf.where(real, levels, size), stable=True),
        *(tf.reshape(tf.where(real, values, -1), tf.shape(parents)) for values in per_node),
    )


def schedule(parents: Any, direction: str = "up", arity: int | None = None) -> Schedule:
    """Checks a batch of trees and groups its nodes by level, for a loop of your own.

    A node depends only on nodes of lower levels, so a whole level can be computed at once.

    Args:
        parents: Integers of shape `[nodes]` or `[trees, nodes]`: the index of each node's parent,
            -1 for a root, or -2 for padding.
        direction: `"up"` puts the leaves at level 0, and `"down"` puts the roots there.
        arity: The most children that a node may have. By default there is no limit.

    Returns:
        A `Schedule` of `order`, `levels`, `roots` and `positions`.

    Raises:
        tf.errors.InvalidArgumentError: If a parent is out of range, there is a cycle, or a node
            has more than `arity` children. The message names the node. Under XLA the portable
            form cannot raise an error, and sets every level to -1 instead.

    Examples:
        >>> plan = tf_plugin.trees.schedule([-1, 0, 0, 4, -1])
        >>> plan.levels.numpy().tolist(), plan.order.numpy().tolist()
        ([1, 0, 0, 0, 1], [1, 2, 3, 0, 4])
    """
    parents, direction = as_parents(parents), _checks.choice("direction", direction, DIRECTIONS)
    limit = _checks.optional_integer("arity", arity, least=1) or 0
    return Schedule(*_SCHEDULE(parents, direction=direction, arity=limit))


_SCHEDULE = _native.NativeOp("TreeSchedule", _portable, on_the_host=True)
