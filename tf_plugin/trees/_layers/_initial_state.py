"""The state that each tree's root starts from, in the layers that run from the top down."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin._tf import graphs
from tf_plugin.trees._data._forest import NO_PARENT


def checked(initial_state: Any, sizes: Sequence[int], dtype: str) -> list[Any]:
    """Returns a list with a tensor of shape `[trees, size]` for each size."""
    given = initial_state if isinstance(initial_state, list | tuple) else [initial_state]
    if all(hasattr(x, "shape") for x in tf.nest.flatten(given)):  # Stacked cells nest their states.
        given = tf.nest.flatten(given)
    states = [
        x if isinstance(x, keras.KerasTensor) else tf.convert_to_tensor(x, dtype_hint=dtype)
        for x in given
    ]
    if len(states) != len(sizes) or not all(
        tf.TensorShape(state.shape).is_compatible_with([None, size])
        for state, size in zip(states, sizes, strict=True)
    ):
        raise ValueError(
            f"`initial_state` must be a list of tensors with the shapes "
            f"{', '.join(f'[trees, {size}]' for size in sizes)}; "
            f"got {', '.join(str(state.shape) for state in states)}"
        )
    return states


def appended(
    x: tf.Tensor, parents: tf.Tensor, states: list[tf.Tensor], sizes: Sequence[int]
) -> tf.Tensor:
    """Returns `x` with more features: its tree's states for a root, and zeros for other nodes."""
    states = [tf.ensure_shape(state, [None, n]) for state, n in zip(states, sizes, strict=True)]
    rows = tf.concat([tf.cast(state, x.dtype) for state in states], 1)
    is_root = tf.cast(parents == NO_PARENT, tf.int32)
    given, message = tf.shape(rows)[0], "initial_state must have a row for each tree"
    if parents.shape.rank == 2:
        checks = graphs.require_sizes(given, tf.shape(parents)[0], message)
        numbers = tf.range(1, tf.shape(parents)[0] + 1)[:, None]
    else:
        count = tf.reduce_sum(is_root)
        checks = graphs.require(given == count, f"{message}:", count, "got", given)
        numbers = tf.cumsum(is_root)
        if graphs.tracing_for_xla():  # It cannot raise an error that depends on values.
            rows *= tf.cast(tf.where(given == count, 1.0, float("nan")), rows.dtype)
    per_node = tf.gather(tf.pad(rows, [[1, 0], [0, 0]]), graphs.after(checks, numbers * is_root))
    return tf.concat([x, per_node], -1)
