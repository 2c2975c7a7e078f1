"""Replaces the regions of a traced call, and of the functions in it, by native ops."""

import functools
from collections.abc import Sequence

import tensorflow as tf

from tf_plugin._regions import finder, native_op, op_reader, payoff, reductions
from tf_plugin._regions.table import NAME_OF_RAW_OP, SHAPE_OPS, TABLE
from tf_plugin._tf import graphs
from tf_plugin.elementwise import _matching, _pieces
from tf_plugin.elementwise._backend import Backend
from tf_plugin.elementwise._explanation import Row

_PLUMBING = "Const", "Placeholder", "NoOp", "ReadVariableOp", "Identity", "IdentityN"


def _is_shown(op: tf.Operation) -> bool:
    if op.type == "IdentityN":
        return not graphs.keeps_plain_derivative(op)
    return op.type not in _PLUMBING and not (
        op.outputs and op_reader.constant_of(op.outputs[0]) is not None
    )


def _shown_sources(op: tf.Operation, prefix: str) -> tuple[str, ...]:
    names: dict[str, None] = {}
    pending = [x.op for x in reversed(op.inputs)]
    while pending:
        source = pending.pop()
        if _is_shown(source) or (
            source.type == "Placeholder" and source.outputs[0].dtype != tf.resource
        ):
            names[prefix + source.name] = None
        else:
            pending += [x.op for x in op_reader.operands_of(source)]
    return tuple(names)


class Rewriter:
    """Finds the replacements for each graph that it is given, and records each op in `rows`."""

    def __init__(
        self, backends: Sequence[Backend], device_type: str, where: _matching.Predicate | None
    ) -> None:
        self.rows: list[Row] = []
        self.regions: list[list[_pieces.Piece]] = []  # In the order of their numbers.
        self.backends, self._where = backends, where
        self._device_type = device_type  # Where the function runs.

    def __call__(self, section: graphs.Section, prefix: str) -> list[graphs.Replacement]:
        regions, reasons = finder.find(section)
        fixed = _matching.of_weights_alone(section) if self.backends else set()
        replacements = []
        places: dict[tf.Operation, tuple[int, str, str | None]] = {}
        for region in regions:
            allows = functools.partial(self._allows, region, prefix)
            matches = _matching.match(region, self.backends, fixed, allows)
            if not matches and (reason := self._reason_to_leave(region)):
                reasons |= dict.fromkeys(region.ops, reason)
                continue
            replacements.append(self._replacement(region, matches))
            owners: dict[int, tuple[str, str | None]] = {
                node: (match.claim.backend, match.function.symbol)
                for match in matches
                for node in match.covered
            }
            for op in region.ops:
                value = region.values[op.outputs[0].name].index
                claimed = (owners[node] for node in (value, *region.added[op]) if node in owners)
                backend, symbol = next(claimed, ("built-in", None))
                operands = (region.values.get(x.name) for x in op_reader.operands_of(op))
                if any(operand and operand.index == value for operand in operands):
                    backend, symbol = "none needed", None
                places[op] = len(self.regions), backend, symbol
        for op in filter(_is_shown, section.ops):
            name, kind = NAME_OF_RAW_OP.get(op.type, op.type), "other"
            if name in TABLE:
                single = TABLE[name].arity == 1 or name in (*SHAPE_OPS, "leaky_relu")
                kind = "element-wise" if single else "broadcasting"
            elif op.type in reductions.NAMES:
                name, kind = reductions.NAMES[op.type], "reduction"
            number, owner, symbol = places.get(op, (None, None, None))
            reason, inputs = reasons.get(op), _shown_sources(op, prefix)
            self.rows.append(
                Row(prefix + op.name, name, kind, number, owner, symbol, reason, inputs)
            )
        return replacements

    def _allows(self, region: finder.Region, prefix: str, match: _matching.Match) -> bool:
        return self._where is None or self._where(_matching.candidate_of(match, region, prefix))

    def _replacement(
        self, region: finder.Region, matches: Sequence[_matching.Match]
    ) -> graphs.Replacement:
        used = {match.claim.backend for match in matches}
        if devices := sorted({x.name for x in self.backends if x.has_device} & used):
            self.regions.append(_pieces.cut(region, matches, devices))
            return _pieces.replacement(region, self.regions[-1])
        claims = {match.root: match.claim for match in matches}
        self.regions.append([_pieces.Piece(None, region.program, claims, region.output_nodes)])
        return native_op.replacement(region, claims)

    def _reason_to_leave(self, region: finder.Region) -> str | None:
        if self._device_type != "CPU":
            return f"its data stays on the {self._device_type}"
        return payoff.reason_to_leave(region)
