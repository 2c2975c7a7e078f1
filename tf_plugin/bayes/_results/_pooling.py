"""Turns chains of `PosteriorSamples` into draws."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin._posterior import chains as pooling
from tf_plugin.bayes import _likelihoods
from tf_plugin.bayes._problem import _data, _targets
from tf_plugin.bayes._problem._network import Network, check_model
from tf_plugin.bayes._results._draws import Draws
from tf_plugin.optimizers import PosteriorSamples


def pool(chains: Sequence[PosteriorSamples], likelihood: Any, x: Any, y: Any) -> Draws:
    for number, chain in enumerate(chains):
        if not isinstance(chain, PosteriorSamples):
            raise TypeError(f"`chains` must hold `PosteriorSamples`; got {chain!r}")
        if chain.non_finite_step is not None:
            raise ValueError(f"Chain {number} was not finite at step {chain.non_finite_step}")
    if not chains:
        raise ValueError("`chains` is empty")
    weights = pooling.weights(chains, pooling.common_length(dict(enumerate(chains))))
    model = chains[0].model
    check_model(model)
    # A frozen weight is kept once. One that is not trained, such as a statistic, may still vary.
    varying = [i for i, w in enumerate(model.weights) if w.trainable or any(weights[i].strides[:2])]
    network = Network(model, varying)
    network.fixed = {i: tf.cast(weights[i][0, 0], model.weights[i].dtype) for i in network.fixed}
    own = [weights[place] for place in varying]
    return Draws(network, likelihood, own, {}, _data.columns(x, y), is_checked=False)


def with_noise(draws: Draws, x: Any, y: Any) -> Draws:
    """Draws the noise that goes with each sample's errors, where the likelihood leaves it open."""
    unknown = [
        i for i, each in enumerate(draws.heads.likelihoods) if _likelihoods.learns_noise(each)
    ]
    if not unknown:
        return draws
    for likelihood in (draws.heads.likelihoods[index] for index in unknown):
        if not isinstance(likelihood, _likelihoods.Gaussian):
            raise ValueError(
                f"`PosteriorSamples` do not know the parameters of {likelihood}. Give those that "
                "the loss had, or use `bayes.sample`, which learns them."
            )
    if x is None:
        raise ValueError(
            "`PosteriorSamples` do not know the noise of the observations. Pass the training data "
            "as `x` and `y`, or use the likelihood `bayes.Gaussian(stddev)`."
        )
    known = [
        _likelihoods.Gaussian(1) if i in unknown else each
        for i, each in enumerate(draws.heads.likelihoods)
    ]
    squares: dict[int, Any] = dict.fromkeys(unknown, 0.0)
    counts = squares.copy()
    for chunk in dataclasses.replace(draws, likelihood=known).read(x, y, scores=True):
        assert chunk.targets is not None
        for index in unknown:
            observed, weights = _targets.by_unit(chunk.targets[index])
            errors = chunk.values[index].reshape(draws.count, *observed.shape) - observed
            squares[index] += np.sum(weights * errors**2, axis=1)
            counts[index] += weights.sum(axis=0)
    random = np.random.default_rng(0)
    noises = {
        i: draws.by_chain(np.sqrt(total / random.chisquare(counts[i], np.shape(total))))
        for i, total in squares.items()
    }
    noisy = dataclasses.replace(draws, noises=noises)
    noisy.meet(draws.example())
    return noisy
