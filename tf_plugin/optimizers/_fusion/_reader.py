"""Reads the trace of one variable's step as a program, in the order that Python ran it."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_plugin._regions import op_reader, reductions
from tf_plugin._regions.program import Program, Value
from tf_plugin._regions.table import NAME_OF_RAW_OP, ROUNDING_OPS
from tf_plugin._tf import graphs
from tf_plugin.optimizers._fusion._shared_values import Shared, SharedValues

Shape = tuple[int, ...]

_ASSIGNMENTS = {
    "AssignVariableOp": None,
    "AssignAddVariableOp": "add",
    "AssignSubVariableOp": "subtract",
}
_COPIES = "Identity", "IdentityN", "EnsureShape", "Snapshot", "StopGradient"
_RESHAPES = "Reshape", "Squeeze", "ExpandDims"
_POWERS = {2.0: "square", 0.5: "sqrt", -0.5: "rsqrt", -1.0: "reciprocal"}
# Both branches of a `cond` are computed, so only ops that cannot fail on any value may be in them.
_NEVER_FAIL = "Const", "Cast", "Fill", "Pack", "ReadVariableOp", "BroadcastTo", *_RESHAPES
_TRUTH_REDUCTIONS = {"Any": "reduce_max", "All": "reduce_min"}
# The only integers in a program are counts of truth values, which it holds as floats.
_COUNTS = tf.int32, tf.int64


class UnfusableError(Exception):
    """Its message says why, as a clause."""


class Source(NamedTuple):
    """Where an input of the program comes from."""

    kind: str  # "state", "gradient", "noise", "touched", "shared", "temporary" or "total".
    number: int = 0


class Local(NamedTuple):
    """A value that differs from one variable to the next."""

    value: Value
    shape: Shape  # In the program. A reshape changes only the shape in the trace.


class Handle(NamedTuple):
    role: int  # Its place among the job's variables.


@dataclasses.dataclass
class Reading:
    program: Program
    sources: list[Source]  # For each of its inputs.
    results: dict[int, int]  # The node of each variable's next value, by role.
    totals: dict[int, int]  # For each node that is a total, its place in the op's result.
    dtype: tf.DType
    is_by_element: bool  # Whether each element's update involves no other element.


def _long_axes(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _may_fail(op: tf.Operation) -> bool:
    if op.type not in (*NAME_OF_RAW_OP, *reductions.NAMES):
        return op.type not in _NEVER_FAIL
    return op.outputs[0].dtype.is_integer and any(x in op.type for x in ("Div", "Mod", "Pow"))


def _compares_by_element(op: tf.Operation) -> bool:
    """`==` and `!=` give one truth value for shapes that do not broadcast, and here they do."""
    if op.type not in ("Equal", "NotEqual") or op.inputs[0].dtype not in op_reader.DTYPES:
        return False
    return op.outputs[0].shape.rank == max(x.shape.rank or 0 for x in op.inputs)


class Reader:
    def __init__(self, variables: Sequence[tf.Variable], shared: SharedValues) -> None:
        self._variables, self._shared = variables, shared
        self._shape = tuple(variables[0].shape)
        self.dtype = tf.float64 if variables[0].dtype == tf.float64 else tf.float32
        self._program = Program()
        self._inputs: dict[Source, Value] = {}
        self._assigned: dict[int, Any] = {}
        self._is_by_element = True
        self._branches = 0  # How many enclose the op that is being read.

    def input(self, source: Source, shape: Any, dtype: tf.DType) -> Local:
        if dtype != tf.bool and (
            dtype not in op_reader.DTYPES or (dtype == tf.float64) != (self.dtype == tf.float64)
        ):
            raise UnfusableError(f"it computes in {dtype.name}")
        if source not in self._inputs:
            self._inputs[source] = self._program.input()
        is_scalar = source.kind == "shared" and math.prod(shape) == 1
        self._is_by_element &= is_scalar or (
            tuple(shape) == self._shape and source.kind != "shared"
        )
        return Local(self._inputs[source], tuple(shape))

    def read(self, graph: Any, known: dict[str, Any], total: tf.Tensor | None) -> Reading:
        """`known` has the value of each of the graph's placeholders, by name."""
        self._run(graph, known)
        totals = {} if total is None else {self._local(known[total.name], total).value.index: 0}
        results = {role: local.value.index for role, local in sorted(self._assigned.items())}
        by_element = self._is_by_element or not results
        return Reading(self._program, list(self._inputs), results, totals, self.dtype, by_element)

    def _run(self, graph: Any, known: dict[str, Any]) -> list[Any]:
        for op in graph.get_operations():
            if op.type != "NoOp" and not (op.outputs and op.outputs[0].name in known):
                results = self._step(op, [known[x.name] for x in op.inputs])
                known.update(zip((x.name for x in op.outputs), results, strict=True))
        return [known[x.name] for x in graph.outputs]

    def _call(self, graph: Any, arguments: Sequence[Any]) -> list[Any]:
        return self._run(graph, dict(zip((x.name for x in graph.inputs), arguments, strict=True)))

    def _step(self, op: tf.Operation, operands: list[Any]) -> Sequence[Any]:
        if op.type in _COPIES:
            return operands
        if op.type in graphs.CALLS:
            return self._call(graphs.called_graph(op, "f"), operands)
        if op.type in ("If", "StatelessIf"):
            return self._choose(op, operands)
        if op.type in ("Shape", "Size", "Rank") and op.inputs[0].shape.is_fully_defined():
            return [self._shared.constant(tf.get_static_value(op.outputs[0]), op.outputs[0].dtype)]
        if op.type in _ASSIGNMENTS:
            return self._assign(op, *operands)
        if op.type == "ReadVariableOp" and isinstance(operands[0], Handle):
            return [self._current(operands[0].role)]
        if op.type != "ReadVariableOp" and graphs.has_effects(op):
            raise UnfusableError(f"it uses {op.type}")
        if all(isinstance(operand, Shared) for operand in operands):
            if self._branches and _may_fail(op):
                raise UnfusableError(f"it uses {op.type} in a branch")
            return self._shared.add(op, operands)
        return [self._compute(op, operands)]

    def _current(self, role: int) -> Local:
        variable = self._variables[role]
        if role in self._assigned:
            return self._assigned[role]
        return self.input(Source("state", role), variable.shape, variable.dtype)

    def _assign(self, op: tf.Operation, handle: Any, operand: Any) -> Sequence[Any]:
        if not isinstance(handle, Handle):
            raise UnfusableError("it assigns to a variable that all weights share")
        before, new = self._current(handle.role), self._local(operand, op.inputs[1])
        if new.shape != before.shape or op.inputs[1].shape != before.shape:
            raise UnfusableError("it assigns a value of another shape")
        combine, rounding = _ASSIGNMENTS[op.type], ROUNDING_OPS.get(op.inputs[1].dtype)
        value = before.value(combine, new.value) if combine else new.value
        if rounding and self._program.nodes[value.index].op != rounding:
            value = value(rounding)  # What is read back has only the variable's bits.
        self._assigned[handle.role] = Local(value, new.shape)
        return []

    def _choose(self, op: tf.Operation, operands: list[Any]) -> list[Any]:
        """Computes both branches, which have no effect but on the job's own variables."""
        condition, before = self._local(operands[0], op.inputs[0]), dict(self._assigned)
        if op.inputs[0].dtype != tf.bool or condition.shape:
            raise UnfusableError("it branches on something other than one truth value")
        outcomes = []
        self._branches += 1
        for name in ("then_branch", "else_branch"):
            self._assigned = dict(before)
            results = self._call(graphs.called_graph(op, name), operands[1:])
            outcomes.append((results, self._assigned))
        self._branches -= 1
        (firsts, if_true), (seconds, if_false) = outcomes

        def either(first: Any, second: Any) -> Any:
            if isinstance(first, Shared):
                return self._shared.apply(tf.where, [operands[0], first, second])
            if first.shape != second.shape:
                raise UnfusableError("its branches give different shapes")
            if first.value.index == second.value.index:
                return first
            return Local(condition.value("where", first.value, second.value), first.shape)

        self._assigned = before
        self._assigned = before | {
            role: either(*(side.get(role) or self._current(role) for side in (if_true, if_false)))
            for role in if_true | if_false
        }
        if not all(output.shape.is_fully_defined() for output in op.outputs):
            raise UnfusableError("its branches give different shapes")
        return [
            either(*pair)
            if all(isinstance(each, Shared) for each in (operands[0], *pair))
            else either(*(self._local(each, output) for each in pair))
            for *pair, output in zip(firsts, seconds, op.outputs, strict=True)
        ]

    def _local(self, operand: Any, tensor: tf.Tensor) -> Local:
        if isinstance(operand, Local):
            return operand
        if isinstance(operand, Handle) or not tensor.shape.is_fully_defined():
            raise UnfusableError("it has a tensor whose shape depends on the data")
        shape, element = tuple(tensor.shape), self._shared.element_of(operand)
        if element != operand and shape != () and (like := self._role_with(shape)) is not None:
            scalar = self._scalar(element, tensor.dtype)
            return Local(scalar("broadcast_like", like), shape)
        if shape == ():
            return Local(self._scalar(element, tensor.dtype), ())
        return self.input(Source("shared", operand.number), shape, tensor.dtype)

    def _scalar(self, operand: Shared, dtype: tf.DType) -> Value:
        number = self._shared.number_of(operand)
        if number is not None and dtype in (*op_reader.DTYPES, tf.bool):
            return self._program.constant(number)
        return self.input(Source("shared", operand.number), (), dtype).value

    def _role_with(self, shape: Shape) -> Value | None:
        for role, variable in enumerate(self._variables):
            if variable.shape == shape:
                return self.input(Source("state", role), shape, variable.dtype).value
        return None

    def _compute(self, op: tf.Operation, operands: list[Any]) -> Local:
        if len(op.outputs) != 1 or not op.outputs[0].shape.is_fully_defined():
            raise UnfusableError(f"it uses {op.type}")
        shape = tuple(op.outputs[0].shape)
        if op.type in _RESHAPES:
            return self._reshape(operands[0], shape)
        spreads = op.type == "BroadcastTo" and operands[0].shape == op.inputs[0].shape
        if spreads and (like := self._role_with(shape)) is not None:
            return Local(operands[0].value("broadcast_like", like), shape)
        if op.type in (*_TRUTH_REDUCTIONS, *reductions.NAMES):
            return self._reduce(op, operands[0], shape)
        if op.type == "MatMul" and shape == (1, 1) and op.outputs[0].dtype.is_floating:
            return self._inner_product(*map(self._local, operands, op.inputs))
        if op.type == "Cast" and self._keeps_a_count(op.inputs[0].dtype, op.outputs[0].dtype):
            return operands[0]
        if (reason := op_reader.obstacle(op)) and not _compares_by_element(op):
            raise UnfusableError(f"it uses {op.type}" + f" ({reason})" * ("table" not in reason))
        arguments = list(map(self._local, operands, op.inputs))
        # Element-wise ops do not mind a reshape, if all of their operands have had the same one.
        arrays = {
            (local.shape, tuple(x.shape))
            for local, x in zip(arguments, op.inputs, strict=True)
            if x.shape.rank
        }
        if any(actual != traced for actual, traced in arrays):
            if len(arrays) > 1:
                raise UnfusableError("it reshapes a tensor")
            shape = arrays.pop()[0]
        values = [local.value for local in arguments]
        is_power = op.type == "Pow" and isinstance(operands[1], Shared) and not arguments[1].shape
        if is_power and (name := _POWERS.get(self._shared.number_of(operands[1]) or 0)):
            return Local(values[0](name), shape)
        return Local(op_reader.translate(op, values), shape)

    def _inner_product(self, *vectors: Local) -> Local:
        x, y = (self._reshape(each, _long_axes(each.shape)) for each in vectors)
        if x.shape != y.shape:
            raise UnfusableError("it reshapes a tensor")
        self._is_by_element, axes = False, (1 << len(x.shape)) - 1
        total = (x.value * y.value).along("reduce_sum", axes).along("drop_axes", axes)
        return self._reshape(Local(total, ()), (1, 1))

    def _keeps_a_count(self, before: tf.DType, after: tf.DType) -> bool:
        if before in _COUNTS:
            return after in (*_COUNTS, self.dtype)
        return before == tf.bool and after in _COUNTS

    def _reshape(self, operand: Local, after: Shape) -> Local:
        def ones(shape: Shape) -> int:
            return sum(1 << bit for bit, size in enumerate(reversed(shape)) if size == 1)

        if operand.shape == after or _long_axes(operand.shape) != _long_axes(after):
            return operand
        self._is_by_element = False
        value = operand.value.along("drop_axes", ones(operand.shape))
        return Local(value.along("insert_axes", ones(after)), after)

    def _reduce(self, op: tf.Operation, operand: Local, shape: Shape) -> Local:
        axes, rank = reductions.axes_of(op), op.inputs[0].shape.rank
        if axes is None:
            raise UnfusableError(f"it uses {op.type} along axes that vary")
        if op.inputs[0].dtype.is_integer and op.type != "Sum":
            raise UnfusableError(f"it uses {op.type} on integers")
        self._is_by_element = False
        is_reshaped = operand.shape != op.inputs[0].shape
        if is_reshaped and (axes != (1 << rank) - 1 or op.type in reductions.SOFTMAXES):
            raise UnfusableError("it reshapes a tensor")
        if is_reshaped:
            axes = (1 << len(operand.shape)) - 1
        if op.type in _TRUTH_REDUCTIONS:
            if not np.prod(operand.shape):
                raise UnfusableError(f"it uses {op.type} on no elements")
            value = operand.value.along(_TRUTH_REDUCTIONS[op.type], axes)
            value = value if op.get_attr("keep_dims") else value.along("drop_axes", axes)
        else:
            value = reductions.translate(op, operand.value, axes)
        if is_reshaped and shape:
            return self._reshape(Local(value, (1,) * len(operand.shape)), shape)
        return Local(value, shape)
