"""Turns chains of `PosteriorSamples` into draws."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin.bayes import _likelihoods
from tf_plugin.bayes._draws import Draws
from tf_plugin.bayes._network import Network, check_model
from tf_plugin.optimizers import PosteriorSamples


def pool(chains: Sequence[PosteriorSamples], likelihood: Any) -> Draws:
    for number, chain in enumerate(chains):
        if not isinstance(chain, PosteriorSamples):
            raise TypeError(f"`chains` must hold `PosteriorSamples`; got {chain!r}")
        if chain.non_finite_step is not None:
            raise ValueError(f"Chain {number} was not finite at step {chain.non_finite_step}")
    lengths = list(map(len, chains))
    if not min(lengths, default=0):
        raise ValueError(f"There must be chains, and each needs samples; got lengths {lengths}")
    if len(set(lengths)) > 1:
        warnings.warn(
            f"The chains differ in length; using the last {min(lengths)} of each", stacklevel=3
        )
    model = chains[0].model
    check_model(model)
    first = chains[0].get_weights(-1)
    # A frozen weight is kept once. One that is not trained, such as a statistic, may still vary.
    columns: list[list[Any]] = [[] for _ in first]
    for chain in chains:
        for index in range(-min(lengths), 0):
            sample = chain.get_weights(index)
            if [x.shape for x in sample] != [x.shape for x in first]:
                raise ValueError("The chains must come from one architecture")
            for column, value, usual in zip(columns, sample, first, strict=True):
                column.append(usual if np.array_equal(value, usual) else value)
    varying = [
        place
        for place, weight in enumerate(model.weights)
        if weight.trainable or any(value is not first[place] for value in columns[place])
    ]
    network = Network(model, varying)
    network.fixed = {i: tf.constant(first[i], model.weights[i].dtype) for i in network.fixed}
    shape = len(chains), min(lengths)
    weights = [np.reshape(columns[place], (*shape, *first[place].shape)) for place in varying]
    if (
        len({b"".join(w[chain, -1].tobytes() for w in weights) for chain in range(shape[0])})
        < shape[0]
    ):
        raise ValueError("Two of the chains are identical. Give each sampler its own `seed`.")
    return Draws(network, likelihood, weights, {})


def with_noise(draws: Draws, x: Any, y: Any) -> Draws:
    """Draws the noise that goes with each sample's errors, where the likelihood leaves it open."""
    unknown = [
        i for i, each in enumerate(draws.heads.likelihoods) if _likelihoods.learns_noise(each)
    ]
    if not unknown:
        return draws
    if x is None:
        raise ValueError(
            "`PosteriorSamples` do not know the noise of the observations. Pass the training data "
            "as `x` and `y`, or use the likelihood `bayes.Gaussian(stddev)`."
        )
    known = [
        _likelihoods.Gaussian(1) if i in unknown else each
        for i, each in enumerate(draws.heads.likelihoods)
    ]
    squares, counts = dict.fromkeys(unknown, 0.0), dict.fromkeys(unknown, 0)
    for chunk in Draws(draws.network, known, draws.weights, {}).read(x, y, scores=True):
        assert chunk.targets is not None
        for index in unknown:
            errors, mask = (
                np.float64(chunk.values[index]) - chunk.targets[index],
                chunk.masks[index],
            )
            units = errors.shape[-1] if errors.ndim > 2 else 1
            errors = (errors if mask is None else errors[:, mask]).reshape(draws.count, -1, units)
            squares[index] += np.sum(errors**2, axis=1)
            counts[index] += errors.shape[1]
    random = np.random.default_rng(0)
    noises = {
        i: draws.by_chain(np.sqrt(total / random.chisquare(counts[i], np.shape(total))))
        for i, total in squares.items()
    }
    return Draws(draws.network, draws.likelihood, draws.weights, noises, draws.input_specs)
