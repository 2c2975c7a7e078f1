"""Tells which piece each op of a section belongs to, and what reads each piece."""

from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._regions.table import NAME_OF_RAW_OP
from tf_plugin._tf import graphs
from tf_plugin.nn._rewriting import pieces, readers
from tf_plugin.nn._rewriting.pieces import Piece, UnsupportedError, require

_KEEP_THE_BATCH = "dense", "convolution", "pooling", "normalisation", "dropout"


class Layout:
    def __init__(self, section: graphs.Section) -> None:
        self.section = section
        self.reasons: dict[tf.Operation, str] = {}
        self.owners: dict[tf.Operation, Piece] = {}
        self.places = {op: place for place, op in enumerate(section.ops)}
        self._sources = graphs.sources_of(section.ops)
        self._ends = {x.ref() for x in section.results}
        # A function's piece ends after those of the functions that it calls, and takes their ops.
        for op in reversed(section.ops):
            noted = pieces.noted_on(op)
            if noted and all(x in self.places and x not in self.owners for x in noted.ops):
                self._add(noted.copy())
        for op in section.ops:
            if op.type in readers.OF_OPS and op not in self.owners:
                self._read(op)
        self.pieces = list(dict.fromkeys(filter(None, map(self.owners.get, section.ops))))
        self._batches = self._trace_batches()

    def _add(self, piece: Piece) -> None:
        devices = {_native.placement.device_type(op.device) for op in piece.ops}
        if devices <= {None, "CPU"} and not any(map(_has_users_gradient, piece.ops)):
            piece.inputs = {name: self._current(x) for name, x in piece.inputs.items()}
            self.owners.update(dict.fromkeys(piece.ops, piece))

    def _current(self, tensor: tf.Tensor) -> tf.Tensor:
        return graphs.latest(tensor) if self.section.inlined else tensor

    def _read(self, op: tf.Operation) -> None:
        try:
            require(not op.control_inputs, "it has control dependencies")
            piece = readers.OF_OPS[op.type](op)
        except UnsupportedError as error:
            self.reasons[op] = str(error)
        else:
            piece.ops, piece.outputs = [op], [*op.outputs]
            self._add(piece)

    def _trace_batches(self) -> dict[str, str]:
        """For each tensor, the earliest one that is seen to have the same first size."""
        batches: dict[str, str] = {}
        for op in self.section.ops:
            piece, sources = self.owners.get(op), []
            if piece and piece.kind in _KEEP_THE_BATCH and op is piece.outputs[0].op:
                sources = [piece.inputs["x"]]
            elif op.type in NAME_OF_RAW_OP or op.type in ("Identity", "IdentityN"):
                rank = op.outputs[0].shape.rank
                sources = [x for x in op.inputs if x.shape.rank in (rank, None)]
                sources = [x for x in sources if not x.shape.rank or x.shape[0] != 1]
            elif self.spatial_padding(op):
                sources = [op.inputs[0]]
            if len(found := {batches.get(x.name, x.name) for x in sources}) == 1:
                batches[op.outputs[0].name] = found.pop()
        return batches

    def have_one_shape(self, first: tf.Tensor, second: tf.Tensor) -> bool:
        if not first.shape.rank or first.shape != second.shape or None in first.shape[1:]:
            return False
        sources = {self._batches.get(x.name, x.name) for x in (first, second)}
        return first.shape[0] is not None or len(sources) == 1

    @staticmethod
    def spatial_padding(op: tf.Operation) -> list[int] | None:
        """The zeros that the op adds above, below, left and right, if that is all it does."""
        sizes: Any = tf.get_static_value(op.inputs[1]) if op.type == "Pad" else None
        is_spatial = sizes is not None and len(sizes) == 4 and not sizes[[0, 3]].any()
        return sizes[1:3].ravel().tolist() if is_spatial else None

    def is_seen(self, tensor: tf.Tensor) -> bool:
        """Whether Python has the tensor, and so may ask for its value or gradient."""
        return tensor.ref() in self._ends or tensor.op in self.section.held

    def only_reader(self, tensor: tf.Tensor) -> Piece | tf.Operation | None:
        """The one piece or op that uses the tensor, if nothing else can."""
        users = tensor.consumers()
        # Dropout reads its input's shape before it begins.
        users = [y for x in users for y in (x.outputs[0].consumers() if x.type == "Shape" else [x])]
        found = {self.owners.get(op, op) for op in users}
        if len(found) != 1 or self.is_seen(tensor):
            return None
        reader = found.pop()
        if isinstance(reader, Piece):
            return reader
        return reader if reader in self.places and not graphs.has_own_gradient(reader) else None

    def depends_on(self, tensor: tf.Tensor, piece: Piece) -> bool:
        first = min(map(self.places.__getitem__, piece.ops))

        def sources(op: tf.Operation) -> list[tf.Operation]:
            return [x for x in self._sources.get(op, ()) if self.places.get(x, -1) >= first]

        return not set(piece.ops).isdisjoint(graphs.in_order([tensor.op], sources))

    def absorb(self, piece: Piece, part: Piece | tf.Operation, follows: bool = True) -> None:
        """Adds the part's ops to the piece. If the part `follows`, the piece now ends with it."""
        ops = part.ops if isinstance(part, Piece) else [part]
        if isinstance(part, Piece):
            part.kind = "absorbed"
        if follows:
            piece.outputs[0] = part.outputs[0]
        piece.ops += ops
        self.owners.update(dict.fromkeys(ops, piece))


def _has_users_gradient(op: tf.Operation) -> bool:
    return op.type not in graphs.CALLS and graphs.has_own_gradient(op)
