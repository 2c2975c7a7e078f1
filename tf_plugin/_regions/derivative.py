"""Adds a backward pass to a program."""

from collections.abc import Sequence

import tensorflow as tf

from tf_plugin._regions.axis_table import AXIS_TABLE
from tf_plugin._regions.program import Program, Value
from tf_plugin._regions.table import TABLE


def _parts(gradient: Value, result: Value, dtype: tf.DType) -> list[tuple[int, Value]]:
    """What a node's gradient adds to that of each of its operands."""
    node = result.program.nodes[result.index]
    operands = [Value(result.program, operand) for operand in node.operands]
    if node.op in AXIS_TABLE:
        rule = AXIS_TABLE[node.op].derivative
        return [(x.index, rule(gradient, result, x, node.detail)) for x in operands if rule]
    entry = TABLE[node.op]
    derivative = (dtype == tf.float64 and entry.float64_derivative) or entry.derivative
    if derivative is None:
        return []
    return [
        (operand.index, part if len(operands) == 1 else part("sum_to", operand))
        for operand, part in zip(operands, derivative(gradient, result, *operands), strict=True)
        if part is not None
    ]


def differentiate(
    program: Program, upstream: Sequence[tuple[int, Value]], sources: set[int], dtype: tf.DType
) -> dict[int, Value]:
    """Gives the gradient of each node that has one, from those of the nodes in `upstream`."""
    forward, reached = list(program.nodes), set(sources)
    for index, node in enumerate(forward):
        if reached.intersection(node.operands):
            reached.add(index)
    gradients: dict[int, Value] = {}

    def collect(parts: Sequence[tuple[int, Value]]) -> None:
        for index, part in parts:
            if index in reached:
                gradients[index] = gradients[index] + part if index in gradients else part

    collect(upstream)
    for index, node in reversed(list(enumerate(forward))):
        if index in gradients and node.operands:
            collect(_parts(gradients[index], Value(program, index), dtype))
    return gradients
