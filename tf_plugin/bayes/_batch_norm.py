"""Measures the statistics of batch normalisation once, so that sampling and prediction agree."""

import collections
import contextlib
from collections.abc import Iterable
from typing import Any
from unittest import mock

import keras
import tensorflow as tf

from tf_plugin.bayes._network import Network


def statistics(network: Network, batches: Iterable[Any]) -> dict[int, tf.Tensor]:
    """The values of trainable layers' statistics at the current weights, by place in `weights`."""
    layers = [
        layer
        for layer in network.head._flatten_layers()
        if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
    ]
    if not layers:
        return {}
    moving = [(x, layer) for layer in layers for x in (layer.moving_mean, layer.moving_variance)]
    calls: collections.Counter[int] = collections.Counter()

    def always_training(layer: Any) -> Any:
        def call(*arguments: Any, **keywords: Any) -> Any:
            calls[id(layer)] += 1
            return type(layer).call(layer, *arguments, **{**keywords, "training": True})

        return mock.patch.dict(vars(layer), call=call)

    # The model as a whole is not told to train, since its dropout would add to the variances.
    with contextlib.ExitStack() as stack:
        for layer in layers:
            stack.enter_context(always_training(layer))
        scope = stack.enter_context(network.scope(network.current_values()))
        for variable, _ in moving:
            variable.assign(tf.zeros(variable.shape, variable.dtype))
        for features in batches:
            network.head(features, training=False)
    places = {id(weight): index for index, weight in enumerate(network.weights)}
    return {
        places[id(variable)]: scope.get_current_value(variable) / share
        for variable, layer in moving
        if (share := 1 - layer.momentum ** calls[id(layer)])
    }
