"""Lays the fields of some trees out as one batch, flat or padded."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.trees._data import _fields, _forest
from tf_plugin.trees._data._forest import NO_PARENT, PADDING, Array, Forest

Field = str | Array | Callable[[Forest], Any]
# A function that makes a batch from the indices of its trees.
Assemble = Callable[[Array], Any]


def _named(name: str, field: str, forest: Forest) -> Array:
    own = {"labels": forest.labels, "tokens": forest.tokens, "edges": forest.edges}
    if field in own.keys() & forest.fields.keys():
        raise ValueError(
            f"`{name}={field!r}` could be `forest.{field}` or `forest.fields[{field!r}]`. Pass a "
            "function that picks one"
        )
    own |= _fields.with_rows(forest.fields, forest.num_nodes)
    values = own[_checks.choice(name, field, tuple(own))]
    return values[forest.parents == NO_PARENT] if name.startswith("tree_") else values


def _weights(name: str, field: Any, forest: Forest) -> Array:
    if field is None:
        return np.ones(len(forest) if name.startswith("tree_") else forest.num_nodes, np.float32)
    values = _column(name, field, forest)
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise ValueError(f"`{name}` must be finite numbers; got {values!r:.80}")
    return values.astype(np.float32)


def _column(name: str, field: Any, forest: Forest) -> Array:
    per_tree = name.startswith("tree_")
    if isinstance(field, str):
        values = _named(name, field, forest)
        if values.dtype.kind in "biuf":
            return values
        if not name.endswith("targets"):
            return values.astype(object, copy=False)
        spelled = f"fields[{field!r}]" if field in forest.fields else field
        try:
            whole = values.astype(np.int64)
            if (wide := whole != whole.astype(np.int32)).any():
                raise OverflowError(f"{whole[wide][0]} does not fit in 32 bits")
            return whole.astype(np.int32)
        except (ValueError, OverflowError) as error:
            raise ValueError(
                f"`{name}={field!r}` needs {field} that are whole numbers ({error}). For others, "
                f"pass a function, such as `lambda forest: classes.encode(forest.{spelled})`"
            ) from None
    values = np.asarray(field(forest) if callable(field) else field)
    count, unit = (len(forest), "tree") if per_tree else (forest.num_nodes, "node")
    if values.shape[:1] != (count,):
        raise ValueError(f"`{name}` must have {count} rows, one a {unit}; got {values.shape}")
    return values.astype(object) if values.dtype.kind in "US" else values


def _targets(unit: str, field: Any, weights: Array, forest: Forest) -> Array | None:
    """Refuses a target that the data did not give, unless it weighs nothing."""
    if field is None:
        return None
    values = _column(f"{unit}_targets", field, forest)
    if not (isinstance(field, str) and field in forest.fields):
        return values
    lacking = _fields.missing(np.asarray(forest.fields[field]), forest._gaps.get(field))
    lacking = lacking[forest.parents == NO_PARENT] if unit == "tree" else lacking
    if count := np.count_nonzero(lacking & (weights != 0).any(tuple(range(1, weights.ndim)))):
        raise ValueError(
            f"`{unit}_targets={field!r}`: {count} of {len(lacking)} {unit}s have no value for it. "
            f"Leave those out, give them 0 in `{unit}_weights`, or pass the targets as a function"
        )
    values = values.copy()
    values[lacking] = 0  # A NaN would spoil the loss, whatever its weight.
    return values


@dataclasses.dataclass(frozen=True)
class Layout:
    inputs: tuple[Field, ...]
    node_targets: Field | None
    tree_targets: Field | None
    node_weights: Field | None
    tree_weights: Field | None
    pad_multiple: int | None  # None for flat batches.

    def fields(self) -> list[Field]:
        rest = self.node_targets, self.tree_targets, self.node_weights, self.tree_weights
        return [*self.inputs, *(field for field in rest if field is not None)]

    def widths(self, sizes: Array) -> Array:
        return -(-sizes // (self.pad_multiple or 1)) * (self.pad_multiple or 1)

    def assembler(self, forest: Forest) -> Assemble:
        inputs = [_column("inputs", field, forest) for field in self.inputs]
        node_weights = _weights("node_weights", self.node_weights, forest)
        tree_weights = _weights("tree_weights", self.tree_weights, forest)
        of_nodes = _targets("node", self.node_targets, node_weights, forest)
        of_trees = _targets("tree", self.tree_targets, tree_weights, forest)
        weighted = (
            self.node_weights is not None
            or self.tree_weights is not None
            or (self.pad_multiple and of_nodes is not None)
        )

        def assemble(trees: Array) -> Any:
            nodes, sizes = _forest.nodes_of(forest, trees), forest.sizes[trees]
            parents = _forest.own_parents_of(forest)[nodes]
            real = None
            if self.pad_multiple:
                real = np.arange(self.widths(sizes).max(initial=0)) < sizes[:, None]
            else:
                parents = _forest.joined_parents(parents, sizes)
            x = (
                *(_padded(column[nodes], real) for column in inputs),
                _padded(parents, real, PADDING),
            )
            targets, weights = {}, {}
            if of_nodes is not None:
                targets["nodes"] = _padded(of_nodes[nodes], real)
                weights["nodes"] = _padded(node_weights[nodes], real)
            if of_trees is not None:
                targets["trees"], weights["trees"] = of_trees[trees], tree_weights[trees]
            rest = [targets, weights] if weighted else [targets]
            if len(targets) == 2:
                return x, *rest
            return x, *(value for part in rest for value in part.values())

        return assemble


def signature_of(assemble: Assemble) -> Any:
    """Finds a batch's specs. The axes that vary are those where batches of 0 and 1 trees differ."""
    first, second = assemble(np.zeros(0, int)), assemble(np.zeros(1, int))

    def spec(empty: Array, filled: Array) -> tf.TensorSpec:
        shape = [a if a == b else None for a, b in zip(empty.shape, filled.shape, strict=True)]
        return tf.TensorSpec(shape, tf.string if filled.dtype == object else filled.dtype)

    return tf.nest.map_structure(spec, first, second)


def check_fits(assemble: Assemble, signature: Any) -> None:
    """Refuses numbers of a wider type than the first, which `tf.data` would silently cut off."""
    specs = map(tf.nest.flatten, (signature_of(assemble), signature))
    for found, expected in zip(*specs, strict=True):
        if not np.can_cast(found.dtype.as_numpy_dtype, expected.dtype.as_numpy_dtype, "safe"):
            raise ValueError(
                f"A field is {expected.dtype.name} at the start of the stream, but later "
                f"{found.dtype.name}. Give it as a function that converts it to one type"
            )


def _padded(values: Array, real: Array | None, filler: int = 0) -> Array:
    if real is None:
        return values
    shape = real.shape + values.shape[1:]
    padded = np.full(shape, "" if values.dtype == object else filler, values.dtype)
    padded[real] = values
    return padded
