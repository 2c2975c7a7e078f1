"""Copies of a model's layers that share its variables, so that the user's own are never touched."""

import copy
import operator
import types
from typing import Any

import keras
import numpy as np

from tf_plugin._tf.keras_support.proxy import innermost


def twin(layer: keras.Layer, unwrapped: bool = False) -> Any:
    """It keeps the attributes that the layers have now. It can be called, but not saved.

    With `unwrapped`, each wrapper, such as that of `fuse`, gives way to its original.
    """
    twins: dict[int, keras.Layer] = {}

    def of_layer(old: keras.Layer) -> keras.Layer:
        if id(old) not in twins:
            twins[id(old)] = new = object.__new__(type(old))
            vars(new).update({name: of(value) for name, value in list(vars(old).items())})
            if isinstance(new, keras.Function):
                depths = vars(new)["_nodes_by_depth"].items()
                vars(new)["_nodes_by_depth"] = {i: list(map(of_node, own)) for i, own in depths}
        return twins[id(old)]

    def of_node(old: Any) -> Any:
        new = copy.copy(old)
        new.operation = of(old.operation)
        return new

    def of(value: Any) -> Any:
        if isinstance(value, keras.Layer):
            return of_layer(innermost(value) if unwrapped else value)
        if isinstance(value, types.MethodType) and id(value.__self__) in twins:
            return types.MethodType(value.__func__, twins[id(value.__self__)])
        kind = next((each for each in (list, tuple, set, dict) if isinstance(value, each)), None)
        if kind is None:
            return value
        old = list(value.values() if kind is dict else value)
        new = list(map(of, old))
        # A container of the user's own class may do more than a plain one.
        is_plain = type(value).__module__.startswith(("builtins", "keras."))
        if not is_plain and all(map(operator.is_, old, new)):
            return value
        if kind is dict:
            return dict(zip(value, new, strict=True))
        return getattr(value, "_make", kind)(new)

    return of(layer)


def for_one_call(layer: keras.Layer, unwrapped: bool = False) -> Any:
    """A twin that has traced nothing yet, and that computes with the weights now in force."""
    new = twin(layer, unwrapped)
    for each in new._flatten_layers():
        if isinstance(each, keras.layers.Normalization):  # It keeps a copy of its weights.
            each.finalize_state()
    return new


def check_uses_its_weights(model: keras.Model) -> None:
    """Otherwise draws of those weights would predict with another function than was sampled."""
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.Normalization) and layer.weights:
            used, own = ([x.mean, x.variance] for x in (layer, for_one_call(layer)))
            if not np.array_equal(used, own):
                raise ValueError(
                    f"The layer {layer.name!r} does not use the statistics in its weights, as "
                    "happens after `set_weights` or a checkpoint. Call its `finalize_state()`."
                )
