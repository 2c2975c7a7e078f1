"""The declarations of the Tree-LSTM ops."""

from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._tf import graphs
from tf_plugin.trees._layers import _portable_lstm


def lstm(x: tf.Tensor, parents: tf.Tensor, *weights: Any, **attributes: Any) -> list[tf.Tensor]:
    """Every node's h and c. 16-bit inputs are computed in float32."""
    wide = tf.float64 if x.dtype == tf.float64 else tf.float32
    rows, *rest = (tf.cast(tf.convert_to_tensor(value), wide) for value in (x, *weights))
    states = _LSTM(rows, parents, *rest, with_gates=False, **attributes)[:2]
    return [tf.cast(state, x.dtype) for state in states]


def _or_zeros(gradient: tf.Tensor | None, like: tf.Tensor) -> tf.Tensor:
    return tf.zeros_like(like) if gradient is None else gradient


def _gradient(op: Any, of_h: Any, of_c: Any, _: Any) -> list[tf.Tensor | None]:
    with_x, (h, c, _) = graphs.needs_gradient(op, 0), op.outputs
    inputs = *op.inputs, *op.outputs, _or_zeros(of_h, h), _or_zeros(of_c, c)
    of_x, *of_weights = _LSTM_GRADIENT.native(*inputs, with_x=with_x, **_native.attributes_of(op))
    return [of_x if with_x else None, None, *of_weights]


def _second_gradient(op: Any, *upstream: Any) -> list[tf.Tensor | None]:
    """Differentiates the backward op through the portable form, which recomputes the states.

    Forward mode also uses this gradient.
    """
    x, _, *weights, _, _, _, of_h, of_c = inputs = [tf.identity(value) for value in op.inputs]
    sources = [x, *weights, of_h, of_c]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        first = _portable_lstm.gradients(*inputs, **_native.attributes_of(op) | {"with_x": True})
    skipped = 0 if op.get_attr("with_x") else 1
    given = list(map(_or_zeros, upstream, first))[skipped:]
    found = tape.gradient(first[skipped:], sources, given, tf.UnconnectedGradients.ZERO)
    return [found[0], None, *found[1:4], None, None, None, *found[4:]]


_LSTM = _native.NativeOp("TreeLSTM", _portable_lstm.lstm, _gradient, data=(0, 2, 3, 4))
_LSTM_GRADIENT = _native.NativeOp("TreeLSTMGrad", _portable_lstm.gradients, _second_gradient)
