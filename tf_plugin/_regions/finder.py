"""Finds the element-wise regions of a graph."""

import collections
import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from tf_plugin._regions import op_reader
from tf_plugin._regions.program import Program, Value
from tf_plugin._tf import graphs


@dataclasses.dataclass
class Region:
    ops: list[tf.Operation]
    dtype: tf.DType
    program: Program
    inputs: list[tf.Tensor]
    outputs: list[tf.Tensor]  # The tensors that something outside the region uses.
    values: dict[str, Value]  # Keyed by tensor name.
    added: dict[tf.Operation, range]  # The nodes that each op added to the program.

    @property
    def output_nodes(self) -> list[int]:
        return [self.values[output.name].index for output in self.outputs]


def _obstacles(section: graphs.Section, ops: Sequence[tf.Operation]) -> dict[tf.Operation, str]:
    ordered = {other for op in ops for other in op.control_inputs}
    reasons = {}
    for op in ops:
        reason = op_reader.obstacle(op)
        if not reason and (op in ordered or op.control_inputs):
            reason = "it has control dependencies"
        if not reason and tf.DeviceSpec.from_string(op.device).device_type not in (None, "CPU"):
            reason = f"it is placed on {op.device}"
        if not reason and op_reader.constant_of(op.outputs[0]) is not None:
            reason = "it computes nothing"
        if not reason and op in section.held:
            reason = "Python reads it later"
        if reason:
            reasons[op] = reason
    return reasons


def _kinds(ops: Sequence[tf.Operation]) -> dict[tf.Operation, tuple[tf.DType, str]]:
    """Gives each op a kind: its dtype and device. Only ops of one kind can share a region.

    An op on bools alone takes the dtype of its operands' ops.
    """
    kinds: dict[tf.Operation, tuple[tf.DType, str]] = {}
    for op in ops:
        inherited = (kinds[x.op][0] for x in op.inputs if x.op in kinds)
        kinds[op] = op_reader.float_dtype_of(op) or next(inherited, tf.float32), op.device
    return kinds


def _groups(
    ops: Sequence[tf.Operation],
    kinds: dict[tf.Operation, tuple[tf.DType, str]],
    ends: set[tf.Operation],
    sources: dict[tf.Operation, list[tf.Operation]],
) -> list[list[tf.Operation]]:
    """Splits the fusable ops into connected groups that can each become one op.

    Each op gets a stage, and any path that leaves a group reaches a later stage. No path can then
    come back to the group, which would make a cycle. No group goes on past an op in `ends`.
    """
    stages: dict[tf.Operation, int] = {}
    users = collections.defaultdict(list)

    def leaves(source: tf.Operation, user: tf.Operation) -> bool:
        return source in kinds and (kinds[source] != kinds.get(user) or source in ends)

    for op in ops:
        stages[op] = max((stages.get(x, 0) + leaves(x, op) for x in sources[op]), default=0)
        for source in sources[op]:
            users[source].append(op)
    # An op whose users are all of its own kind moves to their earliest stage, to join them.
    for op in reversed(kinds):
        if users[op] and not any(leaves(op, user) for user in users[op]):
            stages[op] = min(stages[user] for user in users[op])

    leaders: dict[tf.Operation, tf.Operation] = {}
    for leader in kinds:
        pending = [leader]
        while pending:
            op = pending.pop()
            alike = kinds.get(op) == kinds[leader] and stages[op] == stages[leader]
            if alike and op not in leaders:
                leaders[op] = leader
                pending += [*sources[op], *users[op]]
    groups = collections.defaultdict(list)
    for op in kinds:
        groups[leaders[op]].append(op)
    return list(groups.values())


def _add_operands(op: tf.Operation, region: Region) -> list[Value]:
    tensors = op_reader.operands_of(op)

    def value_of(tensor: tf.Tensor) -> Value:
        if tensor.name in region.values:
            return region.values[tensor.name]
        if (number := op_reader.filling_of(tensor)) is not None:
            for other in tensors:
                if other.op.type != "Fill" and op_reader.have_one_shape([tensor, other]):
                    return region.program.apply("broadcast_like", number, value_of(other))
        if (number := op_reader.constant_of(tensor)) is not None:
            region.values[tensor.name] = region.program.constant(number)
        else:
            region.values[tensor.name] = region.program.input()
            region.inputs.append(tensor)
        return region.values[tensor.name]

    return list(map(value_of, tensors))


def _translate(ops: list[tf.Operation], dtype: tf.DType, results: set[str]) -> Region:
    region, members = Region(ops, dtype, Program(), [], [], {}, {}), set(ops)
    for op in ops:
        output, operands = op.outputs[0], _add_operands(op, region)
        first = len(region.program.nodes)
        region.values[output.name] = op_reader.translate(op, operands)
        region.added[op] = range(first, len(region.program.nodes))
        if output.name in results or not members.issuperset(output.consumers()):
            region.outputs.append(output)
    return region


def find(section: graphs.Section) -> tuple[list[Region], dict[tf.Operation, str]]:
    """The regions among the section's ops, and why each other op is in none."""
    sources = graphs.sources_of(section.ops)
    ops = graphs.in_order(section.ops, lambda op: [x for x in sources[op] if x in sources])
    reasons = _obstacles(section, ops)
    kinds, regions = _kinds([op for op in ops if op not in reasons]), []
    results = {x.name for x in section.results}
    # A gradient with respect to a result would miss the uses of it inside its own region.
    ends = {x.op for x in section.results if section.inlined and x.dtype.is_floating}
    for group in _groups(ops, kinds, ends, sources):
        region = _translate(group, kinds[group[0]][0], results)
        if not region.outputs:
            reasons |= dict.fromkeys(group, "nothing uses its result")
        elif all(op.type in (*op_reader.TRANSPARENT, "StopGradient") for op in group):
            reasons |= dict.fromkeys(group, "it computes nothing")
        else:
            regions.append(region)
    return regions, reasons
