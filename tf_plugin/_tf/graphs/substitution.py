"""Runs a traced function on other variables than those that it captured."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tf_plugin._tf import private


def bind(function: Any, argument: Any, substitutes: Mapping[int, tf.Tensor]) -> Callable[[], Any]:
    """Prepares a call of a concrete function, with some of its captured variables replaced.

    `substitutes` maps the `id` of a captured handle to the handle to use instead.
    """
    bound = private.function_type_utils.canonicalize_function_inputs(
        (argument,), {}, function.function_type
    )
    inputs = function.function_type.unpack_inputs(bound)
    captures = [substitutes.get(id(capture), capture) for capture in function.captured_inputs]
    return lambda: function._call_flat(inputs, captures)
