"""Decides which of a region's ops go to which function of which backend."""

import collections
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import tensorflow as tf

from tf_plugin._regions.finder import Region
from tf_plugin._regions.program import Claim, Program, Value
from tf_plugin._regions.table import TABLE
from tf_plugin._tf import graphs
from tf_plugin.elementwise._backend import Backend, functions_of
from tf_plugin.elementwise._backend_functions import BackendFunction

# Maps the nodes of a pattern to the nodes of a region.
Binding = dict[int, int]


class Candidate(NamedTuple):
    """Ops that a backend's function could compute, as the `where` of `fuse` sees them."""

    backend: str
    pattern: str
    symbol: str
    nodes: tuple[str, ...]
    shape: tf.TensorShape


Predicate = Callable[[Candidate], bool]


class Match(NamedTuple):
    root: int
    covered: frozenset[int]
    claim: Claim
    function: BackendFunction


def _bindings(
    pattern: Program, program: Program, pairs: list[tuple[int, int]], bound: Binding
) -> Iterator[Binding]:
    """Every way to extend `bound` so that the two nodes of each pair correspond."""
    if not pairs:
        yield bound
        return
    (wanted, index), *rest = pairs
    shape, node = pattern.nodes[wanted], program.nodes[index]
    if wanted in bound:
        if bound[wanted] == index:
            yield from _bindings(pattern, program, rest, bound)
    elif shape.op == "input" or shape == node == node._replace(op="constant"):
        yield from _bindings(pattern, program, rest, {**bound, wanted: index})
    elif shape.op == node.op != "constant":
        orders = (
            [node.operands, node.operands[::-1]] if TABLE[node.op].commutes else [node.operands]
        )
        for operands in dict.fromkeys(orders):
            below = [*zip(shape.operands, operands, strict=True)]
            yield from _bindings(pattern, program, below + rest, {**bound, wanted: index})


def _scalar_nodes(region: Region) -> set[int]:
    scalars: set[int] = set()
    for index, node in enumerate(region.program.nodes):
        single = node.op != "input" or region.inputs[node.detail].shape.num_elements() == 1
        if single and scalars.issuperset(node.operands):
            scalars.add(index)
    return scalars | {
        value.index
        for op in region.ops
        if op.outputs[0].shape.num_elements() == 1
        for value in [region.values[op.outputs[0].name]]
    }


def of_weights_alone(section: graphs.Section) -> set[str]:
    """Names the tensors that come from no argument, only from weights and constants."""
    given = {x.op for x in section.arguments}
    captures = section.ops[0].graph.captures if section.ops else ()
    constants = {inner.op for outer, inner in captures if not tf.is_symbolic_tensor(outer)}
    fixed: set[tf.Operation] = set()
    for op in graphs.in_order(section.ops, lambda op: [x.op for x in op.inputs if op not in given]):
        if op.type == "ReadVariableOp":
            is_fixed = op.inputs[0].op not in given
        elif op.inputs:
            is_fixed = not op.op_def.is_stateful and all(x.op in fixed for x in op.inputs)
        else:
            is_fixed = op.type == "Const" or op in constants
        if is_fixed and op not in given:
            fixed.add(op)
    return {x.name for op in fixed for x in op.outputs}


def candidate_of(found: Match, region: Region, prefix: str) -> Candidate:
    ops = [op for op in region.ops if not found.covered.isdisjoint(region.added[op])]
    function, nodes = found.function, tuple(prefix + op.name for op in ops)
    shape = ops[-1].outputs[0].shape
    return Candidate(found.claim.backend, function.pattern.text, function.symbol, nodes, shape)


def match(
    region: Region, backends: Sequence[Backend], fixed: set[str], allows: Callable[[Match], bool]
) -> list[Match]:
    """Chooses the backend functions that compute parts of a region, without overlaps.

    The longest match wins, then the earlier backend, then the function with more scalar operands.
    The tensors in `fixed` stay on the host: a coarse device would ruin `variance + epsilon`.
    """
    program, outputs = region.program, set(region.output_nodes)
    needed, scalars = sorted(program.needed_for(outputs)), _scalar_nodes(region)
    on_host = {value.index for name, value in region.values.items() if name in fixed}
    on_host |= {i for op in region.ops if op.outputs[0].name in fixed for i in region.added[op]}
    users = collections.defaultdict(set)
    for index in needed:
        for operand in program.nodes[index].operands:
            users[operand].add(index)

    def matches(
        backend: Backend, function: BackendFunction, result: Value, root: int
    ) -> Iterator[Match]:
        pattern = result.program
        for bound in _bindings(pattern, program, [(result.index, root)], {}):
            covered = frozenset(bound[k] for k in bound if pattern.nodes[k].operands)
            operands = tuple(bound[k] for k in pattern.inputs)
            needed_elsewhere = any(
                x in outputs or not users[x] <= covered for x in covered - {root}
            )
            has_scalars = all(operands[k] in scalars for k in function.scalars)
            if has_scalars and not needed_elsewhere and covered.isdisjoint({*operands, *on_host}):
                yield Match(root, covered, Claim(backend.name, function.key, operands), function)

    ranked = []
    for rank, backend in enumerate(backends):
        for function in functions_of(backend):
            if function.dtype == region.dtype:
                result = function.pattern.expand(region.dtype)
                for root in needed:
                    for found in itertools.islice(matches(backend, function, result, root), 1):
                        specific = len(found.claim.operands), -len(function.scalars)
                        ranked.append(((-len(found.covered), rank, *specific, -root), found))
    chosen: list[Match] = []
    taken: set[int] = set()
    for _, found in sorted(ranked, key=lambda entry: entry[0]):
        if taken.isdisjoint(found.covered) and allows(found):
            chosen.append(found)
            taken |= found.covered
    return chosen
