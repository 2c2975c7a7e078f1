"""Measures the statistics of batch normalisation once, so that sampling and prediction agree."""

import collections
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin._posterior import twins
from tf_plugin.bayes._problem._network import Network


def statistics(
    network: Network, batches: Iterable[Any], values: Sequence[Any] | None = None
) -> dict[int, tf.Tensor]:
    """Those of trainable layers, by place in `weights`, at these values or the current ones."""
    calls: collections.Counter[int] = collections.Counter()

    def train(layer: Any, *arguments: Any, **keywords: Any) -> Any:
        calls[id(layer)] += 1
        return type(layer).call(layer, *arguments, **{**keywords, "training": True})

    with network.scope(network.current_values() if values is None else values) as scope:
        head, moving = twins.for_one_call(network.head, unwrapped=True), []
        # The model as a whole is not told to train, since its dropout would add to the variances.
        for layer in head._flatten_layers():
            if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable:
                vars(layer)["call"] = functools.partial(train, layer)
                moving += [(layer.moving_mean, layer), (layer.moving_variance, layer)]
        for variable, _ in moving:
            variable.assign(tf.zeros(variable.shape, variable.dtype))
        for features in batches if moving else ():
            head(features, training=False)
    places = {id(weight): index for index, weight in enumerate(network.weights)}
    return {
        places[id(variable)]: scope.get_current_value(variable) / share
        for variable, layer in moving
        if (share := 1 - layer.momentum ** calls[id(layer)])
    }
