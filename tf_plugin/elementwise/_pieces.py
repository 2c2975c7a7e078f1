"""Cuts a region into pieces that each run on the host or on one device, as an op of their own."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence

import tensorflow as tf

from tf_plugin._regions import native_op
from tf_plugin._regions.finder import Region
from tf_plugin._regions.program import Claim, Program
from tf_plugin._tf import graphs
from tf_plugin.elementwise._matching import Match


@dataclasses.dataclass
class Piece:
    device: str | None  # The name of its backend. None stands for the host.
    program: Program
    claims: dict[int, Claim]
    outputs: list[int]
    # The region's nodes that are its inputs and its outputs.
    reads: list[int] = dataclasses.field(default_factory=list)
    writes: list[int] = dataclasses.field(default_factory=list)
    # What a run asks of the device. It is known once the op has been added to a graph.
    launches: int = 0
    transfers: int = 0

    @property
    def text(self) -> str:
        return self.program.encode(self.outputs, self.claims)


def cut(region: Region, matches: Sequence[Match], devices: Sequence[str]) -> list[Piece]:
    """Gives the pieces in an order in which they can run. The host and the devices take turns."""
    nodes, owners = region.program.nodes, [None, *devices]
    roots = {match.root: match for match in matches}
    inside = {node for match in matches for node in match.covered} - roots.keys()
    operands = {
        index: roots[index].claim.operands if index in roots else nodes[index].operands
        for index in sorted(region.program.needed_for(region.output_nodes) - inside)
        if nodes[index].operands
    }
    turns: dict[int, int] = {}
    users = collections.defaultdict(list)
    for index, sources in operands.items():
        backend = roots[index].claim.backend if index in roots else None
        owner = owners.index(backend) if backend in owners else 0
        earliest = max(turns.get(source, 0) for source in sources)
        turns[index] = earliest + (owner - earliest) % len(owners)
        for source in sources:
            users[source].append(index)
    # A value whose first use is in a later turn of its own device waits, and so stays there.
    for index in reversed(operands):
        first_use = min((turns[user] for user in users[index]), default=turns[index])
        if (first_use - turns[index]) % len(owners) == 0:
            turns[index] = first_use

    kept = {*region.output_nodes}
    kept |= {index for index in turns if any(turns[x] != turns[index] for x in users[index])}
    members: dict[int, list[int]] = collections.defaultdict(list)
    for index, turn in turns.items():
        members[turn] += roots[index].covered if index in roots else [index]
    return [
        _piece(owners[turn % len(owners)], region.program, sorted(members[turn]), roots, kept)
        for turn in sorted(members)
    ]


def _piece(
    device: str | None,
    whole: Program,
    members: Sequence[int],
    roots: Mapping[int, Match],
    kept: set[int],
) -> Piece:
    piece, places = Piece(device, Program(), {}, []), dict[int, int]()

    def place_of(index: int) -> int:
        if index not in places and whole.nodes[index].op == "constant":
            places[index] = piece.program.add(whole.nodes[index]).index
        elif index not in places:
            places[index] = piece.program.input().index
            piece.reads.append(index)
        return places[index]

    for index in members:
        node = whole.nodes[index]
        copy = node._replace(operands=tuple(map(place_of, node.operands)))
        places[index] = piece.program.add(copy).index
        if index in roots:
            claim = roots[index].claim
            piece.claims[places[index]] = claim._replace(
                operands=tuple(map(place_of, claim.operands))
            )
        if index in kept:
            piece.outputs.append(places[index])
            piece.writes.append(index)
    return piece


def replacement(region: Region, pieces: Sequence[Piece]) -> graphs.Replacement:
    """Values pass between the pieces in the dtype that the region computes in."""

    def emit(inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        tensors = dict(zip(region.program.inputs, inputs, strict=True))
        with tf.device(region.ops[0].device):
            for index in region.output_nodes:
                if (node := region.program.nodes[index]).op == "constant":
                    tensors[index] = tf.constant(node.constant, region.dtype)
            for piece in pieces:
                given = [tensors[index] for index in piece.reads]
                if piece.device:
                    given = [tf.cast(tensor, region.dtype) for tensor in given]
                    _count(piece, given)
                results = native_op.run(
                    piece.program, piece.outputs, piece.claims, given, region.dtype
                )
                tensors.update(zip(piece.writes, results, strict=True))
            # Each output must be a tensor of its own, and two may be the same node.
            return [
                tf.identity(tf.cast(tensors[index], output.dtype))
                for index, output in zip(region.output_nodes, region.outputs, strict=True)
            ]

    return graphs.Replacement(
        region.ops, region.inputs, region.outputs, emit, independent_outputs=False
    )


def _count(piece: Piece, inputs: Sequence[tf.Tensor]) -> None:
    """Counts what cc/kernels/elementwise/device_run.cc will do."""
    shapes: list[tf.TensorShape] = []
    for node in piece.program.nodes:
        own = inputs[node.detail].shape if node.op == "input" else tf.TensorShape([])
        operands = (shapes[operand] for operand in node.operands)
        shapes.append(functools.reduce(tf.broadcast_static_shape, operands, own))
    layouts = [tuple(itertools.dropwhile(lambda n: n == 1, x if x.rank else ())) for x in shapes]
    outputs = [index for index in piece.outputs if shapes[index].num_elements() != 0]
    launched = piece.program.needed_for(outputs) & piece.claims.keys()
    uploads = {
        (operand, layouts[root])
        for root in launched
        for operand in piece.claims[root].operands
        if operand not in piece.claims or layouts[operand] != layouts[root]
    }
    downloads = {*outputs, *(x for x, _ in uploads if x in piece.claims)}
    piece.launches, piece.transfers = len(launched), len(uploads) + len(downloads)
