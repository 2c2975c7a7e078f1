"""The Tree-LSTMs in stock ops. docs/trees.md has the equations."""

from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin.trees._data._forest import NO_PARENT, PADDING
from tf_plugin.trees._layers import _recurrence, _schedule


def _size(tensor: tf.Tensor, axis: int) -> int:
    if tensor.shape[axis] is None:
        raise ValueError("The portable Tree-LSTM needs weights whose shapes are known")
    return tensor.shape[axis]


def _used_rows(x: tf.Tensor, parents: tf.Tensor, leaf_inputs_only: bool) -> tf.Tensor:
    with _native.on_the_host():
        flat = _schedule.flat_parents(parents)
        keep = flat != PADDING
        if leaf_inputs_only:
            ones, above = tf.ones_like(flat), tf.maximum(flat, -1)
            keep &= tf.math.unsorted_segment_sum(ones, above, tf.size(flat)) == 0
    return _recurrence.flat_rows(x, keep)


def _recurrence_of(
    recurrent: tf.Tensor, n: int, cell: str, with_initial_state: bool
) -> _recurrence.Recurrence:
    """Builds the cell. A node's result is h, c, its three gates and a forget gate for each slot."""
    arity = _size(recurrent, 0) // n

    def step(projected: tf.Tensor, received: tf.Tensor) -> tf.Tensor:
        if with_initial_state:  # A root has received zeros, and other nodes start from zeros.
            projected, received = projected[:, : 4 * n], received + projected[:, 4 * n :]
        h, c = tf.unstack(tf.reshape(received, [-1, arity, 2, n]), axis=2)
        used = recurrent[:, : 3 * n] if cell == "child_sum" else recurrent
        from_h = tf.matmul(tf.reshape(h, [-1, arity * n]), used)
        i, o, u = tf.split(projected[:, : 3 * n] + from_h[:, : 3 * n], 3, axis=1)
        gates = [tf.sigmoid(i), tf.sigmoid(o), tf.tanh(u)]
        if cell != "child_sum":  # A child-sum cell's children have applied their forget gates.
            gates.append(
                tf.sigmoid(tf.tile(projected[:, 3 * n :], [1, arity]) + from_h[:, 3 * n :])
            )
            c *= tf.reshape(gates[3], [-1, arity, n])
        c = gates[0] * gates[2] + tf.reduce_sum(c, 1)
        return tf.concat([gates[1] * tf.tanh(c), c, *gates], 1)

    def send(projected: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
        h, c = result[:, :n], result[:, n : 2 * n]
        if cell == "child_sum":
            c *= _child_sum_forget(projected, h, recurrent)
        return tf.concat([h, c], 1)

    size = (5 if cell == "child_sum" else 5 + arity) * n
    up = cell != "top_down"
    return _recurrence.Recurrence(step, send, size, 2 * n, up, arity if cell == "nary" else None)


def _child_sum_forget(projected: tf.Tensor, h: tf.Tensor, recurrent: tf.Tensor) -> tf.Tensor:
    n = _size(recurrent, 0)
    return tf.sigmoid(projected[:, 3 * n :] + tf.matmul(h, recurrent[:, 3 * n :]))


def lstm(
    *inputs: tf.Tensor,
    cell: str,
    leaf_inputs_only: bool,
    with_initial_state: bool = False,
    with_gates: bool = True,
) -> list[tf.Tensor]:
    """Returns h and c and, if asked, the gates, which are the native op's third output."""
    x, parents, kernel, recurrent, bias = inputs
    n = _size(bias, 0) // 4
    if with_initial_state:
        x, initial = x[..., : -2 * n], x[..., -2 * n :]
    projected = tf.matmul(_used_rows(x, parents, leaf_inputs_only), kernel) + bias
    if with_initial_state:
        initial = _recurrence.flat_rows(initial, parents == NO_PARENT)
        projected = tf.concat([projected, tf.ensure_shape(initial, [None, 2 * n])], 1)
    recurrence = _recurrence_of(recurrent, n, cell, with_initial_state)
    results = _recurrence.run(recurrence, projected, parents)
    outputs = [results[:, :n], results[:, n : 2 * n]]
    if with_gates:
        flat = _schedule.flat_parents(parents)
        above, forget = tf.maximum(flat, 0), results[:, 5 * n :]
        if cell == "child_sum":
            forget = _child_sum_forget(tf.gather(projected, above), outputs[0], recurrent)
        elif cell == "nary":
            positions = tf.maximum(tf.reshape(_schedule.schedule(parents).positions, [-1]), 0)
            forget = tf.gather(
                tf.reshape(forget, [-1, n]), above * (forget.shape[1] // n) + positions
            )
        forget = _recurrence.flat_rows(forget, flat != PADDING if with_initial_state else flat >= 0)
        outputs.append(tf.concat([results[:, 2 * n : 5 * n], forget], 1))
    return [_recurrence.shaped_like(parents, output) for output in outputs]


def gradients(*inputs: tf.Tensor, with_x: bool, **attributes: Any) -> list[tf.Tensor]:
    """Returns the gradients of x and the weights. The last two inputs are those of h and c."""
    # The tape watches copies, or a tensor that is passed twice would get its whole gradient twice.
    x, *weights = sources = [tf.identity(value) for value in (inputs[0], *inputs[2:5])]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        outputs = lstm(x, inputs[1], *weights, with_gates=False, **attributes)
    found = tape.gradient(outputs, sources, [*inputs[-2:]], tf.UnconnectedGradients.ZERO)
    of_x, *rest = (tf.convert_to_tensor(gradient) for gradient in found)
    return [of_x if with_x else tf.zeros([0], x.dtype), *rest]
