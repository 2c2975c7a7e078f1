"""The loop of an LSTM or a GRU, over inputs that have already been multiplied by their kernel."""

from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin.nn._ops import common
from tf_plugin.nn._ops.common import is_given


def _step(
    cell: str, x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, h: tf.Tensor, c: tf.Tensor
) -> list[tf.Tensor]:
    """The new h and c, and what the kernel keeps of the step."""
    if cell == "lstm":
        i, f, g, o = tf.split(x + h @ kernel, 4, -1)
        i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
        c = f * c + i * g
        return [o * tf.tanh(c), c, tf.concat([i, f, g, o, c], -1)]
    given = tf.split(x, 3, -1)
    products = tf.split(h @ kernel + bias if is_given(bias) else h @ kernel, 3, -1)
    z, r = (tf.sigmoid(given[gate] + products[gate]) for gate in range(2))
    if cell == "gru_reset_after":
        kept, recurrent = products[2], r * products[2]
    else:
        kept, recurrent = r * h, (r * h) @ tf.split(kernel, 3, -1)[2]
    candidate = tf.tanh(given[2] + recurrent)
    return [z * h + (1 - z) * candidate, c, tf.concat([z, r, candidate, kept], -1)]


def _portable(*given: tf.Tensor, cell: str, backwards: bool = False) -> list[tf.Tensor]:
    inputs, kernel, bias, first_h, first_c, mask = given
    steps = tf.shape(inputs)[1]

    def body(t: tf.Tensor, h: tf.Tensor, c: tf.Tensor, sequence: Any, all_kept: Any) -> Any:
        place = steps - 1 - t if backwards else t
        new_h, new_c, kept = _step(cell, tf.gather(inputs, place, axis=1), kernel, bias, h, c)
        if is_given(mask):
            counts = tf.gather(mask, place, axis=1)[:, None]
            new_h, kept = tf.where(counts, new_h, h), tf.where(counts, kept, 0.0)
            new_c = tf.where(counts, new_c, c) if cell == "lstm" else c
        states = tf.ensure_shape(new_h, h.shape), tf.ensure_shape(new_c, c.shape)
        return t + 1, *states, sequence.write(t, new_h), all_kept.write(t, tf.stop_gradient(kept))

    start = 0, first_h, first_c, *(tf.TensorArray(tf.float32, steps) for _ in range(2))
    _, h, c, *arrays = tf.while_loop(lambda t, *_: t < steps, body, start, maximum_iterations=steps)
    sequence, kept = (tf.transpose(array.stack(), [1, 0, 2]) for array in arrays)
    return [sequence, h, c, kept]


def _backward(*given: tf.Tensor, **options: Any) -> list[tf.Tensor]:
    return common.pull_back(
        lambda *floats: _portable(*floats, given[5], **options)[:3], given[:5], list(given[8:])
    )


def _gradient(op: Any, *upstream: Any) -> list[tf.Tensor | None]:
    inputs, (sequence, *_, kept) = common.inputs_of(op), op.outputs
    upstreams = map(common.dense_upstream, upstream[:3], op.outputs)
    gradients = _BACKWARD(*inputs, sequence, kept, *upstreams, **_native.attributes_of(op))
    return [*gradients, None]


_BACKWARD = common.gradient_op("FastRecurrenceGrad", _backward)
RECURRENCE = _native.NativeOp("FastRecurrence", _portable, _gradient)
