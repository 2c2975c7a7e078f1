"""From a model and data to a posterior."""

import os
import random
from collections.abc import Mapping
from typing import Any

import keras

from tf_plugin import _checks
from tf_plugin.bayes._problem import _data, _targets
from tf_plugin.bayes._problem._network import check_model
from tf_plugin.bayes._problem._prior import PriorStddev
from tf_plugin.bayes._results._posterior import Posterior
from tf_plugin.bayes._sampling import _plan, _run, _setup, _start, _stored, _temperature
from tf_plugin.bayes._sampling._chain import Engine
from tf_plugin.bayes._sampling._directory import Directory

_LEAST_WARMUP = 100


def sample(
    model: keras.Model,
    x: Any,
    y: Any = None,
    likelihood: Any = "gaussian",
    *,
    sample_weight: Any = None,
    class_weight: Mapping[int, float] | None = None,
    prior_stddev: PriorStddev = "auto",
    prior_mean: float | str = 0.0,
    temperature: float | None = None,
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
        likelihood: `"gaussian"`, `"heteroscedastic"`, `"student_t"`, `"categorical"`,
            `"bernoulli"`, `"poisson"` or `"negative_binomial"`; one of their classes; or a
            function of `(y, output)` that gives each example's log likelihood. For several
            outputs, also a dict or list of these.
        sample_weight: How many times each example, or each of its steps, counts. A dataset has
            these as its third element.
        class_weight: A dict from labels to how many times each of their examples counts.
        prior_stddev: `"auto"` is a weak prior that follows the units of the data and the width of
            each layer. Otherwise it is the deviation of each weight's normal prior: a number,
            `None` for a flat prior, or a function that gives either for a variable.
        prior_mean: A number, or `"current"` for the model's weights as they are now. With
            `"auto"`, 0 leaves the biases to follow the means of the data.
        temperature: The log posterior is divided by it, so below 1 the draws vary less. `None`
            is 1, or 0.1 for an untrained classifier with hidden layers and the default prior, if
            that predicts held-out training rows better in a short trial.
        chains: The number of independent chains.
        batch_size: The rows in a step. `None` takes all of them while that is cheap.
        warmup: The steps in which each chain tunes itself, at least 100. `None` chooses.
        steps: The steps that each chain takes after that. `None` chooses.
        draws: How many of those steps each chain keeps. `None` keeps up to 250, or 500
            for a linear or tiny model.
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
            likelihood do not fit each other, or the default prior cannot reach the targets, or
            `directory` holds a different run.
        FloatingPointError: If a chain cannot take a step with finite gradients.

    Examples:
        >>> x = np.linspace(-1, 1, 200)[:, None]
        >>> y = 2 * x + np.random.default_rng(0).normal(0, 0.1, x.shape)
        >>> model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
        >>> posterior = tf_plugin.bayes.sample(model, x, y, "gaussian", seed=0, verbose=False)
        >>> low, high = posterior.interval([[0.5]], 0.9)
        >>> print(posterior.converged, f"{low.item():.1f} to {high.item():.1f}")
        True 0.8 to 1.2
    """
    check_model(model)
    chains = _checks.integer("chains", chains, least=1)
    place = None if directory is None else Directory(directory)
    temperature, seed, batch_size, warmup, steps, draws = _stored.settings(
        place,
        temperature=None if temperature is None else _checks.positive("temperature", temperature),
        seed=_checks.seed(seed),
        batch_size=_checks.optional_integer("batch_size", batch_size, least=1),
        warmup=_checks.optional_integer("warmup", warmup, least=_LEAST_WARMUP),
        steps=_checks.optional_integer("steps", steps, least=1),
        draws=_checks.optional_integer("draws", draws, least=1),
    )
    jit_compile = None if jit_compile is None else _checks.flag("jit_compile", jit_compile)
    class_weight = _targets.checked_class_weight(class_weight)

    network, table = _data.read(model, x, y, sample_weight)
    prior = prior_mean, _stored.default_prior(place, prior_stddev)
    stored = _stored.statistics(place, network), _stored.prior(place)
    setup = _setup.prepare(
        network, table, likelihood, class_weight, prior, temperature or 1.0, stored
    )
    density = setup.density
    lengths = batch_size, warmup, steps, draws
    plan = _plan.choose(density, _start.checked_graph(density), chains, *lengths, jit_compile)
    seed = random.getrandbits(63) if seed is None else seed
    if temperature is None:
        density.temperature = _temperature.choose(setup, plan, seed)
    run = _run.Run(setup, Engine(density, plan, seed), place, verbose)
    return Posterior(*run.extend(plan.draws), run)._warn_unless_converged()
