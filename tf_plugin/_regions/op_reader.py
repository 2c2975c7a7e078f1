"""Reads a TensorFlow op as ops of the table, or says why it cannot be fused."""

import functools
import operator
from collections.abc import Sequence

import tensorflow as tf

from tf_plugin._regions import reductions
from tf_plugin._regions.program import Value
from tf_plugin._regions.table import NAME_OF_RAW_OP, ROUNDING_OPS, TABLE
from tf_plugin._tf import graphs, private

DTYPES = tf.float16, tf.bfloat16, tf.float32, tf.float64
# These compute next to nothing, so they join a region but do not make one.
TRANSPARENT = "Identity", "IdentityN", "Cast"
# These jump, so the least rounding of an operand may change all of the result.
_STEPS = {
    *(name for name, entry in TABLE.items() if entry.gives_truth),
    *("floor", "ceil", "round", "sign", "floormod", "divide_no_nan", "multiply_no_nan", "xlogy"),
}
_SHAPE_SOURCE = "_tf_plugin_shape_source"


def constant_of(tensor: tf.Tensor) -> float | None:
    op = tensor.op
    if op.type == "Cast":
        op = op.inputs[0].op
    if op.type != "Const" or op.control_inputs or tensor.shape.rank != 0:
        return None
    if private.record.should_record_backprop([tensor]):  # Only an input can get a gradient.
        return None
    return float(tf.get_static_value(tensor)) if tensor.dtype in (*DTYPES, tf.bool) else None


def filling_of(tensor: tf.Tensor) -> float | None:
    """The number in every element, if the tensor is one such as `tf.zeros_like` makes."""
    return constant_of(tensor.op.inputs[1]) if tensor.op.type == "Fill" else None


def operands_of(op: tf.Operation) -> Sequence[tf.Tensor]:
    return op.inputs[:1] if op.type == "IdentityN" or op.type in reductions.NAMES else op.inputs


def _dtypes_of(op: tf.Operation) -> set[tf.DType]:
    inputs = op.inputs[:1] if op.type in reductions.NAMES else op.inputs
    return {x.dtype for x in (*inputs, *op.outputs)} - {tf.bool}


def float_dtype_of(op: tf.Operation) -> tf.DType | None:
    """Returns the dtype that a region computes the op in, or None if it has only bools."""
    dtypes = _dtypes_of(op)
    return None if not dtypes else tf.float64 if tf.float64 in dtypes else tf.float32


def _shape_source(tensor: tf.Tensor, depth: int = 50) -> str:
    """The name of the earliest tensor that is seen to have the same shape, whatever that is."""
    if _SHAPE_SOURCE not in vars(tensor):  # Many paths may lead to one tensor.
        op, sources = tensor.op, set()
        if depth > 0 and (op.type in NAME_OF_RAW_OP or op.type in ("Identity", "Cast")):
            sources = {_shape_source(x, depth - 1) for x in op.inputs if x.shape.rank != 0}
        vars(tensor)[_SHAPE_SOURCE] = sources.pop() if len(sources) == 1 else tensor.name
    return vars(tensor)[_SHAPE_SOURCE]


def have_one_shape(tensors: Sequence[tf.Tensor]) -> bool:
    if all(x.shape.is_fully_defined() and x.shape == tensors[0].shape for x in tensors):
        return True
    return len(set(map(_shape_source, tensors))) == 1


def obstacle(op: tf.Operation) -> str | None:
    if op.type == "IdentityN":
        if not graphs.keeps_plain_derivative(op):
            return "it carries a gradient of its own"
    elif op.type not in NAME_OF_RAW_OP and op.type not in (*TRANSPARENT, *reductions.NAMES):
        return "not in the table of element-wise ops"
    dtypes = _dtypes_of(op)
    if not dtypes <= set(DTYPES):
        return f"its dtype is {min(dtype.name for dtype in dtypes - set(DTYPES))}"
    if op.type == "Cast":
        crosses = len(dtypes) > 1 and (tf.float64 in dtypes or op.get_attr("Truncate"))
        if crosses or op.outputs[0].dtype == tf.bool:
            return "it changes the dtype"
    if op.type in reductions.NAMES and reductions.axes_of(op) is None:
        return "its axes, or its operand's rank, are not known when it is traced"
    if op.type != "IdentityN" and graphs.has_own_gradient(op):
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
    if op.type in ("Select", "AddN") and not have_one_shape(op.inputs):
        return "its operands are not known to have one shape"
    return None


def translate(op: tf.Operation, operands: Sequence[Value]) -> Value:
    first = operands[0]
    if op.type == "Cast" and len(_dtypes_of(op)) > 1 and op.outputs[0].dtype in ROUNDING_OPS:
        return first(ROUNDING_OPS[op.outputs[0].dtype])
    if op.type in TRANSPARENT:
        return first
    if op.type in reductions.NAMES:
        return reductions.translate(op, first)
    if op.type == "AddN":
        return functools.reduce(operator.add, operands)
    if op.type in ("ZerosLike", "OnesLike"):
        return first.program.apply("broadcast_like", float(op.type == "OnesLike"), first)
    if op.type == "LeakyRelu":
        return first("leaky_relu", op.get_attr("alpha"))
    name = NAME_OF_RAW_OP[op.type]
    if name in _STEPS:
        operands = list(map(_as_stored, operands, op.inputs))
    return operands[0](name, *operands[1:])


def _as_stored(value: Value, tensor: tf.Tensor) -> Value:
    """Rounds a value that the region has computed in more bits than its tensor has."""
    rounding = ROUNDING_OPS.get(tensor.dtype)
    exact = value.program.nodes[value.index].op in ("input", "constant", rounding)
    return value if rounding is None or exact else value(rounding)
