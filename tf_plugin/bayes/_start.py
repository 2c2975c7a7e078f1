"""Checks a model before it is sampled, and chooses where its chains start."""

import warnings
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin.bayes import _data
from tf_plugin.bayes._density import Density, flattened
from tf_plugin.bayes._likelihoods import Array
from tf_plugin.bayes._network import TRACING

_SHARES = 0.7, 0.3, 0.1, 0.03, 0.01, 0.0  # Of each variable's size, to be replaced by noise.
_MOST_WORSENING = 0.5  # In nats for each example.


def checked_graph(density: Density) -> tf.Graph:
    """The sampled part of the model on one row, once it is seen to be a plain function."""
    network = density.network
    position = tf.TensorSpec([density.size], network.dtype)
    with TRACING:
        function = tf.function(density.misfit, autograph=False)
        graph = function.get_concrete_function(
            position, _data.rows_of(density.data, slice(1))
        ).graph
    captured = set(map(id, graph.external_captures))
    for variable in network.variables:
        if id(variable.value.handle) in captured:
            raise ValueError(
                f"The model reads {variable.path} in a way that hides other values from it, such "
                "as in a `tf.function` that has been traced before. Remove that decorator."
            )
        if variable.constraint is not None:
            raise ValueError(
                f"{variable.path} has a constraint, which sampling would not keep. Remove it, or "
                "pass the weight through a function such as softplus."
            )
    for op in graph.get_operations():
        if "Random" in op.type:
            raise ValueError(
                f"The model draws random numbers even with `training=False`, in {op.name}. A "
                "likelihood cannot be random, so pass `training` on to that layer."
            )
    penalised = [x.path for x in network.variables if x.regularizer is not None]
    if penalised:
        warnings.warn(
            f"The regularizer of {penalised[0]} is left out, as `prior_stddev` takes its place.",
            stacklevel=3,
        )
    return graph


def check_range(density: Density, batch: Any) -> None:
    """Also at other weights, since a layer without an activation can start within any range."""
    network, random = density.network, np.random.default_rng(0)
    values = network.current_values()
    outputs = network.outputs(values, batch[0])
    if not all(np.isfinite(output.value).all() for output in outputs):
        raise ValueError("The model's output is not finite at its current weights")
    density.heads.check_outputs(outputs)
    for shift in (-2, 2):
        moved = [x + shift * (x.shape.rank < 2) * random.uniform(1, 2, x.shape) for x in values]
        density.heads.check_outputs(network.outputs(moved, batch[0]))


def position(density: Density, batch: Any, random: np.random.Generator) -> Array:
    """As far from the model's weights as it can be without undoing any training."""
    current = flattened(density.network.current_values())
    noise = np.minimum(_sizes(density), density.prior.stddev) * random.normal(size=len(current))
    # What a narrow prior keeps away from zero must not shrink.
    centre = np.where(density.prior.mean == 0, 0, current)

    def tried(share: float) -> tuple[Array, float]:
        weights = centre + np.sqrt(1 - share**2) * (current - centre) + share * noise
        found = density.position_of(weights, batch)
        return found, float(density.misfit(tf.constant(found, density.network.dtype), batch))

    _, misfit = tried(0)
    if not np.isfinite(misfit):
        raise ValueError(f"The log likelihood is {-misfit} at the model's current weights")
    return next(found for found, own in map(tried, _SHARES) if own <= misfit + _MOST_WORSENING)


def rates(density: Density) -> Array:
    """How far Adam may move each number in a step: a small part of a typical weight."""
    typical = np.median(sizes) if len(sizes := (x := _sizes(density))[x > 0]) else 1
    rate = np.clip(0.05 * typical, 1e-4, 1e-2)
    of_weights = np.minimum(rate, 0.05 * density.prior.stddev)
    return np.concatenate([of_weights, np.full(density.size - len(of_weights), 1e-2)])


def _sizes(density: Density) -> Array:
    values = [np.asarray(x, np.float64) for x in density.network.current_values()]
    return flattened([np.full(x.size, x.std()) for x in values])
