"""Runs a forward pass that is written in NumPy."""

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin import _native
from tf_plugin._native.shape_functions import ShapeFunction
from tf_plugin._tf import graphs


def run(forward: Callable[..., Any], shape: ShapeFunction, call: inspect.BoundArguments) -> Any:
    reason = f"The custom op {shape.op_name!r} runs in NumPy, so it cannot be"
    if graphs.tracing_for_xla():
        raise ValueError(f"{reason} compiled by XLA. Use `jit_compile=False`.")
    if _native.portable_only():
        raise ValueError(f"{reason} made portable.")
    graphs.forbid_export(f"{reason} exported. Save the model as `.keras` instead.")

    inputs = [x for x in call.args if isinstance(x, tf.Tensor)]
    keywords, dtype = call.kwargs, inputs[0].dtype if inputs else tf.float32
    # Only the inputs' places are kept, so that the callback does not keep the graph alive.
    template = [... if isinstance(x, tf.Tensor) else x for x in call.args]

    def arguments(values: Iterable[Any]) -> list[Any]:
        remaining = iter(values)
        return [next(remaining) if x is ... else x for x in template]

    def specs_for(values: Iterable[Any]) -> Any:
        declared = shape.outputs(arguments(tf.TensorShape(x.shape) for x in values), keywords)
        return tf.nest.map_structure(lambda x: tf.TensorSpec(x.sizes, x.dtype or dtype), declared)

    def in_numpy(*values: Any) -> list[Any]:
        # The forward pass gets copies, because these arrays share TensorFlow's own memory.
        arrays = list(map(np.array, values))
        specs = tf.nest.flatten(specs_for(arrays))
        result = forward(*arguments(arrays), **keywords)
        several = len(specs) != 1 or isinstance(result, tuple | dict)
        results = tf.nest.flatten(result) if several else [result]
        shapes, expected = list(map(np.shape, results)), [spec.shape for spec in specs]
        if len(shapes) != len(expected) or not all(
            map(tf.TensorShape.is_compatible_with, expected, shapes)
        ):
            raise ValueError(
                f"The custom op {shape.op_name!r} returned shapes {shapes}, but its `shape` "
                f"function says {expected}"
            )
        return [np.asarray(y, x.dtype.as_numpy_dtype) for y, x in zip(results, specs, strict=True)]

    specs = specs_for(inputs)
    if tf.executing_eagerly():
        outputs = list(map(tf.constant, in_numpy(*(tensor.numpy() for tensor in inputs))))
    else:
        flat, label = tf.nest.flatten(specs), re.sub(r"\W+", "_", f"NumPy_op_{shape.op_name}")
        dtypes = [spec.dtype for spec in flat]
        outputs = tf.nest.flatten(
            tf.numpy_function(in_numpy, inputs, dtypes, stateful=False, name=label)
        )
        for output, spec in zip(outputs, flat, strict=True):
            output.set_shape(spec.shape)
    return tf.nest.pack_sequence_as(specs, outputs)
