"""Notices an activation that reaches `guided_backprop` as several ops, which it cannot guide."""

from typing import Any, NamedTuple

import tensorflow as tf

_CURVES = {"Erf", "Erfc", "Expm1", "Greater", "Less", "LessEqual", "Sigmoid", "Sqrt", "Tanh"}
_ARITHMETIC = {"AddV2", "Maximum", "Minimum", "Mul", "Neg", "Pow", "RealDiv", "Square", "Sub"}
WATCHED = {*_CURVES, *_ARITHMETIC, "SelectV2", "Softplus"}
_LINEAGE = "_tf_plugin_lineage"


class _Lineage(NamedTuple):
    """Says that a tensor is an element-wise function of just one other."""

    origin: object
    last_op: str = ""
    curved: bool = False


def refuse_part_of_an_activation(op: Any) -> None:
    """Must be shown each op of a type in `WATCHED`, and each rectifier."""
    if op.type.startswith("keras."):
        return
    operands = [_lineage_of(x) for x in op.inputs if x.shape.rank != 0]
    alone = len({id(each.origin) for each in operands}) == 1
    curved = any(each.curved for each in operands)
    last_op = operands[0].last_op if alone else ""
    if (
        op.type == "Softplus"  # It may be the start of Mish.
        or (alone and curved and len(operands) > 1)  # A gate, as in SiLU and GELU.
        or (op.type, last_op) in (("Relu", "Neg"), ("Relu6", "AddV2"))  # PReLU; a hard sigmoid.
    ):
        raise ValueError(
            f"`guided_backprop` cannot guide the activation that the op {op.name!r} is part of, "
            "because it sees only its ops. Pass the Keras model instead of a SavedModel or a "
            "concrete function, with activations from `keras.activations` instead of `tf.nn`."
        )
    if alone and op.type in WATCHED:
        lineage = _Lineage(operands[0].origin, op.type, curved or op.type in _CURVES)
        setattr(op.outputs[0], _LINEAGE, lineage)


def _lineage_of(tensor: tf.Tensor) -> _Lineage:
    if tf.is_symbolic_tensor(tensor) and tensor.op.type == "Cast":  # No scope sees one of bools.
        return _lineage_of(tensor.op.inputs[0])
    if not hasattr(tensor, _LINEAGE):
        setattr(tensor, _LINEAGE, _Lineage(object()))
    return getattr(tensor, _LINEAGE)
