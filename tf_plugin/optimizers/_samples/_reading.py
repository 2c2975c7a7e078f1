"""Keras's private readers of what `model.predict` takes, mostly without a `tf.data` pipeline."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin import _compat


def is_arrays(x: Any) -> bool:
    return _compat.array_data_adapter.can_convert_arrays(x)


class Arrays:
    """A structure of arrays, tensors or data frames, converted as Keras converts them."""

    def __init__(self, x: Any) -> None:
        data = keras.utils.pack_x_y_sample_weight(x)
        _compat.data_adapter_utils.check_data_cardinality(data)
        self.rows: int = next(a.shape[0] for a in keras.tree.flatten(data) if a is not None)
        self._data = keras.tree.lists_to_tuples(
            _compat.array_slicing.convert_to_sliceable(data, target_backend="tensorflow")
        )

    def batch(self, start: int, size: int) -> Any:
        rows = slice(start, min(start + size, self.rows))

        def take(part: Any) -> Any:
            if isinstance(part, _compat.array_slicing.TensorflowSparseWrapper):
                return _compat.array_slicing.slice_tensorflow_sparse_wrapper(part, rows)
            if part is None or keras.tree.is_nested(part):
                return None  # Tells `traverse` to keep it, or to go on into it.
            return part[rows] if tf.is_tensor(part) else tf.convert_to_tensor(part[rows])

        return keras.tree.traverse(take, self._data)


def as_dataset(x: Any, batch_size: int | None) -> Any:
    return _compat.data_adapters.get_data_adapter(x, batch_size=batch_size).get_tf_dataset()


def py_dataset_batches(dataset: keras.utils.PyDataset) -> Iterator[Any]:
    """With its workers and hooks. As a `tf.data.Dataset`, its first batches would be read twice."""
    adapter = _compat.data_adapters.get_data_adapter(dataset)
    adapter.on_epoch_begin()
    try:
        yield from adapter._get_iterator()
    finally:
        adapter.on_epoch_end()


def as_tensors(batch: Any) -> Any:
    def convert(part: Any) -> Any:
        if part is None or tf.is_tensor(part):
            return part
        if _compat.data_adapter_utils.is_scipy_sparse(part):
            return _compat.data_adapter_utils.scipy_sparse_to_tf_sparse(part)
        # A copy, since the source may fill the same array again for its next batch.
        return tf.convert_to_tensor(np.array(part))

    return keras.tree.map_structure(convert, batch)
