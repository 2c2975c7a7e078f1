"""From a state for each node to a state for each tree."""

from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks, _native
from tf_plugin._native import exports
from tf_plugin.trees._data._forest import NO_PARENT
from tf_plugin.trees._layers import _faults, _recurrence, _schedule
from tf_plugin.trees._layers._tree_layer import TreeLayer


def _segments(parents: tf.Tensor, mode: str) -> tuple[tf.Tensor, ...]:
    """Returns which nodes to pool, each node's tree or -1, the number of trees, and the levels."""
    plan = _schedule.schedule(parents, "down")
    is_root = parents == NO_PARENT
    chosen = plan.levels == 0 if mode == "root" else plan.levels >= 0
    if parents.shape.rank == 1:
        count = tf.reduce_sum(tf.cast(is_root, tf.int32))
        trees = tf.gather(tf.cumsum(tf.cast(is_root, tf.int32)) - 1, tf.maximum(plan.roots, 0))
    else:
        count, roots = tf.shape(parents)[0], tf.reduce_sum(tf.cast(is_root, tf.int32), 1)
        chosen &= _faults.refuse({"has more than one tree": roots > 1}, None, "row")
        plan = plan._replace(levels=tf.where(roots[:, None] > 1, -1, plan.levels))
        trees = tf.range(count)[:, None]
    return chosen, tf.reshape(tf.where(chosen, trees, -1), [-1]), count, plan.levels


def _pool(x: tf.Tensor, parents: tf.Tensor, mode: str) -> tf.Tensor:
    with _native.on_the_host():
        chosen, segments, count, levels = _segments(parents, mode)
    # Negative segments are dropped. Sums use float32, because a 16-bit sum soon stops growing.
    rows = tf.cast(_recurrence.flat_rows(x, chosen), tf.float32 if x.dtype.size < 4 else x.dtype)
    rows, is_exported = exports.unquantized(rows), exports.possible()
    if is_exported:  # tf2onnx counts negative segments from the end, so they get a spare one.
        count += 1
        segments = exports.remainder(segments, count)
    sizes = tf.math.unsorted_segment_sum(tf.ones_like(rows[:, :1]), segments, count)
    if mode == "max":
        largest = tf.math.unsorted_segment_max(rows, segments, count)
        pooled = exports.where(sizes > 0, largest, sizes)
    else:
        pooled = tf.math.unsorted_segment_sum(rows, segments, count)
    if mode == "mean":
        pooled /= tf.maximum(sizes, 1)
    if is_exported:
        pooled = pooled[:-1]
    return _faults.poisoned(tf.cast(pooled, x.dtype), parents, levels)


class _Readout(TreeLayer):
    _mode = "root"

    def call(self, x: tf.Tensor, parents: tf.Tensor) -> tf.Tensor:
        return _pool(x, parents, self._mode)

    def compute_output_shape(self, x_shape: tuple[int | None, ...]) -> Any:
        return (x_shape[0] if len(x_shape) == 3 else None, x_shape[-1])


@keras.saving.register_keras_serializable(package="tf_plugin")
class RootState(_Readout):
    """A layer that picks the row of each tree's root.

    Args:
        **layer_arguments: Arguments of `keras.Layer`, such as `name`.

    Call arguments:
        x: The nodes' states, of shape `[nodes, features]` or `[trees, nodes, features]`.
        parents: Integers of shape `[nodes]` or `[trees, nodes]`: the index of each node's parent,
            -1 for a root, or -2 for padding. A padded row holds at most one tree.

    Returns:
        A tensor of shape `[trees, features]`. The trees of a flat batch come in the order of their
        roots. A row that is all padding gives zeros.

    Examples:
        >>> tf_plugin.trees.RootState()([[1.0], [2.0], [3.0]], [1, -1, -1]).numpy().tolist()
        [[2.0], [3.0]]
    """


@keras.saving.register_keras_serializable(package="tf_plugin")
class TreePooling(_Readout):
    """A layer that pools the rows of each tree's nodes into one row.

    Args:
        mode: `"mean"`, `"sum"` or `"max"`.
        **layer_arguments: Arguments of `keras.Layer`, such as `name`.

    Call arguments:
        x: The nodes' states, of shape `[nodes, features]` or `[trees, nodes, features]`.
        parents: Integers of shape `[nodes]` or `[trees, nodes]`: the index of each node's parent,
            -1 for a root, or -2 for padding. A padded row holds at most one tree.

    Returns:
        A tensor of shape `[trees, features]`. The trees of a flat batch come in the order of their
        roots. A row that is all padding gives zeros.

    Examples:
        >>> tf_plugin.trees.TreePooling("mean")([[1.0], [2.0], [3.0]], [1, -1, -1]).numpy().tolist()
        [[1.5], [3.0]]
    """

    def __init__(self, mode: str = "mean", **layer_arguments: Any) -> None:
        super().__init__(**layer_arguments)
        self._mode = _checks.choice("mode", mode, ("mean", "sum", "max"))

    @property
    def mode(self) -> str:
        return self._mode

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "mode": self.mode}
