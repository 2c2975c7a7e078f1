"""Runs a forward pass that is written in NumPy."""

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin import _graph, _native


def run(
    name: str,
    forward: Callable[..., Any],
    shape: Callable[..., Any],
    call: inspect.BoundArguments,
    inputs: Sequence[tf.Tensor],
) -> Any:
    reason = f"The custom op {name!r} runs in NumPy, so it cannot be"
    if _graph.tracing_for_xla():
        raise ValueError(f"{reason} compiled by XLA. Use `jit_compile=False`.")
    if _native.portable_only():
        raise ValueError(f"{reason} made portable.")
    _graph.forbid_export(f"{reason} exported. Save the model as `.keras` instead.")

    # Inputs are kept by position, so that the callback does not keep the graph's tensors alive.
    order = {id(tensor): index for index, tensor in enumerate(inputs)}
    slots = [order.get(id(value)) for value in call.args]
    fixed = [value if slot is None else None for value, slot in zip(call.args, slots, strict=True)]
    keywords, dtype = call.kwargs, inputs[0].dtype if inputs else tf.float32

    def with_inputs(function: Callable[..., Any], values: Sequence[Any]) -> Any:
        arguments = (x if i is None else values[i] for x, i in zip(fixed, slots, strict=True))
        return function(*arguments, **keywords)

    def specs_for(shapes: Sequence[Any]) -> Any:
        declared = with_inputs(shape, [tf.TensorShape(each) for each in shapes])
        if any(isinstance(leaf, tf.TensorSpec) for leaf in tf.nest.flatten(declared)):
            return declared
        return tf.TensorSpec(declared, dtype)

    def in_numpy(*values: Any) -> list[Any]:
        specs = tf.nest.flatten(specs_for([np.shape(value) for value in values]))
        # The forward pass gets copies, because these arrays share TensorFlow's own memory.
        result = with_inputs(forward, [np.array(value) for value in values])
        results = (
            [result]
            if len(specs) == 1 and not isinstance(result, tuple | dict)
            else tf.nest.flatten(result)
        )
        shapes, expected = list(map(np.shape, results)), [spec.shape for spec in specs]
        if len(shapes) != len(expected) or not all(
            map(tf.TensorShape.is_compatible_with, expected, shapes)
        ):
            raise ValueError(
                f"The custom op {name!r} returned shapes {shapes}, but its `shape` function says "
                f"{[spec.shape for spec in specs]}"
            )
        return [
            np.asarray(y, spec.dtype.as_numpy_dtype) for y, spec in zip(results, specs, strict=True)
        ]

    specs = specs_for([tensor.shape for tensor in inputs])
    flat = tf.nest.flatten(specs)
    if tf.executing_eagerly():
        outputs = list(map(tf.constant, in_numpy(*(tensor.numpy() for tensor in inputs))))
    else:
        label = re.sub(r"\W+", "_", f"NumPy_op_{name}")
        dtypes = [spec.dtype for spec in flat]
        outputs = tf.nest.flatten(
            tf.numpy_function(in_numpy, inputs, dtypes, stateful=False, name=label)
        )
        for output, spec in zip(outputs, flat, strict=True):
            output.set_shape(spec.shape)
    return tf.nest.pack_sequence_as(specs, outputs)
