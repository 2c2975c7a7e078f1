"""Checks a model before it is sampled, and chooses where its chains start."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy import optimize

from tf_plugin._posterior.runner import TRACING
from tf_plugin.bayes._likelihoods import Array
from tf_plugin.bayes._problem import _data
from tf_plugin.bayes._problem._density import Density, gathered
from tf_plugin.bayes._problem._heads import Heads
from tf_plugin.bayes._problem._network import Network
from tf_plugin.bayes._problem._prior import flattened

_SHARES = 0.7, 0.3, 0.1, 0.03, 0.01, 0.0  # Of each variable's size, to be replaced by noise.
_MOST_WORSENING, _LEAST_TRAINING = 0.5, 0.1  # In nats for each example.
_FAR, _TOO_HIGH = 1e5, 1e30  # In nats for all examples.
_MODE_ROWS = _PRECISION_ROWS = 2**14
_MOST_ROUNDING = 0.1  # Of a column's deviation.
_CONSTANT = 1e-12  # A column that varies by less than this share has only been rounded.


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
    return graph


def check_regularizers(network: Network) -> None:
    """A penalty is relative to a mean loss, so it does not tell which prior it stands for."""
    penalised = [(x.path, "regularizer") for x in network.variables if x.regularizer is not None]
    penalised += [
        (layer.path or layer.name, "activity_regularizer")
        for layer in network.head._flatten_layers()
        if layer.activity_regularizer is not None and layer.trainable
    ]
    if penalised:
        raise ValueError(
            "{} has a regularizer, which sampling would not keep. Build the model without it, or "
            "set its `{}` to None: the prior takes its place. Beside a cross-entropy loss, "
            "`L2(a)` is `prior_stddev=(2 * a * rows) ** -0.5`.".format(*penalised[0])
        )


def check_precision(network: Network, name: str, given: Any) -> None:
    """Refuses a column whose differences the model's numbers cannot hold."""
    if any(layer.compute_dtype == "float64" for layer in network.head._flatten_layers()):
        return
    for part in map(np.asarray, keras.tree.flatten(given)):
        if part.dtype == np.float64:
            columns = part.reshape(-1, part.shape[-1] if part.ndim > 1 else 1)[:_PRECISION_ROWS]
            mean, stddev = columns.mean(axis=0), columns.std(axis=0)
            is_lost = stddev * _MOST_ROUNDING < np.finfo(np.float32).eps * abs(mean)
            for column in np.flatnonzero(is_lost & (stddev > _CONSTANT * abs(mean))):
                raise ValueError(
                    f"Column {column} of `{name}` is {mean[column]:.9g} give or take "
                    f"{stddev[column]:.3g}, which float32 cannot tell apart. Subtract its mean, "
                    'or build the model with `dtype="float64"`.'
                )


def check_range(network: Network, heads: Heads, features: Any) -> None:
    """Also at other weights, since a layer without an activation can start within any range."""
    values, random = network.current_values(), np.random.default_rng(0)
    for shift in (0, -2, 2):
        moved = [x + shift * (x.shape.rank < 2) * random.uniform(1, 2, x.shape) for x in values]
        heads.check_outputs(network.outputs(moved, features))


def untrained(density: Density, batch: Any) -> Array | None:
    """Standard weights to start from, unless the model's own already fit the data.

    An initializer expects standardised data, so its values serve as standard weights.
    """
    prior, current = density.prior, flattened(density.network.current_values())
    own, plain = (
        _tried(density, x, batch)[1] for x in (prior.coordinates.to_standard(current), prior.mean)
    )
    if np.isfinite(own) and not own > plain - _LEAST_TRAINING:
        return None
    return np.clip(current, prior.mean - 3 * prior.stddev, prior.mean + 3 * prior.stddev)


def position(density: Density, standard: Array, batch: Any, random: np.random.Generator) -> Array:
    """As far from these standard weights as it can be without undoing any training."""
    sizes = np.minimum(_sizes(density, standard), density.prior.stddev)
    noise = sizes * random.normal(size=len(standard))
    # What a narrow prior keeps away from zero must not shrink.
    centre = np.where(density.prior.mean == 0, 0, standard)

    def tried(share: float) -> tuple[Array, float]:
        moved = centre + np.sqrt(1 - share**2) * (standard - centre) + share * noise
        return _tried(density, moved, batch)

    _, misfit = tried(0)
    if not np.isfinite(misfit):
        raise ValueError(f"The log likelihood is {-misfit} at the model's current weights")
    return next(found for found, own in map(tried, _SHARES) if own <= misfit + _MOST_WORSENING)


def rates(density: Density, standard: Array, climb: int) -> Array:
    """How far Adam may move each number in a step: a small part of a typical weight.

    The noise all but waits for the end of a climb. Otherwise the two would shrink each other until
    the model passed through its data, and a chain takes very long to leave that state.
    """
    typical = np.median(sizes) if len(sizes := (x := _sizes(density, standard))[x > 0]) else 1
    rate = np.clip(0.05 * typical, 1e-4, 1e-2)
    of_weights = np.minimum(rate, 0.05 * density.prior.stddev)
    return np.concatenate(
        [of_weights, np.full(density.size - len(of_weights), 1 / max(climb, 100))]
    )


def near_the_mode(density: Density, start: Array, rates: Array) -> tuple[Array, Array]:
    """The start and the rates for a chain without a climb, which moves few deviations a step.

    Precise observations can put the mode millions of deviations away. L-BFGS goes there first.
    """
    dtype, count = density.network.dtype, len(density.prior.mean)
    batch = gathered(density.data, np.random.default_rng(0).permutation(density.rows)[:_MODE_ROWS])
    misfit = float(density.misfit(tf.constant(start, dtype), batch))
    if abs(misfit) * density.rows / density.temperature < _FAR:
        return start, rates

    def energy(standard: Array) -> tuple[float, Array]:
        moved = tf.constant(np.concatenate([standard, start[count:]]), dtype)
        value, gradient = density.energy_and_gradient(moved, batch)
        bounded = np.nan_to_num(float(value), nan=_TOO_HIGH, posinf=_TOO_HIGH)
        return bounded, np.nan_to_num(np.asarray(gradient, np.float64)[:count])

    found = optimize.minimize(
        energy, start[:count], jac=True, method="L-BFGS-B", options={"maxfun": 200}
    )
    if not energy(start[:count])[0] - found.fun > _FAR:
        return start, rates
    # The first steps must not carry the chain far away again.
    nudge = rates[:count] * np.random.default_rng(0).choice([-0.1, 0.1], count)
    curvature = abs((energy(found.x + nudge)[1] - found.jac) @ nudge) / count
    shortening = np.concatenate(
        [np.full(count, max(np.sqrt(curvature), 1)), np.ones(len(start) - count)]
    )
    return np.concatenate([found.x, start[count:]]), rates / shortening


def _tried(density: Density, standard: Array, batch: Any) -> tuple[Array, float]:
    found = density.position_of(standard, batch)
    return found, float(density.misfit(tf.constant(found, density.network.dtype), batch))


def _sizes(density: Density, standard: Array) -> Array:
    ends = np.cumsum(density.network.sizes)
    return flattened([np.full(x.size, x.std()) for x in np.split(standard, ends[:-1])])
