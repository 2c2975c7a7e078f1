"""Grows each piece by what its native op can do in the same pass."""

from typing import Any

import tensorflow as tf

from tf_plugin.nn._rewriting import readers
from tf_plugin.nn._rewriting.layout import Layout
from tf_plugin.nn._rewriting.pieces import Piece, UnsupportedError, noted_on, require

_ACTIVATIONS = {"Relu": "relu", "Relu6": "relu6"}


def merge(layout: Layout) -> None:
    for piece in layout.pieces:
        if piece.kind == "normalisation":
            _take_moments(layout, piece)
    for piece in layout.pieces:
        try:
            _GROW.get(piece.kind, lambda *_: None)(layout, piece)
        except UnsupportedError as error:
            layout.reasons[piece.ops[0]] = str(error)


def _is(part: Any, kind: str) -> bool:
    return isinstance(part, Piece) and part.kind == kind


def _take_moments(layout: Layout, piece: Piece) -> None:
    inputs = piece.inputs
    moments: Any = layout.owners.get(inputs["mean"].op)
    if not _is(moments, "moments"):
        return
    given = inputs["x"], inputs["mean"], inputs["variance"]
    is_own = all(
        a is b for a, b in zip(given, (moments.inputs["x"], *moments.outputs), strict=True)
    )
    # With `renorm`, the scale and the offset are computed from the moments.
    others = [inputs[name] for name in ("gamma", "beta") if name in inputs]
    if is_own and not any(layout.depends_on(x, moments) for x in others):
        piece.kind = "batch norm"
        piece.outputs += [inputs.pop("mean"), inputs.pop("variance")]
        layout.absorb(piece, moments, follows=False)


def _term_added(layout: Layout, piece: Piece) -> tf.Tensor | None:
    """What the only reader of the piece adds to it, if that is what it does."""
    y = piece.outputs[0]
    op = layout.only_reader(y)
    if not isinstance(op, tf.Operation) or op.type not in ("Add", "AddV2", "BiasAdd"):
        return None
    if op.type == "BiasAdd" and (op.get_attr("data_format") != b"NHWC" or op.inputs[0] is not y):
        return None
    others = [x for x in op.inputs if x is not y]
    return others[0] if others and others[0].shape.rank is not None else None


def _take_next(layout: Layout, piece: Piece) -> None:
    reader = layout.only_reader(piece.outputs[0])
    assert reader is not None
    layout.absorb(piece, reader)


def _finish(layout: Layout, piece: Piece) -> None:
    term = _term_added(layout, piece)
    fits = term is not None and layout.have_one_shape(piece.outputs[0], term)
    if fits and not layout.depends_on(term, piece):
        piece.inputs["residual"] = term
        _take_next(layout, piece)
    op = layout.only_reader(piece.outputs[0])
    if isinstance(op, tf.Operation) and op.type in _ACTIVATIONS:
        piece.options["activation"] = _ACTIVATIONS[op.type]
        layout.absorb(piece, op)


def _grow_product(layout: Layout, piece: Piece) -> None:
    inputs, options = piece.inputs, piece.options
    x, weights, features = inputs["x"], inputs["weights"], options["features"]
    padding = layout.spatial_padding(x.op) if piece.kind == "convolution" else None
    is_valid = not any(map(options.get, ("same", "padding", "transposed")))
    if padding and is_valid and x.op in layout.places and layout.only_reader(x) is piece:
        inputs["x"], options["padding"] = x.op.inputs[0], padding
        layout.absorb(piece, x.op, follows=False)
    # The weights of a last layer are often the embeddings, transposed.
    is_transposed = piece.kind == "dense" and weights.shape.rank == 2
    is_transposed &= weights.op.type == "Transpose" and weights.op in layout.places
    if is_transposed and layout.only_reader(weights) is piece:
        order = tf.get_static_value(weights.op.inputs[1])
        if order is not None and [*order] == [1, 0]:
            inputs["weights"], options["transposed"] = (
                weights.op.inputs[0],
                not options["transposed"],
            )
            layout.absorb(piece, weights.op, follows=False)

    term = _term_added(layout, piece)
    if term is not None and term.shape.rank <= piece.outputs[0].shape.rank:
        spare = term.shape.rank - len(features)
        if spare >= 0 and tuple(term.shape) == (1,) * spare + features:
            inputs["bias"] = term
            _take_next(layout, piece)
    norm: Any = layout.only_reader(piece.outputs[0])
    if _is(norm, "normalisation") and norm.options["features"] == features:
        given = {name: x for name, x in norm.inputs.items() if name != "x"}
        if all(x is not piece.outputs[0] for x in given.values()):
            inputs |= given
            options["epsilon"] = norm.options["epsilon"]
            layout.absorb(piece, norm)
    _finish(layout, piece)


def _grow_attention(layout: Layout, piece: Piece) -> None:
    """Follows scores through a softmax, and perhaps dropout, to their product with the values."""
    softmax: Any = layout.only_reader(piece.outputs[0])
    if not _is(softmax, "softmax"):
        return
    parts: list[Any] = [softmax, layout.only_reader(softmax.outputs[0])]
    if _is(parts[-1], "dropout"):
        parts.append(layout.only_reader(parts[-1].outputs[0]))
    require(_is(parts[-1], "einsum"), "something else reads its scores")
    operands, _, scores = piece.options["equation"].partition("->")
    require(len(set(scores)) == len(scores) == 4, "it attends over several axes")
    b, h, q, k = scores
    by_axes = dict(zip(operands.split(","), piece.inputs.values(), strict=True))
    d, last = operands[-1], parts[-1].options["equation"]
    e = last[-1]
    is_usual = by_axes.keys() == {b + q + h + d, b + k + h + d} and not {d, e} & set(scores)
    is_usual &= last == f"{scores},{b}{k}{h}{e}->{b}{q}{h}{e}"
    is_usual &= parts[-1].inputs["first"] is parts[-2].outputs[0]
    require(is_usual, "its axes are in another order")
    dropout = {**parts[1].inputs, **parts[1].options, "x": None} if len(parts) == 3 else {}
    found = readers.attention(
        *(by_axes[b + q + h + d], by_axes[b + k + h + d], parts[-1].inputs["second"]),
        **{"mask": _mask_of(softmax), "scale": 1.0, "blind_queries_average": False, **dropout},
    )
    piece.kind, piece.inputs, piece.options = found.kind, found.inputs, found.options
    for part in parts:
        layout.absorb(piece, part)
    _take_causal_mask(layout, piece)


def _mask_of(softmax: Piece) -> tf.Tensor | None:
    mask = softmax.inputs.get("mask")
    if mask is None or mask.dtype == tf.bool:
        return mask
    choices = [op for op in softmax.ops if op.type == "SelectV2"]
    require(choices, "its mask does not hold bools")
    return choices[0].inputs[0]


def _take_causal_mask(_: Layout, piece: Piece) -> None:
    """The op needs no array to hide later keys, and that array grows with the square."""
    mask = piece.inputs.get("mask")
    if mask is None or mask.op.type != "ExpandDims" or mask.shape.rank != 4:
        return
    if tf.get_static_value(mask.op.inputs[1]) not in (1, -3):
        return
    whole = mask.op.inputs[0]
    factors = list(whole.op.inputs) if whole.op.type == "LogicalAnd" else [whole]
    notes = [noted_on(x.op) for x in factors]
    causal = next((x for x in notes if x and x.kind == "causal mask"), None)
    lengths = [piece.inputs[name].shape[1] for name in ("query", "key")]
    if causal and [x.shape[1] for x in causal.inputs.values()] == lengths:
        piece.options["is_causal"] = True
        del piece.inputs["mask"], factors[notes.index(causal)]
        if factors:
            piece.inputs["mask_of_all_heads"] = factors[0]


def _grow_cross_entropy(layout: Layout, piece: Piece) -> None:
    """`ignore_class` sets whole rows of the logits to zero, in a copy."""
    logits = piece.inputs["logits"]
    if logits.op.type != "SelectV2" or not layout.section.inlined or logits.op not in layout.places:
        return
    counted, original, other = logits.op.inputs
    is_zero = other.shape.rank == 0 and tf.get_static_value(other) == 0
    by_rows = counted.op.type == "ExpandDims" and counted.shape.rank == logits.shape.rank
    fits = by_rows and counted.shape == [*logits.shape[:-1], 1] and original.shape == logits.shape
    if is_zero and fits and layout.only_reader(logits) is piece:
        piece.inputs |= {"logits": original, "counted": counted}
        layout.absorb(piece, logits.op, follows=False)
        for op in logits.consumers():
            # TensorFlow's check of the shapes stays, and would need the copy.
            if op.type == "Shape":
                op._update_input(0, original)


_GROW = {
    "dense": _grow_product,
    "convolution": _grow_product,
    "batch norm": _finish,
    "einsum": _grow_attention,
    "attention": _take_causal_mask,
    "cross-entropy": _grow_cross_entropy,
}
