"""Hands a model's outputs back tree by tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin.trees._data._fields import Array


def _several(outputs: Any, nodes: int) -> bool:
    """Whether this is a list of outputs, rather than one output written as a list."""
    return (
        isinstance(outputs, list | tuple)
        and len(outputs) > 0
        and all(getattr(each, "shape", ()) != () for each in outputs)
        and (len(outputs) != nodes or all(each.shape[0] == nodes for each in outputs))
    )


def _unpadded(rows: Any, sizes: Array) -> list[Array]:
    if len(rows) != len(sizes):
        raise ValueError(f"Padded `outputs` must have {len(sizes)} rows; got {len(rows)}")
    for index, (row, size) in enumerate(zip(rows, sizes, strict=True)):
        if np.ndim(row) == 0 or len(row) < size:
            raise ValueError(
                f"Tree {index} has {size} nodes, but its row of `outputs` has shape {np.shape(row)}"
            )
    return [row[:size] for row, size in zip(rows, sizes, strict=True)]


def split(outputs: Any, sizes: Array, padded: bool | None) -> list[Any]:
    nodes = int(sizes.sum())
    if isinstance(outputs, Mapping):
        parts = [split(each, sizes, padded) for each in outputs.values()]
        return [dict(zip(outputs, own, strict=True)) for own in zip(*parts, strict=True)]
    if _several(outputs, nodes):
        return list(zip(*(split(each, sizes, padded) for each in outputs), strict=True))
    if isinstance(outputs, tf.RaggedTensor):  # From `predict`, if its batches differ in width.
        return _unpadded([row.numpy() for row in outputs], sizes)
    values = np.asarray(outputs)
    if padded is None:
        # With two axes, it could as well be a row of scores for each tree.
        padded = values.ndim > 2 and len(values) == len(sizes) != nodes
    if padded:
        return _unpadded(np.atleast_1d(values), sizes)
    if values.shape[:1] != (nodes,):
        advice = (
            ". It has a row for each tree. If it is an output for whole trees, leave it out; if it "
            "is a padded batch, pass `padded=True`"
        )
        raise ValueError(
            f"`outputs` must have {nodes} rows, one a node; got shape {values.shape}"
            + (advice if values.shape[:1] == sizes.shape else "")
        )
    return np.split(values, np.cumsum(sizes))[:-1]
