"""Reads the input of a prediction once, in chunks of batches that every sample is run on."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_plugin.optimizers._samples import _reading

KERAS_BATCH_SIZE = 32
# Bounds memory. Stored samples are read anew for each chunk, so it should not be small.
CHUNK_BYTES = 2**27
_MOST_ROWS = 2**16
_TENSOR_BYTES = 2**24


def read(
    x: Any, batch_size: int | None, model: keras.Model, choose_size: Callable[[Any], int]
) -> Generator[Any, None, None]:
    """Batches as `model.predict_function` takes them. `choose_size` is given a first batch."""
    if _is_endless(x):
        raise ValueError("`x` never ends. Leave out `repeat()`, or `take` a number of batches.")
    if isinstance(x, Iterator):
        x = (batch if isinstance(batch, tuple) else (batch,) for batch in x)
    strategy = model.distribute_strategy
    if isinstance(x, tf.distribute.DistributedDataset):
        yield from x
    elif strategy.num_replicas_in_sync > 1:
        yield from strategy.experimental_distribute_dataset(_reading.as_dataset(x, batch_size))
    elif isinstance(x, Iterator):
        yield from map(_reading.as_tensors, x)
    elif isinstance(x, keras.utils.PyDataset):
        yield from map(_reading.as_tensors, _reading.py_dataset_batches(x))
    elif _reading.is_arrays(x):
        arrays = _reading.Arrays(x)
        if batch_size is None and arrays.rows > KERAS_BATCH_SIZE:
            batch_size = choose_size(arrays.batch(0, KERAS_BATCH_SIZE))
        size = batch_size or KERAS_BATCH_SIZE
        yield from (arrays.batch(start, size) for start in range(0, arrays.rows, size))
    else:
        yield from _reading.as_dataset(x, batch_size)


def chunks(batches: Iterable[Any], most_bytes: float) -> Iterator[list[Any]]:
    chunk: list[Any] = []
    size = 0
    for batch in batches:
        if size >= most_bytes:
            yield chunk
            chunk, size = [], 0
        chunk.append(batch)
        size += sum(map(_bytes, tf.nest.flatten(batch, expand_composites=True)))
    yield chunk


def roomy_size(model: keras.Model, specs: Any) -> int:
    """The most rows with which the model's tensors stay small. Few rows waste time on calls.

    `specs` describe a batch of any length. A model that is tied to a batch size, or whose tensors
    cannot all be seen, keeps Keras's size.
    """
    if any(each.shape[0] for each in getattr(model, "inputs", None) or ()):
        return KERAS_BATCH_SIZE
    step = tf.function(lambda data: model.predict_step(data), autograph=False)
    try:
        graph = step.get_concrete_function(specs).graph
    except (TypeError, ValueError):  # It computes with `x.shape[0]`, which is None here.
        return KERAS_BATCH_SIZE
    operations = graph.get_operations()
    if any(op.type.endswith("PartitionedCall") for op in operations) or any(
        output.shape[:1] != [None] for output in graph.outputs
    ):
        return KERAS_BATCH_SIZE
    rows = _MOST_ROWS
    for tensor in (tensor for op in operations for tensor in op.outputs if tensor.shape.rank):
        # Any axis of unknown length may be the batch's, as both are in a table of pairs.
        if unknown := tensor.shape.as_list().count(None):
            unit = math.prod(size or 1 for size in tensor.shape) * tensor.dtype.size
            rows = min(rows, int((_TENSOR_BYTES / unit) ** (1 / unknown)))
    return max(rows, KERAS_BATCH_SIZE)


def _is_endless(x: Any) -> bool:
    if isinstance(x, tf.data.Dataset):
        return bool(x.cardinality() == tf.data.INFINITE_CARDINALITY)
    return isinstance(x, keras.utils.PyDataset) and x.num_batches is None


def _bytes(part: Any) -> int:
    if not isinstance(part, tf.Tensor):
        return 0
    if part.dtype == tf.string:
        return int(tf.strings.length(part).numpy().sum())
    return part.shape.num_elements() * part.dtype.size
