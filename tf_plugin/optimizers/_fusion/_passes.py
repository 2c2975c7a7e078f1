"""Cuts a variable's program at its reductions, so that only their results need new memory.

What a later pass needs is read from the variables that an earlier one wrote, or computed again.
"""

from collections.abc import Iterable, Mapping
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


def _needed(program: Program, targets: Iterable[int], stored: Iterable[int]) -> set[int]:
    """The nodes whose values are read on the way to the targets."""
    needed, leaves = set(targets), set(stored)
    for index in reversed(range(len(program.nodes))):
        if index in needed and index not in leaves:
            needed.update(_value_operands(program.nodes[index]))
    return needed


def _encode(
    program: Program, stored: Mapping[int, Source], targets: list[tuple[Source, int]]
) -> Pass:
    copy, inputs = Program(), []
    needed = {index for _, index in targets}
    for index in reversed(range(len(program.nodes))):
        if index in needed and index not in stored:
            needed.update(program.nodes[index].operands)
    places: dict[int, int] = {}
    for index in sorted(needed):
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
    region = copy.encode([places[index] for _, index in targets], {})
    return Pass(region, tuple(inputs), tuple(source for source, _ in targets))


def passes_of(reading: Reading) -> list[Pass]:
    program = reading.program
    stored = dict(zip(program.inputs, reading.sources, strict=True))
    old = {source.number: index for index, source in stored.items() if source.kind == "state"}
    pending = {role: index for role, index in reading.results.items() if index != old.get(role)}
    total = [] if reading.total is None else [reading.total]
    wanted = _needed(program, [*pending.values(), *total], ())

    rounds: list[int] = []  # For each node: how many passes must end before it can be read.
    for node in program.nodes:
        before = max((rounds[operand] for operand in _value_operands(node)), default=0)
        rounds.append(before + (node.op in _REDUCTIONS))
    sums = [index for index in sorted(wanted) if program.nodes[index].op in _REDUCTIONS]
    # The total is a scalar, so it can follow its reduction in the same region.
    last = max([0, *(rounds[i] for i in pending.values()), *(rounds[i] - 1 for i in total)])

    passes, temporaries = [], 0
    for current in range(last + 1):
        now = [index for index in sums if rounds[index] == current + 1 and current < last]
        written = {role: index for role, index in pending.items() if rounds[index] <= current}
        while current < last:
            later = [index for role, index in pending.items() if role not in written]
            later += [index for index in (*sums, *total) if rounds[index] > current + 1]
            read = _needed(program, [*later, *total], [*stored, *now, *written.values()])
            if not (held_back := [role for role in written if old.get(role) in read]):
                break
            for role in held_back:
                del written[role]
        targets = [(Source("state", role), index) for role, index in written.items()]
        targets += [(Source("temporary", temporaries + k), index) for k, index in enumerate(now)]
        targets += [(Source("total"), index) for index in total if current == last]
        if targets:
            passes.append(_encode(program, stored, targets))
        temporaries += len(now)
        stored |= {
            index: source
            for source, index in targets
            if stored.get(index, source).kind in ("state", "temporary")
        }
        pending = {role: index for role, index in pending.items() if role not in written}
    return passes
