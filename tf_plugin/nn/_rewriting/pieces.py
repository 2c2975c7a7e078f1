"""A piece is a set of traced ops that compute one known thing, such as a convolution."""

import dataclasses
from typing import Any

import tensorflow as tf

_NOTE = "_tf_plugin_piece"


class UnsupportedError(Exception):
    """Says why ops stay as they are, for the last column of `explain`. It may be empty."""


@dataclasses.dataclass(eq=False)
class Piece:
    kind: str
    inputs: dict[str, tf.Tensor]  # The first is the one that flows through the model.
    options: dict[str, Any]
    ops: list[tf.Operation] = dataclasses.field(default_factory=list)
    outputs: list[tf.Tensor] = dataclasses.field(default_factory=list)

    def copy(self) -> "Piece":
        return Piece(self.kind, {**self.inputs}, {**self.options}, [*self.ops], [*self.outputs])

    def note(self) -> None:
        """Keeps the piece on its last op, so that it lives as long as the trace."""
        setattr(self.ops[-1], _NOTE, self)


def noted_on(op: tf.Operation) -> Piece | None:
    return getattr(op, _NOTE, None)


def piece(kind: str, **values: Any) -> Piece:
    """Tensors become the inputs, and other values the options. `None` is left out."""
    inputs = {name: x for name, x in values.items() if isinstance(x, tf.Tensor)}
    require_floats(next(iter(values.values())), *inputs.values(), or_indices=True)
    options = {name: x for name, x in values.items() if name not in inputs and x is not None}
    return Piece(kind, inputs, options)


def require_floats(*values: Any, or_indices: bool = False) -> None:
    """Requires tensors of float32 and of a known rank. `or_indices` admits masks too."""
    for x in values:
        require(isinstance(x, tf.Tensor), "an input is not a dense tensor")
        fits = x.dtype == tf.float32 or (or_indices and not x.dtype.is_floating)
        require(fits, f"it computes in {x.dtype.name}")
        require(x.shape.rank is not None, "the rank of a tensor is unknown")


def require(condition: Any, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)
