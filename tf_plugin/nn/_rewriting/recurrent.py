"""The loop of Keras's `LSTM` and `GRU`, as one product and one native op."""

from typing import Any

import keras
import tensorflow as tf

from tf_plugin._regions import claiming
from tf_plugin.nn._ops.common import absent, or_absent
from tf_plugin.nn._ops.products import DENSE
from tf_plugin.nn._ops.recurrence import RECURRENCE
from tf_plugin.nn._rewriting.pieces import require


def _check(cell: Any, sequences: Any, mask: Any, training: Any) -> None:
    require(not claiming.is_offered(), claiming.REASON)
    is_stock = type(cell) in (keras.layers.LSTMCell, keras.layers.GRUCell)
    require(is_stock and "call" not in vars(cell), "its cell is not Keras's LSTM or GRU")
    require(cell.activity_regularizer is None, "its cell has an activity regularizer")
    require(cell.compute_dtype == "float32", f"it computes in {cell.compute_dtype}")
    require(isinstance(sequences, tf.Tensor), "its input is not a dense tensor")
    require(sequences.dtype == tf.float32 and sequences.shape.rank == 3, "its input is not float32")
    usual = keras.activations.tanh, keras.activations.sigmoid
    require((cell.activation, cell.recurrent_activation) == usual, "it has other activations")
    require(not (training and cell.recurrent_dropout), "it has recurrent dropout")
    by_gate = cell.implementation == 1 and training and cell.dropout
    require(not by_gate, "each gate has its own dropout")
    require(mask is None or len(mask.shape) == 2, "its mask has more than two axes")


def inner_loop(
    layer: Any, sequences: Any, initial_state: Any, mask: Any, training: Any = False
) -> Any:
    """Gives what `RNN.inner_loop` does: the last output, all outputs, and the states."""
    cell = layer.cell
    _check(cell, sequences, mask, training)
    if training and 0 < cell.dropout < 1:
        sequences *= cell.get_dropout_mask(sequences[:, 0])[:, None]
    kind = "lstm"
    if isinstance(cell, keras.layers.GRUCell):
        kind = "gru_reset_after" if cell.reset_after else "gru_reset_before"
    bias = tf.convert_to_tensor(cell.bias) if cell.use_bias else absent()
    bias, recurrent_bias = tf.unstack(bias) if bias.shape.rank == 2 else (bias, absent())
    kernel, recurrent_kernel = map(tf.convert_to_tensor, (cell.kernel, cell.recurrent_kernel))
    inputs = DENSE(sequences, kernel, absent(), bias, absent())

    # Keras's loop broadcasts a state or a mask that is given for one example.
    batch, steps = tf.shape(inputs)[0], tf.shape(inputs)[1]
    states = [tf.broadcast_to(x, [batch, cell.units]) for x in tf.nest.flatten(initial_state)]
    mask = None if mask is None else tf.broadcast_to(tf.cast(mask, tf.bool), [batch, steps])
    outputs, h, c, _ = RECURRENCE(
        *(inputs, recurrent_kernel, recurrent_bias, *[*states, absent()][:2]),
        or_absent(mask, tf.bool),
        cell=kind,
        backwards=bool(layer.go_backwards),
    )
    for state in (h, c)[: len(states)]:
        state.set_shape([sequences.shape[0], cell.units])
    last = h
    if mask is not None:
        # A masked step repeats the output before it, and there is none before the first step.
        shown = mask[:, ::-1] if layer.go_backwards else mask
        if not layer.zero_output_for_mask:
            shown = tf.cumsum(tf.cast(shown, tf.int32), 1) > 0
        last, outputs = tf.where(shown[:, -1:], h, 0.0), tf.where(shown[..., None], outputs, 0.0)
        last.set_shape(h.shape)
        outputs.set_shape([*sequences.shape[:2], cell.units])
    return last, outputs, [h, c][: len(states)]
