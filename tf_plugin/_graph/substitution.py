"""Runs a traced function on other variables than those that it captured."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tf_plugin import _compat


def handle_like(variable: tf.Variable) -> tf.Tensor:
    """An empty variable on the same device, far quicker to make than a `tf.Variable`."""
    with tf.device(variable.device):
        return tf.raw_ops.VarHandleOp(
            dtype=variable.dtype,
            shape=variable.shape,
            shared_name=_compat.eager_context.anonymous_name(),
        )


def bind(function: Any, argument: Any, substitutes: Mapping[int, tf.Tensor]) -> Callable[[], Any]:
    """A call of a concrete function. `substitutes` maps the `id` of a handle to a new one."""
    bound = _compat.function_type_utils.canonicalize_function_inputs(
        (argument,), {}, function.function_type
    )
    inputs = function.function_type.unpack_inputs(bound)
    captures = [substitutes.get(id(capture), capture) for capture in function.captured_inputs]
    return lambda: function._call_flat(inputs, captures)
