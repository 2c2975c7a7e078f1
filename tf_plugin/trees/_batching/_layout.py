"""Lays the fields of some trees out as one batch, flat or padded."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.trees._data import _fields, _forest
from tf_plugin.trees._data._forest import NO_PARENT, PADDING, Array, Forest

Field = str | Array | Callable[[Forest], Any]
# A function that makes a batch from the indices of its trees.
Assemble = Callable[[Array], Any]


def _column(name: str, field: Any, forest: Forest) -> Array:
    """The values of the argument `name`, with a row for each node or for each tree."""
    per_tree = name.startswith("tree_")
    if isinstance(field, str):
        own = {"labels": forest.labels, "tokens": forest.tokens, "edges": forest.edges}
        if field in own.keys() & forest.fields.keys():
            raise ValueError(
                f"`{name}={field!r}` could be `forest.{field}` or `forest.fields[{field!r}]`. "
                "Pass a function that picks one"
            )
        own |= _fields.with_rows(forest.fields, forest.num_nodes)
        values = own[_checks.choice(name, field, tuple(own))]
        values = values[forest.parents == NO_PARENT] if per_tree else values
    else:
        values = np.asarray(field(forest) if callable(field) else field)
    count, unit = (len(forest), "tree") if per_tree else (forest.num_nodes, "node")
    if values.shape[:1] != (count,):
        raise ValueError(f"`{name}` must have {count} rows, one a {unit}; got {values.shape}")
    return values.astype(object) if values.dtype.kind in "US" else values


def _whole_numbers(strings: Array, name: str, field: str, forest: Forest) -> Array:
    try:
        whole = strings.astype(np.int64)
        if (wide := whole != whole.astype(np.int32)).any():
            raise OverflowError(f"{whole[wide][0]} does not fit in 32 bits")
    except (ValueError, OverflowError) as error:
        spelled = f"fields[{field!r}]" if field in forest.fields else field
        raise ValueError(
            f"`{name}={field!r}` needs {field} that are whole numbers ({error}). For others, "
            f"pass a function, such as `lambda forest: classes.encode(forest.{spelled})`"
        ) from None
    return whole.astype(np.int32)


def _targets_and_weights(unit: str, field: Any, weigh: Any, forest: Forest) -> tuple[Array, Array]:
    name = f"{unit}_targets"
    values = _column(name, field, forest)
    weights = np.ones(len(values)) if weigh is None else _column(f"{unit}_weights", weigh, forest)
    if weights.dtype.kind not in "biuf" or not np.isfinite(weights).all():
        raise ValueError(f"`{unit}_weights` must be finite numbers; got {weights!r:.80}")
    counts = (weights != 0).any(tuple(range(1, weights.ndim)))
    if isinstance(field, str) and values.dtype == object:
        values = values.copy()
        values[~counts] = np.where(values[~counts] == "", "0", values[~counts])
        values = _whole_numbers(values, name, field, forest)
    elif isinstance(field, str) and field in forest._gaps:
        gaps = forest._gaps[field]
        lacking = _fields.missing(values, gaps[forest.parents < 0] if unit == "tree" else gaps)
        if count := np.count_nonzero(lacking & counts):
            raise ValueError(
                f"`{name}={field!r}`: {count} of {len(lacking)} {unit}s have no value for it. "
                f"Leave those out, give them 0 in `{unit}_weights`, or pass a function as targets"
            )
        values = values.copy()
        values[lacking] = 0  # A NaN would spoil the loss, whatever its weight.
    return values, weights.astype(np.float32)


class Layout(NamedTuple):
    inputs: tuple[Field, ...]
    # For "node" and "tree", if they have targets: the fields of those and of their weights.
    targets: dict[str, tuple[Field, Field | None]]
    pad_multiple: int | None  # None for flat batches.

    def widths(self, sizes: Array) -> Array:
        return -(-sizes // (self.pad_multiple or 1)) * (self.pad_multiple or 1)

    def assembler(self, forest: Forest) -> Assemble:
        inputs = [_fields.for_tensors(_column("inputs", field, forest)) for field in self.inputs]
        targets = {x: _targets_and_weights(x, *pair, forest) for x, pair in self.targets.items()}
        has_padding = self.pad_multiple is not None and "node" in targets
        weighted = has_padding or any(pair[1] is not None for pair in self.targets.values())

        def assemble(trees: Array) -> Any:
            nodes, sizes = _forest.nodes_of(forest, trees), forest.sizes[trees]
            parents, real = forest._own_parents[nodes], None
            if self.pad_multiple:
                real = np.arange(self.widths(sizes).max(initial=0)) < sizes[:, None]
            else:
                parents = _forest.joined_parents(parents, sizes)

            def rows(column: Array, unit: str = "node") -> Array:
                return _padded(column[nodes], real) if unit == "node" else column[trees]

            x = *map(rows, inputs), _padded(parents, real, PADDING)
            rest = [
                {f"{unit}s": rows(pair[index], unit) for unit, pair in targets.items()}
                for index in range(1 + weighted)
            ]
            return x, *(rest if len(targets) == 2 else [y for part in rest for y in part.values()])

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
