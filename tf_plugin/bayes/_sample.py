"""From a model and data to a posterior."""

import os
import random
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.bayes import _batch_norm, _data, _diagnostics, _plan, _run, _start, _stored
from tf_plugin.bayes._chain import Chain, Engine
from tf_plugin.bayes._density import Density, Prior, PriorStddev
from tf_plugin.bayes._directory import Directory
from tf_plugin.bayes._draws import Draws
from tf_plugin.bayes._heads import Heads
from tf_plugin.bayes._network import check_model
from tf_plugin.bayes._posterior import Posterior

_PROBE_ROWS, _STATISTICS_BATCHES = 128, 16
_LEAST_WARMUP = 100


def sample(
    model: keras.Model,
    x: Any,
    y: Any = None,
    likelihood: Any = "gaussian",
    *,
    prior_stddev: PriorStddev = 1.0,
    prior_mean: float | str = 0.0,
    temperature: float = 1.0,
    chains: int = 4,
    batch_size: int | None = None,
    warmup: int | None = None,
    steps: int | None = None,
    draws: int | None = None,
    seed: int | None = None,
    directory: str | os.PathLike[str] | None = None,
    jit_compile: bool | None = None,
    verbose: bool = True,
) -> Posterior:
    """Samples the posterior of a model's trainable weights. It tunes itself, and has no step size.

    The model is left as it was, and need not be compiled. Dropout is off. Frozen layers are not
    sampled, and those at the start of the model are computed once.

    Args:
        model: A Keras model, trained or not.
        x: The inputs, as arrays; or a batched `tf.data.Dataset` of inputs and targets, which is
            read into memory once.
        y: The targets, unless `x` is a dataset.
        likelihood: `"gaussian"`, `"categorical"`, `"bernoulli"` or `"poisson"`; one of their
            classes; or a function of `(y, output)` that gives each example's log likelihood. For
            several outputs, also a dict or list of these.
        prior_stddev: The deviation of each weight's normal prior: a number, `None` for a flat
            prior, or a function that gives either for a variable. The default suits standardised
            data.
        prior_mean: A number, or `"current"` for the model's weights as they are now.
        temperature: The log posterior is divided by it, so below 1 the draws vary less.
        chains: The number of independent chains.
        batch_size: The rows in a step. `None` takes all of them while that is cheap.
        warmup: The steps in which each chain tunes itself, at least 100. `None` chooses.
        steps: The steps that each chain takes after that. `None` chooses.
        draws: How many of those steps each chain keeps. `None` keeps up to 250.
        seed: An integer that fixes the draws. `None` draws a seed, which
            `keras.utils.set_random_seed` makes repeatable.
        directory: A local directory in which to keep the run. The same call then resumes a run
            that was killed, and `Posterior.load` opens a finished one.
        jit_compile: Whether XLA compiles the steps. `None` chooses to suit the model.
        verbose: Whether to print progress.

    Returns:
        A `Posterior`. If its chains have not converged, a `ConvergenceWarning` says what to try.

    Raises:
        ValueError: Before sampling, if the data is not finite, or the data, the output and the
            likelihood do not fit each other, or `directory` holds a different run.
        FloatingPointError: If a chain cannot take a step with finite gradients.

    Example:
        >>> x = np.linspace(-1, 1, 200)[:, None]
        >>> y = 2 * x + np.random.default_rng(0).normal(0, 0.1, x.shape)
        >>> model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
        >>> posterior = tf_plugin.bayes.sample(model, x, y, "gaussian", seed=0, verbose=False)
        >>> low, high = posterior.interval([[0.5]], 0.9)
        >>> print(posterior.converged, f"{low.item():.1f} to {high.item():.1f}")
        True 0.8 to 1.2
    """
    check_model(model)
    temperature = _checks.positive("temperature", temperature)
    chains = _checks.integer("chains", chains, least=1)
    place = None if directory is None else Directory(directory)
    seed, *lengths = _stored.settings(
        place,
        seed=_checks.seed(seed),
        batch_size=_checks.optional_integer("batch_size", batch_size, least=1),
        warmup=_checks.optional_integer("warmup", warmup, least=_LEAST_WARMUP),
        steps=_checks.optional_integer("steps", steps, least=1),
        draws=_checks.optional_integer("draws", draws, least=1),
    )
    jit_compile = None if jit_compile is None else _checks.flag("jit_compile", jit_compile)
    prior_stddev = _stored.default_prior(place, prior_stddev)

    network, table = _data.read(model, x, y)
    if table.weights is not None:
        raise ValueError(
            "`x` has sample weights or `y` is masked, which a likelihood does not take"
        )
    stored_statistics = _stored.statistics(place, network)
    few = _data.rows_of(table.features, slice(2))
    values = network.current_values()
    heads = Heads(model, network.call(values, few), likelihood)
    outputs = network.outputs(values, few)
    heads.check_outputs(outputs)
    data = table.features, list(map(tf.constant, heads.targets(table.y, outputs)))
    density = Density(network, heads, data, Prior(network, prior_mean, prior_stddev), temperature)
    probes = _probes(data)
    # A model that the prior is centred on must stay the function that it is.
    keeps_statistics = isinstance(prior_mean, str)
    statistics = {} if keeps_statistics else _batch_norm.statistics(network, [p[0] for p in probes])
    statistics |= stored_statistics
    network.fixed |= statistics
    _start.check_range(density, probes[0])
    plan = _plan.choose(density, _start.checked_graph(density), chains, *lengths, jit_compile)

    engine = Engine(density, plan, random.getrandbits(63) if seed is None else seed)
    rates = _start.rates(density)
    starts = [_start.position(density, probes[0], engine.random(i, -2)) for i in range(chains)]
    walking = [Chain(engine, i, start, rates) for i, start in enumerate(starts)]

    def diagnose(found: Draws) -> _diagnostics.Diagnostics:
        return _diagnostics.Diagnostics(
            _diagnostics.output_traces(found, list(found.chunks(probes[0][0], None))),
            sum(chain.failures for chain in walking),
            _stored.longer_run(plan.warmup, found.shape[1], plan.thin, plan.chains),
        )

    run = _run.Run(engine, walking, table, statistics, diagnose, place, verbose)
    return Posterior(*run.extend(plan.draws), run)._warn_unless_converged()


def _probes(data: Any) -> list[Any]:
    """Some batches that stand for all of the data, even if it is sorted."""
    rows = _data.count(data)
    order = np.random.default_rng(0).permutation(rows)[: _PROBE_ROWS * _STATISTICS_BATCHES]
    return [
        keras.tree.map_structure(lambda part, chosen=chosen: tf.gather(part, chosen), data)
        for chosen in np.array_split(order, max(len(order) // _PROBE_ROWS, 1))
    ]
