"""The native op that calls a C function, with its gradient and vectoriser."""

from collections.abc import Sequence
from typing import Any, NoReturn

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._tf import graphs


def run(*inputs: Sequence[Any], **attributes: Any) -> list[tf.Tensor]:
    """Takes the lists of arrays, scalars and shapes."""
    if not _native.native_allowed():
        _refuse(**attributes)
    if tf.executing_eagerly():  # Only the CPU has a kernel, so TensorFlow needs no scope.
        return _OP.native(*inputs, **attributes)
    with _native.on_the_host():
        return _OP.native(*inputs, **attributes)


def _refuse(*_: Any, op_name: str, **__: Any) -> NoReturn:
    raise ValueError(
        f"The custom op {op_name!r} is a C function, which runs only on the host and needs "
        "tf_plugin. It cannot be made portable, or be compiled by XLA for an accelerator. Give "
        "`c_op` a `portable` function and trace it again, or on a machine with an accelerator, use "
        "`jit_compile=False`."
    )


def _grouped(op: Any, values: Sequence[Any]) -> list[list[Any]]:
    """Splits what belongs to the op's inputs into arrays, scalars and shapes."""
    first, second = len(op.get_attr("Tin")), len(values) - op.get_attr("N")
    return [list(values[:first]), list(values[first:second]), list(values[second:])]


def _gradient(op: Any, *upstream: Any) -> list[tf.Tensor | None]:
    """Differentiates a backward function. That of a forward function is the custom op's rule.

    An element-wise one multiplies `upstream` by a slope, so it is its own transpose. Forward mode
    needs only that.
    """
    attributes = _native.attributes_of(op)
    arrays, scalars, shapes = _grouped(op, op.inputs)
    place = len(arrays) - 1
    others = [i for i, x in enumerate(op.inputs) if i != place and x.dtype.is_floating]
    if (
        shapes
        or attributes["function"].startswith("forward")
        or any(graphs.needs_gradient(op, i) for i in others)
    ):
        raise LookupError(
            f"The C function {attributes['function']!r} of {attributes['op_name']!r} has no "
            "gradient. For second derivatives, write the op's rule in ops that have gradients, "
            "and set it with `.gradient`."
        )
    parts = [
        run([*arrays[:place], given], scalars, [], **attributes)[index]
        for index, given in enumerate(upstream)
        if given is not None
    ]
    gradient = tf.add_n(parts) if parts else None
    return [gradient if i == place else None for i in range(len(op.inputs))]


def _vectorize(
    _: _native.NativeOp, op: Any, inputs: Sequence[_native.Batched], iterations: tf.Tensor
) -> list[tf.Tensor]:
    """Broadcasts an element-wise function over the loop's axis, and calls any other in a loop."""
    attributes = _native.attributes_of(op)
    arrays, scalars, shapes = _grouped(op, inputs)
    ranks = [x.shape.rank for x in _grouped(op, op.inputs)[0]]
    if not (shapes or None in ranks or any(varies for _, varies in scalars)):
        aligned = [
            value[(slice(None), *[None] * (max(ranks) - rank))] if varies else value
            for (value, varies), rank in zip(arrays, ranks, strict=True)
        ]
        return run(aligned, [value for value, _ in scalars], [], **attributes)

    def row(i: tf.Tensor) -> list[tf.Tensor]:
        values = [tf.gather(x, i) if varies else x for x, varies in inputs]
        return list(run(*_grouped(op, values), **attributes))

    specs = [tf.TensorSpec(output.shape, output.dtype) for output in op.outputs]
    return tf.map_fn(row, tf.range(iterations), fn_output_signature=specs)


_OP = _native.NativeOp("CFunction", _refuse, _gradient, _vectorize, on_the_host=True)
