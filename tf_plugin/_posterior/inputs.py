"""Reads whatever `model.predict` takes, once, as batches of tensors."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import scipy.sparse
import tensorflow as tf

from tf_plugin._tf import private

KERAS_BATCH_SIZE = 32
Columns = list[list[str] | None]  # For each array of a structure, its names if it is a data frame.


def batches(
    x: Any, *others: Any, size: Callable[[Any], int], floats: str | None = None
) -> Generator[Any, None, None]:
    """Batches as `model.predict_step` takes them.

    The other arguments apply if `x` is arrays. `others` are targets and weights. `size` chooses the
    rows of a batch, given a first one. Arrays of floats get the dtype `floats`, if there is one.
    """
    if _is_endless(x):
        raise ValueError("`x` never ends. Leave out `repeat()`, or `take` a number of batches.")
    found = False
    for batch in _of_arrays(x, others, size, floats) if is_arrays(x) else _of_source(x):
        found = True
        yield batch
    if not found:
        raise ValueError("`x` holds no examples. An iterator can be read only once.")


def is_arrays(x: Any) -> bool:
    if isinstance(x, list | tuple | dict):
        return True
    return hasattr(x, "shape") or hasattr(x, "__array__")


def typed_in(given: Any) -> Any:
    """A list of numbers, or of lists of them, is one array and not a structure of many."""
    if isinstance(given, list | tuple) and all(map(np.isscalar, keras.tree.flatten(given))):
        return np.asarray(given)
    return given


def as_array(part: Any) -> Any:
    if part is None or tf.is_tensor(part):
        return part
    if scipy.sparse.issparse(part):
        return part.tocsr()
    if np.ma.isMaskedArray(part) and np.ma.is_masked(part):
        raise ValueError("The data has masked entries. Drop such rows, or fill them in.")
    array = np.asarray(part)
    if array.dtype.hasobject and not all(isinstance(each, str | bytes) for each in array.flat):
        try:
            return array.astype(np.float64)  # A data frame that mixes booleans with numbers.
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"An array must hold only numbers or only text, with none missing ({error})"
            ) from None
    return array


def rows_of(structure: Any, rows: slice) -> Any:
    def take(part: Any) -> Any:
        if isinstance(part, tf.SparseTensor):
            start, stop, _ = rows.indices(part.shape[0])
            rest = part.shape[1:]
            return tf.sparse.slice(part, [start, *[0] * len(rest)], [stop - start, *rest])
        return None if part is None else _as_tensor(part[rows])

    return keras.tree.map_structure(take, structure)


def columns(structure: Any) -> Columns:
    found = [list(getattr(part, "columns", ())) for part in keras.tree.flatten(structure)]
    return [own if own and all(isinstance(x, str) for x in own) else None for own in found]


def in_order(structure: Any, expected: Columns) -> Any:
    """With the columns of data frames in the order that they had in training."""
    if not any(expected):
        return structure
    parts = keras.tree.flatten(structure)
    for index, (own, wanted) in enumerate(zip(columns(structure), expected, strict=False)):
        if own and wanted and own != wanted:
            if sorted(own) != sorted(set(wanted)):
                raise ValueError(f"The data has the columns {own}, but was trained with {wanted}")
            parts[index] = parts[index][wanted]
    return keras.tree.pack_sequence_as(structure, parts)


def chunks(batches: Iterable[Any], most_bytes: float) -> Iterator[list[Any]]:
    chunk: list[Any] = []
    size = 0
    for batch in batches:
        if size >= most_bytes:
            yield chunk
            chunk, size = [], 0
        chunk.append(batch)
        size += bytes_of(batch)
    yield chunk


def bytes_of(structure: Any) -> int:
    total = 0
    for part in tf.nest.flatten(structure, expand_composites=True):
        if isinstance(part, np.ndarray):
            total += part.nbytes
        elif isinstance(part, tf.Tensor):
            is_text = part.dtype == tf.string
            lengths = tf.strings.length(part).numpy().sum() if is_text else 0
            total += math.prod(part.shape) * part.dtype.size + int(lengths)
    return total


def _of_arrays(
    x: Any, others: Sequence[Any], size: Callable[[Any], int], floats: str | None
) -> Iterator[Any]:
    # As in Keras, a series of inputs is one column.
    x = keras.tree.map_structure(
        lambda a: a.to_frame() if hasattr(a, "to_frame") else a, typed_in(x)
    )
    data = keras.utils.pack_x_y_sample_weight(x, *map(typed_in, others))
    data = keras.tree.map_structure(as_array, data)
    shapes = [list(part.shape) for part in keras.tree.flatten(data) if part is not None]
    if len({tuple(shape[:1]) for shape in shapes}) != 1 or not shapes[0]:
        raise ValueError(f"All arrays must have one row for each example; got shapes {shapes}")

    def cast(part: Any) -> Any:
        return tf.cast(part, floats) if part is not None and part.dtype.is_floating else part

    def batch(start: int, rows: int) -> Any:
        found = rows_of(data, slice(start, start + rows))
        return keras.tree.map_structure(cast, found) if floats else found

    rows = size(batch(0, KERAS_BATCH_SIZE))
    return (batch(start, rows) for start in range(0, shapes[0][0], rows))


def _of_source(x: Any) -> Iterator[Any]:
    if isinstance(x, tf.data.Dataset):
        yield from x
    elif isinstance(x, tf.distribute.DistributedDataset):
        yield from _of_replicas(x)
    elif isinstance(x, Iterator):
        yield from (_copied(batch if isinstance(batch, tuple) else (batch,)) for batch in x)
    elif isinstance(x, keras.utils.PyDataset):
        # With its workers and hooks. As a `tf.data.Dataset`, its first batches would be read twice.
        adapter = private.data_adapters.get_data_adapter(x)
        adapter.on_epoch_begin()
        try:
            yield from map(_copied, adapter._get_iterator())
        finally:
            adapter.on_epoch_end()
    else:
        yield from private.data_adapters.get_data_adapter(x).get_tf_dataset()


def _of_replicas(dataset: Any) -> Iterator[Any]:
    strategy = dataset._strategy
    if len(strategy.extended.worker_devices) < strategy.num_replicas_in_sync:
        raise ValueError(
            "`x` is shared between workers. Give the dataset before it is distributed."
        )
    for batch in dataset:
        parts = strategy.experimental_local_results(batch)
        yield from (part for part in parts if tf.nest.flatten(part)[0].shape[0] != 0)


def _copied(batch: Any) -> Any:
    """The source may fill the same array again for its next batch."""
    arrays = keras.tree.map_structure(as_array, batch)
    return keras.tree.map_structure(
        lambda part: _as_tensor(part.copy() if isinstance(part, np.ndarray) else part), arrays
    )


def _as_tensor(part: Any) -> Any:
    if scipy.sparse.issparse(part):
        return private.data_adapter_utils.scipy_sparse_to_tf_sparse(part)
    return tf.convert_to_tensor(part) if isinstance(part, np.ndarray) else part


def _is_endless(x: Any) -> bool:
    if not isinstance(x, tf.data.Dataset):
        return isinstance(x, keras.utils.PyDataset) and x.num_batches is None
    length = x.cardinality()
    if length != tf.data.UNKNOWN_CARDINALITY or "Take" in type(x).__name__:
        return bool(length == tf.data.INFINITE_CARDINALITY)
    # A step such as `filter` hides that its source repeats, and `repeat` that its source is empty.
    if "Repeat" in type(x).__name__ and x._count < 0:
        return True
    ends = [_is_endless(source) for source in x._inputs()]
    return any(ends) if "Concatenate" in type(x).__name__ else bool(ends) and all(ends)
