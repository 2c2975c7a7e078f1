"""Reads examples with their targets and sample weights, and checks them."""

import dataclasses
import itertools
import math
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tf_plugin._posterior import inputs as reader
from tf_plugin._posterior import twins
from tf_plugin._posterior.inputs import rows_of as rows_of
from tf_plugin.bayes._problem._network import Network

_BATCH_ELEMENTS = 2**20
_LEAST_ROWS, _MOST_ROWS = 32, 2**14
_MOST_BATCHES = 2**16  # Of a source that does not tell its length, and so may never end.
_MOST_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2  # Joining doubles it.
_KEPT_ROWS = 8


class Batch(NamedTuple):
    inputs: Any
    y: Any
    weights: Any  # `None`, or in the structure of `y`, each for leading axes of its target.


@dataclasses.dataclass(frozen=True)
class Table:
    """A whole data set in memory."""

    first_inputs: Any  # A few rows, as the model takes them.
    features: Any  # What the frozen layers make of the inputs.
    y: Any
    weights: Any
    rows: int
    digest: str  # It does not depend on the order of the rows.
    columns: list[reader.Columns]  # Of `x` and of `y`.


def read(model: keras.Model, x: Any, y: Any, sample_weight: Any = None) -> tuple[Network, Table]:
    """The model with its trainable weights to be sampled, and its training data."""
    remaining = batches(x, y, sample_weight, needs_y=True)
    first = next(remaining)
    few = rows_of(first.inputs, slice(_KEPT_ROWS))
    if not model.built or not getattr(model, "inputs", None):
        model(few, training=False)
    twins.check_uses_its_weights(model)
    trainable = set(map(id, model.trainable_weights))
    if not trainable:
        raise ValueError("The model has no trainable weights, so there is nothing to sample")
    network = Network(model, [i for i, w in enumerate(model.weights) if id(w) in trainable])
    network.check_rows_stand_alone(network.current_values(), first.inputs)

    parts, rows, digest, size = [], 0, 0, 0
    for batch in itertools.chain([first], remaining):
        _check_finite("x", batch.inputs, rows)
        _check_finite("y", batch.y, rows)
        parts.append((network.features(batch.inputs), batch.y, batch.weights))
        rows, size = rows + count(batch), size + reader.bytes_of(parts[-1])
        digest += _sum_of_hashes(batch)
        if size > _MOST_BYTES:
            raise ValueError(
                f"The first {rows:,} examples fill half of the memory. If `x` never ends, `take` "
                "one pass of it. Otherwise use fewer, or train with a sampler in `fit`."
            )
    hashed = f"{digest % 2**64:016x}"
    features, targets, weights = joined(parts)
    return network, Table(few, features, targets, weights, rows, hashed, columns(x, y))


def columns(x: Any, y: Any) -> list[reader.Columns]:
    return [reader.columns(part) if reader.is_arrays(part) else [] for part in (x, y)]


def batches(
    x: Any, y: Any = None, sample_weight: Any = None, *, needs_y: bool = False
) -> Iterator[Batch]:
    if isinstance(y, str):
        raise TypeError(f"`y` must be arrays; got {y!r}. Did you mean `likelihood={y!r}`?")
    if reader.is_arrays(x):
        y, known = _unmasked(reader.typed_in(y))
        others = () if y is None else ((y, known), sample_weight)
        found = map(keras.utils.unpack_x_y_sample_weight, reader.batches(x, *others, size=_size))
        unpacked = ((inputs, *(pair or (None, None)), weights) for inputs, pair, weights in found)
    elif y is not None or sample_weight is not None:
        raise ValueError("A dataset must hold its own targets and weights, so give only `x`")
    else:
        unpacked = ((inputs, own, None, weights) for inputs, own, weights in _of_source(x))
    for inputs, targets, known, weights in unpacked:
        if targets is None and needs_y:
            raise ValueError("`y` is missing. A `tf.data` set must hold pairs of `x` and `y`.")
        _check_dense((inputs, targets, weights))
        yield Batch(inputs, targets, _weights(targets, known, weights))


def count(structure: Any) -> int:
    return len(keras.tree.flatten(structure)[0])


def _size(batch: Any) -> int:
    width = sum(math.prod(part.shape[1:]) for part in _parts(batch))
    return min(max(_BATCH_ELEMENTS // max(width, 1), _LEAST_ROWS), _MOST_ROWS)


def _of_source(x: Any) -> Iterator[Any]:
    """After the first batch, small ones are joined, since each costs some calls."""
    is_counted = x.cardinality() >= 0 if isinstance(x, tf.data.Dataset) else hasattr(x, "__len__")
    waiting: list[Any] = []
    rows, most_rows, last = 0, 0, None
    for number, given in enumerate(reader.batches(x, size=_size)):
        if number == _MOST_BATCHES and not is_counted:
            raise ValueError(
                f"`x` has more than {number:,} batches of no known total, so it may never end. "
                "Give one pass over the data, in larger batches if it is that long."
            )
        batch = keras.utils.unpack_x_y_sample_weight(given)
        _check_dense(batch)
        shapes = [tuple(part.shape) for part in _parts(batch)]
        if () in shapes or len({shape[0] for shape in shapes}) > 1:
            raise ValueError(
                f"The elements of `x` must be batches with a row for each example; got shapes "
                f"{shapes}. Call `batch` on it, or give `trees.dataset` `padded=True`."
            )
        widths = [shape[1:] for shape in shapes]
        if waiting and (number == 1 or widths != last or rows + shapes[0][0] > most_rows):
            yield joined(waiting)
            waiting, rows = [], 0
        most_rows = most_rows if widths == last else _size(batch)
        waiting.append(batch)
        rows, last = rows + shapes[0][0], widths
    yield joined(waiting)


def _unmasked(y: Any) -> tuple[Any, Any]:
    """With zeros for what NumPy masks, and which entries are known, if any is not."""
    if not any(np.ma.isMaskedArray(x) and np.ma.is_masked(x) for x in keras.tree.flatten(y)):
        return y, None
    filled = keras.tree.map_structure(lambda x: np.ma.filled(x, 0), y)
    return filled, keras.tree.map_structure(lambda x: ~np.ma.getmaskarray(x), y)


def _weights(y: Any, known: Any, given: Any) -> Any:
    if y is None or (known is None and given is None):
        return None
    targets = keras.tree.flatten(y)
    if isinstance(given, dict) and isinstance(y, dict) and set(given) <= set(y):
        given = {key: given.get(key) for key in y}
    elif keras.tree.is_nested(given) and (isinstance(given, dict) or isinstance(y, dict)):
        raise ValueError("`sample_weight` must be one array, or have the structure of `y`")
    weights, masks = (
        keras.tree.flatten(x) if keras.tree.is_nested(x) else [x] * len(targets)
        for x in (given, known)
    )
    if len(weights) != len(targets):
        raise ValueError("`sample_weight` must be one array, or have the structure of `y`")
    return keras.tree.pack_sequence_as(y, list(map(_weight, targets, masks, weights)))


def _weight(y: tf.Tensor, known: Any, given: Any) -> tf.Tensor:
    weight = np.ones(len(y), np.float32) if given is None else np.asarray(given, np.float32)
    while weight.ndim > 1 and weight.shape[-1] == 1:
        weight = weight[..., 0]
    if weight.shape != tuple(y.shape[: weight.ndim]):
        raise ValueError(
            f"`sample_weight` has shape {list(weight.shape[1:])} for each example, which does not "
            f"begin that of `y`, {list(y.shape[1:])}"
        )
    if len(wrong := weight[~(np.isfinite(weight) & (weight >= 0))]):
        raise ValueError(f"`sample_weight` must be finite and not negative; got {wrong[0]}")
    return tf.constant(weight if known is None else (np.asarray(known).T * weight.T).T)


def _parts(structure: Any) -> list[Any]:
    return [part for part in keras.tree.flatten(structure) if part is not None]


def _check_dense(structure: Any) -> None:
    for part in _parts(structure):
        if not isinstance(part, tf.Tensor):
            raise TypeError(f"The data must be dense; got a {type(part).__name__}")


def _check_finite(name: str, structure: Any, first_row: int) -> None:
    for part in _parts(structure):
        if part.dtype.is_floating and len(bad := tf.where(~tf.math.is_finite(part))):
            raise ValueError(
                f"`{name}` has {part[bad[0].numpy().tolist()].numpy()} in row "
                f"{first_row + int(bad[0, 0])}. Drop such rows, or fill them in."
            )


def _sum_of_hashes(structure: Any) -> int:
    hashes = tf.concat([tf.fingerprint(part) for part in _parts(structure)], axis=1)
    return int(tf.fingerprint(hashes).numpy().view("<u8").sum())


def joined(structures: Iterable[Any]) -> Any:
    def join(*parts: Any) -> tf.Tensor | None:
        if len(shapes := {tuple(part.shape[1:]) for part in parts if part is not None}) > 1:
            raise ValueError(
                f"An example has shapes {sorted(shapes)[:3]} in different batches. Pad them alike. "
                "For `trees.dataset`, let `pad_multiple` be the size of the largest tree."
            )
        return None if parts[0] is None else tf.concat(parts, axis=0)

    return keras.tree.map_structure(join, *structures)
