"""Reads from a traced graph what each sampled variable multiplies, and which give the outputs.

A graph shows that for subclassed models and for users' own layers too.
"""

from collections.abc import Iterable, Sequence

import tensorflow as tf

_PRODUCTS = {"MatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum", "GatherV2"}
_PRODUCTS |= {"Conv", "Conv2D", "Conv3D", "DepthwiseConv2dNative", "Conv2DBackpropInput"}
_RESHAPING = {"Cast", "Identity", "Reshape", "ExpandDims"}


def products(values: Sequence[tf.Tensor]) -> dict[int, tf.Operation]:
    """The first product that takes each value as its kernel or its table, by the value's number."""
    found: dict[int, tf.Operation] = {}
    for index, value in enumerate(values):
        waiting = [value] if value.shape.rank > 1 else []
        while waiting and index not in found:
            tensor = waiting.pop(0)
            for op in tensor.consumers():
                if op.type in _RESHAPING:
                    waiting.append(op.outputs[0])
                elif op.type in _PRODUCTS and op.inputs[0 if is_lookup(op) else 1] is tensor:
                    found.setdefault(index, op)
    return found


def is_lookup(op: tf.Operation) -> bool:
    return bool(op.type == "GatherV2")


def pads(op: tf.Operation) -> bool:
    return "padding" in op.node_def.attr and op.get_attr("padding") != b"VALID"


def multiplied(op: tf.Operation) -> tf.Tensor:
    """A recurrent layer shows only its first step outside its loop, so this gives all steps."""
    tensor = op.inputs[0]
    if tensor.op.type == "StridedSlice" and tensor.op.inputs[0].shape[-1] == tensor.shape[-1]:
        return tensor.op.inputs[0]
    return tensor


def last_products(outputs: Iterable[tf.Tensor], lookups: Iterable[tf.Operation]) -> set[str]:
    """The names of the ops that reach an output with no other product or loop on the way."""
    seen: set[str] = set()
    waiting, tables = list(outputs), {op.name for op in lookups}
    while waiting:
        op = waiting.pop().op
        is_product = op.name in tables or (op.type in _PRODUCTS and not is_lookup(op))
        if op.name not in seen and not is_product and "While" not in op.type:
            waiting += [tensor for tensor in op.inputs if tensor.dtype.is_floating]
        seen.add(op.name)
    return seen
