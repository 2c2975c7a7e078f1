"""Reads arrays or a `tf.data` set once, in batches, and checks them."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

_BATCH_ELEMENTS = 2**20
_LEAST_ROWS, _MOST_ROWS = 32, 2**14


@dataclasses.dataclass(frozen=True)
class Table:
    """A whole data set in memory."""

    first_inputs: Any  # A few rows, as the model takes them.
    features: Any  # What the frozen layers make of the inputs.
    y: Any
    rows: int
    digest: str  # It does not depend on the order of the rows.


def batches(x: Any, y: Any = None) -> Iterator[tuple[Any, Any]]:
    """Pairs of inputs and targets. The targets are `None` where there are none."""
    if isinstance(y, str):
        raise TypeError(f"`y` must be arrays; got {y!r}. Did you mean `likelihood={y!r}`?")
    found = False
    for batch in _of_dataset(x, y) if isinstance(x, tf.data.Dataset) else _of_arrays(x, y):
        for part in keras.tree.flatten(batch):
            if part is not None and not isinstance(part, tf.Tensor):
                raise TypeError(f"The data must be dense; got a {type(part).__name__}")
        found = True
        yield batch
    if not found:
        raise ValueError("`x` holds no examples")


def _of_dataset(dataset: tf.data.Dataset, y: Any) -> Iterator[tuple[Any, Any]]:
    if y is not None:
        raise ValueError("A `tf.data` set must hold its own targets, so leave out `y`")
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise ValueError("`x` never ends, so its size is unknown. Leave out `repeat()`.")
    for batch in dataset:
        inputs, targets, weights = keras.utils.unpack_x_y_sample_weight(batch)
        if weights is not None:
            raise ValueError("`x` has sample weights, which a likelihood does not take")
        parts = [part for part in keras.tree.flatten((inputs, targets)) if part is not None]
        if len(lengths := {tuple(part.shape[:1]) for part in parts}) > 1 or () in lengths:
            raise ValueError("The elements of `x` must be batches. Call `batch` on it.")
        yield inputs, targets


def _of_arrays(x: Any, y: Any) -> Iterator[tuple[Any, Any]]:
    x, y = _typed_in(x), _typed_in(y)
    if not all(hasattr(part, "shape") for part in keras.tree.flatten(x)):
        raise TypeError(f"`x` must be arrays or a `tf.data.Dataset`; got {type(x).__name__}")
    pair = keras.tree.map_structure(_as_array, (x, y))
    parts = [part for part in keras.tree.flatten(pair) if part is not None]
    if len({part.shape[:1] for part in parts}) > 1 or not len(parts[0].shape):
        shapes = [list(part.shape) for part in parts]
        raise ValueError(f"All of `x` and `y` must have one row for each example; got {shapes}")
    width = sum(int(np.prod(part.shape[1:])) for part in parts)
    size = min(max(_BATCH_ELEMENTS // max(width, 1), _LEAST_ROWS), _MOST_ROWS)
    for start in range(0, len(parts[0]), size):
        yield rows_of(pair, slice(start, start + size))


def _typed_in(given: Any) -> Any:
    """A list of numbers, or of lists of them, is one array and not a structure of many."""
    if isinstance(given, list | tuple) and all(map(np.isscalar, keras.tree.flatten(given))):
        return np.asarray(given)
    return given


def _as_array(part: Any) -> Any:
    if part is None or tf.is_tensor(part):
        return part
    array = np.asarray(part)
    if array.dtype.hasobject and not all(isinstance(each, str | bytes) for each in array.flat):
        return array.astype(np.float64)  # A data frame that mixes booleans with numbers.
    return array


def rows_of(structure: Any, rows: slice) -> Any:
    def take(part: Any) -> Any:
        if part is None:
            return None
        if not isinstance(part, np.ndarray | tf.Tensor):
            raise TypeError(f"The data must be dense; got a {type(part).__name__}")
        return tf.convert_to_tensor(part[rows])

    return keras.tree.map_structure(take, structure)


def count(structure: Any) -> int:
    return len(keras.tree.flatten(structure)[0])


def table(x: Any, y: Any, features_of: Callable[[Any], Any]) -> Table:
    first, parts, rows, digest = None, [], 0, 0
    for inputs, targets in batches(x, y):
        if targets is None:
            raise ValueError("`y` is missing. A `tf.data` set must hold pairs of `x` and `y`.")
        _check_finite("x", inputs, rows)
        _check_finite("y", targets, rows)
        first = rows_of(inputs, slice(2)) if first is None else first
        parts.append((features_of(inputs), targets))
        rows += count(targets)
        digest += _sum_of_hashes((inputs, targets))
    features, targets = keras.tree.map_structure(_joined, *parts)
    return Table(first, features, targets, rows, f"{digest % 2**64:016x}")


def _check_finite(name: str, structure: Any, first_row: int) -> None:
    for part in keras.tree.flatten(structure):
        if part.dtype.is_floating and len(bad := tf.where(~tf.math.is_finite(part))):
            raise ValueError(
                f"`{name}` has {part[bad[0].numpy().tolist()].numpy()} in row "
                f"{first_row + int(bad[0, 0])}. Drop such rows, or fill them in."
            )


def _sum_of_hashes(structure: Any) -> int:
    columns = tf.concat([tf.fingerprint(part) for part in keras.tree.flatten(structure)], axis=1)
    return int(tf.fingerprint(columns).numpy().view("<u8").sum())


def _joined(*parts: Sequence[tf.Tensor]) -> tf.Tensor:
    if len(shapes := {tuple(np.shape(part)[1:]) for part in parts}) > 1:
        raise ValueError(
            f"An example has shapes {sorted(shapes)[:3]} in different batches. Pad them alike."
        )
    return tf.concat(parts, axis=0)
