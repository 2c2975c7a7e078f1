"""Cuts a model into its frozen start and the rest, so that the start is computed once."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import keras

# Features that are larger than this, and much larger than the inputs, are not worth their memory.
_MOST_FEATURES, _MOST_GROWTH = 2**14, 4


def split(model: keras.Model, varying: Collection[int]) -> tuple[keras.Model | None, keras.Model]:
    """`varying` holds the `id` of each weight that is sampled. `None` means no frozen start."""
    graph = graph_of(model)
    if graph is None:
        return None, model
    changing: set[int] = set()
    frontier: dict[int, Any] = {}
    frozen_weights = False
    for depth in sorted(graph._nodes_by_depth, reverse=True):
        for node in graph._nodes_by_depth[depth]:
            weights = getattr(node.operation, "weights", ())
            if any(id(w) in varying for w in weights) or changing & {*map(id, node.input_tensors)}:
                changing.update(map(id, node.outputs))
                frontier |= {id(t): t for t in node.input_tensors if id(t) not in changing}
            else:
                frozen_weights |= bool(weights)
    frontier |= {id(t): t for t in graph.outputs if id(t) not in changing}
    features = list(frontier.values())
    if not frozen_weights or not _can_be_stored(features, graph.inputs):
        return None, model
    return keras.Model(graph.input, features), keras.Model(features, graph.output)


def graph_of(model: keras.Model) -> Any:
    """The functional model that computes `model`, if there is one."""
    graph = model._functional if isinstance(model, keras.Sequential) else model
    is_plain = type(model).call.__module__.startswith("keras.")
    return graph if is_plain and isinstance(graph, keras.Function) else None


def _can_be_stored(features: Sequence[Any], inputs: Sequence[Any]) -> bool:
    for each in features:
        has_mask = getattr(each, "_keras_mask", None) is not None
        if has_mask or each.sparse or each.shape[:1] != (None,) or None in each.shape[1:]:
            return False
    return _size(features) <= max(_MOST_FEATURES, _MOST_GROWTH * _size(inputs))


def _size(tensors: Sequence[Any]) -> int:
    return sum(math.prod(size or 1 for size in each.shape) for each in tensors)
