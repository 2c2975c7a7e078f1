"""Lets Keras's `fit` take a distributed dataset of trees."""

import functools
from typing import Any

import tensorflow as tf

from tf_plugin._tf import patches


def allow_uneven_replicas(dataset: tf.distribute.DistributedDataset) -> None:
    """Lets `fit` take a dataset whose replicas get strings, or batches of different shapes.

    To learn the shapes, Keras averages the replicas' first batches. For this dataset alone, it is
    shown the first replica's instead.
    """
    _patch_symbolic_build()
    dataset.tf_plugin_uneven = True


@functools.cache
def _patch_symbolic_build() -> None:
    def build(stock: Any, model: Any, iterator: Any = None, data_batch: Any = None) -> None:
        dataset: Any = getattr(iterator, "_distributed_dataset", None)
        if hasattr(dataset, "tf_plugin_uneven"):
            shares = model.distribute_strategy.experimental_local_results(next(iter(dataset)))
            iterator, data_batch = None, shares[0]
        stock(model, iterator, data_batch)

    patches.wrap_for_good("keras.Model._maybe_symbolic_build", build)
