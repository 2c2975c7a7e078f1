"""The two rewrites of a traced call: first its pieces, and then the element-wise ops between."""

import functools

import tensorflow as tf

from tf_plugin._regions import finder, native_op, payoff
from tf_plugin._tf import graphs
from tf_plugin.nn._rewriting import merging
from tf_plugin.nn._rewriting.emitters import EMITTERS
from tf_plugin.nn._rewriting.hooks import Log
from tf_plugin.nn._rewriting.layout import Layout
from tf_plugin.nn._rewriting.pieces import Piece

_FREE = "Cast", "Const", "ExpandDims", "Identity", "ReadVariableOp", "Reshape", "Squeeze"


def _emit(piece: Piece, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    with tf.device(piece.outputs[0].op.device):
        return EMITTERS[piece.kind](**dict(zip(piece.inputs, inputs, strict=True)), **piece.options)


def replace_pieces(log: Log, section: graphs.Section, prefix: str) -> list[graphs.Replacement]:
    layout = Layout(section)
    merging.merge(layout)
    ordered = [(before, op) for op in section.ops for before in op.control_inputs]
    tied = {
        layout.owners.get(op)
        for pair in ordered
        for op in pair
        if layout.owners.get(pair[0]) is not layout.owners.get(pair[1])
    }
    replacements = []
    for piece in layout.pieces:
        if piece.kind in EMITTERS and piece in tied:
            layout.reasons[piece.ops[0]] = "it has control dependencies"
        elif piece.kind in EMITTERS:
            log.replaced += [prefix + op.name for op in piece.ops]
            inputs, emit = list(piece.inputs.values()), functools.partial(_emit, piece)
            replacements.append(graphs.Replacement(piece.ops, inputs, piece.outputs, emit, False))
    log.reasons |= {prefix + op.name: reason for op, reason in layout.reasons.items()}
    return replacements


def _computes(op: tf.Operation) -> bool:
    return op.type not in _FREE and any(x.dtype.is_floating for x in op.outputs)


def replace_regions(log: Log, section: graphs.Section, prefix: str) -> list[graphs.Replacement]:
    regions = [region for region in finder.find(section)[0] if not payoff.reason_to_leave(region)]
    log.replaced += [prefix + op.name for region in regions for op in region.ops]
    log.left += [prefix + op.name for op in section.ops if _computes(op)]
    return [native_op.replacement(region, {}) for region in regions]
