"""The declarations of the Tree-LSTM ops."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_plugin import _graph, _native
from tf_plugin.trees._layers import _portable_lstm
from tf_plugin.trees._layers._portable_lstm import Cell, Weights


def lstm(x: tf.Tensor, parents: tf.Tensor, weights: Sequence[Any], cell: Cell) -> list[tf.Tensor]:
    """Every node's h and c. 16-bit inputs are computed in float32."""
    wide = tf.float64 if x.dtype == tf.float64 else tf.float32
    rows, *rest = (tf.cast(tf.convert_to_tensor(value), wide) for value in (x, *weights))
    states = _LSTM(rows, parents, *rest, with_gates=False, **cell._asdict())[:2]
    return [tf.cast(state, x.dtype) for state in states]


def _cell_of(op: Any) -> Cell:
    return Cell(tf.compat.as_str(op.get_attr("cell")), op.get_attr("leaf_inputs_only"))


def _or_zeros(gradient: tf.Tensor | None, like: tf.Tensor) -> tf.Tensor:
    return tf.zeros_like(like) if gradient is None else gradient


def _gradient(op: Any, of_h: Any, of_c: Any, _: Any) -> list[tf.Tensor | None]:
    with_x, (h, c, _) = _graph.needs_gradient(op, 0), op.outputs
    of_x, *of_weights = _LSTM_GRADIENT.native(
        *op.inputs,
        *op.outputs,
        _or_zeros(of_h, h),
        _or_zeros(of_c, c),
        with_x=with_x,
        **_cell_of(op)._asdict(),
    )
    return [of_x if with_x else None, None, *of_weights]


def _second_gradient(op: Any, *upstream: Any) -> list[tf.Tensor | None]:
    """Differentiates the backward op through the portable form, which recomputes the states.

    Forward mode also uses this gradient.
    """
    x, parents, *weights, _, _, _, of_h, of_c = (tf.identity(value) for value in op.inputs)
    sources = [x, *weights, of_h, of_c]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        first = _portable_lstm.gradients(x, parents, Weights(*weights), _cell_of(op), [of_h, of_c])
    skipped = 0 if op.get_attr("with_x") else 1
    given = list(map(_or_zeros, upstream, first))[skipped:]
    found = tape.gradient(first[skipped:], sources, given, tf.UnconnectedGradients.ZERO)
    return [found[0], None, *found[1:4], None, None, None, *found[4:]]


def _portable(
    x: tf.Tensor, parents: tf.Tensor, *weights: Any, with_gates: bool = True, **cell: Any
) -> Any:
    return _portable_lstm.lstm(x, parents, Weights(*weights), Cell(**cell), with_gates=with_gates)


def _portable_gradient(*inputs: tf.Tensor, with_x: bool, **cell: Any) -> list[tf.Tensor]:
    x, parents, *weights = inputs[:5]
    of_x, *rest = _portable_lstm.gradients(
        x, parents, Weights(*weights), Cell(**cell), [*inputs[-2:]]
    )
    return [of_x if with_x else tf.zeros([0], x.dtype), *rest]


_LSTM = _native.NativeOp("TreeLSTM", _portable, _gradient, data=(0, 2, 3, 4))
_LSTM_GRADIENT = _native.NativeOp("TreeLSTMGrad", _portable_gradient, _second_gradient)
