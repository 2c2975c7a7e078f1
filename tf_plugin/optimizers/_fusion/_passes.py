"""Cuts a variable's program at its reductions, so that only their results need new memory.

What a later pass needs is read from the variables that an earlier one wrote, or computed again.
"""

import dataclasses
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from tf_plugin._regions.program import Node, Program
from tf_plugin._regions.table import SHAPE_OPS
from tf_plugin.optimizers._fusion._reader import Reading, Source

_REDUCTIONS = "reduce_sum", "reduce_max", "reduce_min"


class Pass(NamedTuple):
    region: str
    inputs: tuple[Source, ...]
    outputs: tuple[Source, ...]  # Their kind is "state", "temporary" or "total".


def _value_operands(node: Node) -> tuple[int, ...]:
    return () if node.op == "axes_size" else node.operands[: 1 if node.op in SHAPE_OPS else None]


def _needed(
    program: Program,
    targets: Iterable[int],
    stored: Container[int],
    operands_of: Callable[[Node], Iterable[int]] = _value_operands,
) -> set[int]:
    """The nodes whose values are read on the way to the targets."""
    needed, waiting = set(), list(targets)
    while waiting:
        if (index := waiting.pop()) not in needed:
            needed.add(index)
            waiting += () if index in stored else operands_of(program.nodes[index])
    return needed


def _extract(
    program: Program, stored: Mapping[int, Source], targets: Iterable[int]
) -> tuple[Program, list[Source], dict[int, int]]:
    """A program for only the targets, the sources of its inputs, and each node's place in it."""
    copy, inputs = Program(), []
    places: dict[int, int] = {}
    for index in sorted(_needed(program, targets, stored, lambda node: node.operands)):
        if index in stored:
            if stored[index] not in inputs:
                inputs.append(stored[index])
                copy.input()
            places[index] = copy.inputs[inputs.index(stored[index])]
        else:
            node = program.nodes[index]
            places[index] = copy.add(
                node._replace(operands=tuple(map(places.__getitem__, node.operands)))
            ).index
    return copy, inputs, places


def _encode(
    program: Program, stored: Mapping[int, Source], targets: list[tuple[Source, int]]
) -> Pass:
    copy, inputs, places = _extract(program, stored, [index for _, index in targets])
    region = copy.encode([places[index] for _, index in targets], {})
    return Pass(region, tuple(inputs), tuple(source for source, _ in targets))


class _Memory:
    """Follows where a program's values are stored, as its variables are written."""

    def __init__(self, reading: Reading) -> None:
        self._program = reading.program
        self.stored = dict(zip(self._program.inputs, reading.sources, strict=True))
        self._old = {x.number: index for index, x in self.stored.items() if x.kind == "state"}
        self.pending = {
            k: index for k, index in reading.results.items() if index != self._old.get(k)
        }

    def writable(
        self, ready: Container[int], kept: Iterable[int], later: list[int]
    ) -> dict[int, int]:
        """The ready results that overwrite nothing which the others or the `later` nodes need."""
        written = {role: index for role, index in self.pending.items() if index in ready}
        while True:
            left = [index for role, index in self.pending.items() if role not in written]
            read = _needed(self._program, left + later, {*self.stored, *kept, *written.values()})
            if not (held_back := [role for role in written if self._old.get(role) in read]):
                return written
            for role in held_back:
                del written[role]

    def store(self, targets: Iterable[tuple[Source, int]]) -> None:
        for source, index in targets:
            if self.stored.get(index, source).kind in ("state", "temporary"):
                self.stored[index] = source
            if source.kind == "state":
                del self.pending[source.number]


def passes_of(reading: Reading) -> list[Pass]:
    program, memory, totals = reading.program, _Memory(reading), reading.totals
    results = list(memory.pending.values())
    wanted = _needed(program, [*results, *totals], ())

    rounds: list[int] = []  # For each node: how many passes must end before it can be read.
    for node in program.nodes:
        before = max((rounds[operand] for operand in _value_operands(node)), default=0)
        rounds.append(before + (node.op in _REDUCTIONS))
    sums = [index for index in sorted(wanted) if program.nodes[index].op in _REDUCTIONS]
    # A total is a scalar, so it can follow its reduction in the same region.
    last = max([0, *(rounds[i] for i in results), *(rounds[i] - 1 for i in totals)])

    passes, temporaries = [], 0
    for current in range(last + 1):
        now = [index for index in sums if rounds[index] == current + 1 and current < last]
        later = [*(i for i in sums if rounds[i] > current + 1), *totals] if current < last else []
        written = memory.writable({i for i in results if rounds[i] <= current}, now, later)
        targets = [(Source("state", role), index) for role, index in written.items()]
        targets += [(Source("temporary", temporaries + k), index) for k, index in enumerate(now)]
        added = [(Source("total", k), index) for index, k in totals.items() if current == last]
        if targets or added:
            passes.append(_encode(program, memory.stored, targets + added))
        temporaries += len(now)
        memory.store(targets)
    return passes


def passes_by_phase(reading: Reading, phases: Sequence[int]) -> dict[int, list[Pass]]:
    """Cuts a program where it waits for other jobs. `phases` says when each node can be known."""
    memory, passes = _Memory(reading), {}
    results = list(memory.pending.values())
    for current in sorted({phases[index] for index in (*results, *reading.totals)}):
        totals = {i: place for i, place in reading.totals.items() if phases[i] == current}
        later = [index for index in reading.totals if phases[index] > current]
        written = memory.writable({i for i in results if phases[i] <= current}, (), later)
        copy, sources, places = _extract(
            reading.program, memory.stored, [*written.values(), *totals]
        )
        part = dataclasses.replace(
            reading,
            program=copy,
            sources=sources,
            results={role: places[index] for role, index in written.items()},
            totals={places[index]: place for index, place in totals.items()},
        )
        passes[current] = passes_of(part)
        memory.store((Source("state", role), index) for role, index in written.items())
    return passes
