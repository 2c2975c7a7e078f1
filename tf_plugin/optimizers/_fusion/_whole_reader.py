"""Reads the trace of a step for all variables as one program.

Only arrays belong to the program. A single number, such as a sum, leaves it as a *total* of the
native op, and stock ops combine it with others. What needs the result is in a later *phase*, which
is another call of the op.
"""

import collections
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_plugin._regions.program import Value
from tf_plugin.optimizers._fusion._passes import Pass, passes_by_phase
from tf_plugin.optimizers._fusion._reader import (
    Handle,
    Local,
    Reader,
    Reading,
    Shape,
    Source,
    UnfusableError,
)
from tf_plugin.optimizers._fusion._shared_values import Shared, SharedValues

_COMBINATIONS = {"AssignAddVariableOp": tf.add, "AssignSubVariableOp": tf.subtract}
_MOST_COUNTED = 2**24  # Beyond this, float32 lacks some whole numbers.


def is_array(value: Any) -> bool:
    return value.dtype.is_floating and (value.shape.num_elements() or 0) > 1


def _read(handle: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)


def _as_traced(total: tf.Tensor, dtype: tf.DType, shape: Shape) -> tf.Tensor:
    return tf.reshape(tf.cast(total, dtype), shape) if shape else tf.cast(total, dtype)


class WholeReader(Reader):
    def __init__(self, variables: Sequence[tf.Variable], shared: SharedValues) -> None:
        super().__init__(variables, shared)
        # For each phase: the place of each node among its totals.
        self.totals: dict[int, dict[int, int]] = collections.defaultdict(dict)
        self._phases: list[int] = []  # For each node.
        self._sources: dict[int, Source] = {}  # For each node that is an input.
        self._gradients: set[int] = set()
        self._latest: dict[Shape, Value] = {}

    def gradient(self, value: Shared, tensor: tf.Tensor) -> Local:
        local = self.input(Source("shared", value.number), tensor.shape, tensor.dtype)
        self._gradients.add(local.value.index)
        return local

    def input(self, source: Source, shape: Any, dtype: tf.DType) -> Local:
        local = super().input(source, shape, dtype)
        self._sources[local.value.index] = source
        return local

    def read_whole(
        self, graph: Any, known: dict[str, Any]
    ) -> tuple[list[dict[int, list[Pass]]], dict[int, Shared]]:
        """Gives each job's passes by phase, and the next values of the variables outside jobs."""
        self._run(graph, known)
        self._find_phases()
        arrays = {role: x.value.index for role, x in self._assigned.items() if isinstance(x, Local)}
        group_of = self._groups(arrays)
        results: dict[int, dict[int, int]] = collections.defaultdict(dict)
        totals: dict[int, dict[int, int]] = collections.defaultdict(dict)
        for role, index in arrays.items():
            results[group_of[index]][role] = index
        for places in self.totals.values():
            for index, place in places.items():
                totals[group_of[index]][index] = place
        sources = list(self._inputs)
        readings = (
            Reading(self._program, sources, results[group], totals[group], self.dtype, False)
            for group in sorted(results | totals)
        )
        others = {role: x for role, x in self._assigned.items() if isinstance(x, Shared)}
        return [passes_by_phase(reading, self._phases) for reading in readings], others

    def _groups(self, results: dict[int, int]) -> list[int]:
        """A number for each node. Nodes that have a variable or a gradient in common share it."""
        nodes = self._program.nodes
        common = {i for i, x in self._sources.items() if x.kind == "shared"} - self._gradients
        common |= {i for i, node in enumerate(nodes) if node.op == "constant"}
        links = [(x, i) for i, node in enumerate(nodes) for x in node.operands if x not in common]
        links += [(self._inputs[Source("state", role)].index, i) for role, i in results.items()]
        parents = list(range(len(nodes)))

        def root(index: int) -> int:
            while parents[index] != index:
                parents[index] = parents[parents[index]]
                index = parents[index]
            return index

        for first, second in links:
            parents[root(second)] = root(first)
        return list(map(root, range(len(nodes))))

    def _find_phases(self) -> None:
        for index in range(len(self._phases), len(self._program.nodes)):
            source, operands = self._sources.get(index), self._program.nodes[index].operands
            if source and source.kind == "shared":
                self._phases.append(self._shared.phase_of(Shared(source.number)))
            else:
                self._phases.append(max((self._phases[x] for x in operands), default=0))

    def _step(self, op: tf.Operation, operands: list[Any]) -> Sequence[Any]:
        for operand in operands:
            value = self._current(operand.role) if isinstance(operand, Handle) else operand
            if isinstance(value, Local):
                self._latest[value.shape] = value.value
        return super()._step(op, operands)

    def _role_with(self, shape: Shape) -> Value | None:
        # Another variable of this shape would do, but would put the two in one job.
        return self._latest.get(shape)

    def _current(self, role: int) -> Any:
        variable = self._variables[role]
        if role in self._assigned or is_array(variable):
            return super()._current(role)
        return self._shared.apply(_read, [self._shared.captured(variable.handle)], variable.dtype)

    def _assign(self, op: tf.Operation, handle: Any, operand: Any) -> Sequence[Any]:
        if not isinstance(handle, Handle) or is_array(variable := self._variables[handle.role]):
            return super()._assign(op, handle, operand)
        if not variable.shape.is_fully_defined() or op.inputs[1].shape != variable.shape:
            raise UnfusableError("it assigns a value of another shape")
        if isinstance(operand, Local):
            raise UnfusableError(f"it keeps an array of {variable.dtype.name}")
        if combine := _COMBINATIONS.get(op.type):
            operand = self._shared.apply(combine, [self._current(handle.role), operand])
        self._assigned[handle.role] = operand
        return []

    def _compute(self, op: tf.Operation, operands: list[Any]) -> Any:
        local, output = super()._compute(op, operands), op.outputs[0]
        if output.shape.num_elements() != 1:
            return local
        sizes = (x.shape.num_elements() or 0 for x in self._variables)
        if output.dtype.is_integer and self.dtype == tf.float32 and max(sizes) > _MOST_COUNTED:
            raise UnfusableError("it counts, and a variable has more than 2^24 elements")
        self._find_phases()
        phase = self._phases[local.value.index]
        place = self.totals[phase].setdefault(local.value.index, len(self.totals[phase]))
        total = self._shared.scalar(f"total {phase} {place}", phase + 1)
        return self._shared.apply(_as_traced, [total], output.dtype, tuple(output.shape))
