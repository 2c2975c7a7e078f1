"""From checked data to the posterior's density, and to the weights that its chains start near."""

import dataclasses
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tf_plugin.bayes._likelihoods import Array, Function, is_classifier
from tf_plugin.bayes._problem import _auto_prior, _batch_norm, _data, _prior
from tf_plugin.bayes._problem._density import Density, gathered
from tf_plugin.bayes._problem._heads import Heads
from tf_plugin.bayes._problem._network import Network
from tf_plugin.bayes._problem._prior import PriorStddev
from tf_plugin.bayes._sampling import _start

_PROBE_ROWS, _STATISTICS_BATCHES = 128, 16


class Setup(NamedTuple):
    density: Density
    table: _data.Table  # With the classes' weights among its own.
    start: Array  # Standard weights.
    is_fresh: bool  # Whether the prior is the default, and the model did not fit the data yet.
    probe: Any  # A batch that stands for all of the data.
    statistics: dict[int, tf.Tensor]  # Those of batch normalisation, by place in the weights.


def prepare(
    network: Network,
    table: _data.Table,
    likelihood: Any,
    class_weight: dict[int, float] | None,
    prior_options: tuple[float | str, PriorStddev],
    temperature: float,
    stored: tuple[dict[int, tf.Tensor], dict[str, Array] | None],
) -> Setup:
    """A run that is carried on has its statistics and its default prior `stored`."""
    (prior_mean, prior_stddev), (stored_statistics, stored_prior) = prior_options, stored
    _start.check_regularizers(network)
    values, few = network.current_values(), _data.rows_of(table.features, slice(2))
    heads = Heads(network.model, network.call(values, few), likelihood)
    outputs = network.outputs(values, few)
    heads.check_outputs(outputs)
    masks = network.masks(values, table.features, outputs)
    targets = heads.targets(table.y, outputs, table.weights, masks, class_weight)
    if class_weight is not None:
        digest = f"{table.digest} with {class_weight}"
        table = dataclasses.replace(table, weights=targets[0].weight, digest=digest)
    _start.check_precision(network, "x", table.features)
    _start.check_precision(network, "y", table.y)
    data = (
        table.features,
        keras.tree.map_structure(lambda x: x if x is None else tf.constant(x), targets),
    )
    probes = _probes(data)
    probe, features = probes[0], [batch[0] for batch in probes]

    # A model that the prior is centred on must stay the function that it is.
    is_centred = isinstance(prior_mean, str)
    statistics = {} if is_centred else _batch_norm.statistics(network, features, values)
    network.fixed |= statistics | stored_statistics
    _start.check_range(network, heads, probe[0])
    for own, target, output in zip(
        heads.likelihoods, probe[1], network.outputs(values, probe[0]), strict=True
    ):
        if isinstance(own, Function):
            own.check_rows_stand_alone(target.y, output.value)

    units = None
    if isinstance(prior_stddev, str) and prior_stddev == "auto":
        units = _auto_prior.output_units(network, heads, data[1], probe)
        classifies = all(map(is_classifier, heads.likelihoods))
        prior = _auto_prior.choose(network, data, units, prior_mean, stored_prior, classifies)
    else:
        prior = _prior.given(network, prior_mean, prior_stddev)
    density = Density(network, heads, data, prior, temperature)
    start = prior.coordinates.to_standard(_prior.flattened(values))
    fresh = _start.untrained(density, probe) if prior.is_auto and not is_centred else None
    if fresh is not None:
        start, values = fresh, density.weights_of(fresh)
        statistics = _batch_norm.statistics(network, features, values)
        network.fixed |= statistics | stored_statistics
    if units and not stored_prior:
        _auto_prior.check_reach(density, units, probe[0])
    if not all(np.isfinite(output.value).all() for output in network.outputs(values, probe[0])):
        raise ValueError("The model's output is not finite at its current weights")
    return Setup(density, table, start, fresh is not None, probe, statistics | stored_statistics)


def _probes(data: Any) -> list[Any]:
    order = _auto_prior.counted_rows(data)[: _PROBE_ROWS * _STATISTICS_BATCHES]
    return [gathered(data, own) for own in np.array_split(order, max(len(order) // _PROBE_ROWS, 1))]
