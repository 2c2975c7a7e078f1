"""Reads a TensorFlow op as ops of the table, or says why it cannot be fused."""

import functools
import operator
from collections.abc import Sequence

import tensorflow as tf

from tf_plugin import _graph
from tf_plugin._regions.program import Value
from tf_plugin._regions.table import NAME_OF_RAW_OP

DTYPES = tf.float32, tf.float64
# These change no value, so they join a region but do not make one.
TRANSPARENT = "Identity", "IdentityN", "Cast"


def constant_of(tensor: tf.Tensor) -> float | None:
    op = tensor.op
    if op.type == "Cast":
        op = op.inputs[0].op
    if op.type != "Const" or op.control_inputs or tensor.shape.rank != 0:
        return None
    return float(tf.get_static_value(tensor)) if tensor.dtype in (*DTYPES, tf.bool) else None


def operands_of(op: tf.Operation) -> Sequence[tf.Tensor]:
    return op.inputs[:1] if op.type == "IdentityN" else op.inputs


def float_dtype_of(op: tf.Operation) -> tf.DType | None:
    """Returns the floating-point dtype that an op works in, or None if it has only bools."""
    return next((x.dtype for x in (*op.inputs, *op.outputs) if x.dtype != tf.bool), None)


def _same_shapes(tensors: Sequence[tf.Tensor]) -> bool:
    return all(x.shape.is_fully_defined() and x.shape == tensors[0].shape for x in tensors)


def obstacle(op: tf.Operation) -> str | None:
    if op.type == "IdentityN":
        if not _graph.keeps_plain_derivative(op):
            return "it carries a gradient of its own"
    elif op.type not in NAME_OF_RAW_OP and op.type not in TRANSPARENT:
        return "not in the table of element-wise ops"
    dtypes = {x.dtype for x in (*op.inputs, *op.outputs)} - {tf.bool}
    if not dtypes <= set(DTYPES):
        return f"its dtype is {min(dtype.name for dtype in dtypes - set(DTYPES))}"
    if op.type == "Cast" and (len(dtypes) > 1 or op.outputs[0].dtype == tf.bool):
        return "it changes the dtype"
    if op.type != "IdentityN" and _graph.has_own_gradient(op):
        return "it carries a gradient of its own"
    if op.type in ("Equal", "NotEqual") and not op.get_attr("incompatible_shape_error"):
        return "it accepts shapes that do not broadcast"
    if op.type == "BiasAdd":
        if op.get_attr("data_format") != b"NHWC":
            return "its channels come first"
        if (
            None in (sizes := [x.shape.rank and x.shape[-1] for x in op.inputs])
            or len({*sizes}) > 1
        ):
            return "its number of channels is unknown"
    # Fused, these ops would broadcast where the stock op refuses to, or along other axes.
    if op.type in ("Select", "AddN") and not _same_shapes(op.inputs):
        return "its operands are not known to have one shape"
    return None


def translate(op: tf.Operation, operands: Sequence[Value]) -> Value:
    first = operands[0]
    if op.type in TRANSPARENT:
        return first
    if op.type == "AddN":
        return functools.reduce(operator.add, operands)
    if op.type in ("ZerosLike", "OnesLike"):
        return first.program.apply("broadcast_like", float(op.type == "OnesLike"), first)
    if op.type == "LeakyRelu":
        return first("leaky_relu", op.get_attr("alpha"))
    return first(NAME_OF_RAW_OP[op.type], *operands[1:])
