"""Statistics of a model's outputs over samples, in memory that does not grow with their count."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
import numpy as np

from tf_plugin.optimizers._store import Array


class Prediction(NamedTuple):
    """Statistics over the samples. Each is an array, or a structure of them like the output's."""

    mean: Any
    stddev: Any


class Uncertainty(NamedTuple):
    """A classifier's prediction, and its entropies in nats, which lack the axis of classes."""

    probabilities: Any  # The mean over the samples.
    total: Any  # The entropy of that mean.
    model: Any  # The part of `total` that comes from the samples' disagreement.
    data: Any  # The rest: the mean of each sample's own entropy.


class _Moments:
    """A running mean and spread (Welford), so that memory does not grow with the samples."""

    def __init__(self, first: Array) -> None:
        self._dtype = np.float64 if first.dtype == np.float64 else np.float32
        self._count = 1
        self._mean = first.astype(np.float64)
        self._squared_deviations = np.zeros_like(self._mean)

    def add(self, value: Array) -> None:
        self._count += 1
        deviation = value.astype(np.float64) - self._mean
        self._mean += deviation / self._count
        self._squared_deviations += deviation**2 * (1 - 1 / self._count)

    def mean(self) -> Array:
        return self._mean.astype(self._dtype)

    def stddev(self) -> Array:
        return np.sqrt(self._squared_deviations / self._count).astype(self._dtype)


def _moments(outputs: Iterator[Any]) -> Any:
    running = keras.tree.map_structure(_Moments, next(outputs))
    for output in outputs:
        keras.tree.map_structure(_Moments.add, running, output)
    return running


def prediction(outputs: Iterator[Any]) -> Prediction:
    running = _moments(outputs)
    return Prediction(
        *(keras.tree.map_structure(read, running) for read in (_Moments.mean, _Moments.stddev))
    )


def uncertainty(outputs: Iterator[Any], from_logits: bool) -> Uncertainty:
    def with_entropy(output: Array) -> Array:
        probabilities = _probabilities(output, from_logits)
        return np.concatenate([probabilities, _entropy(probabilities)[..., None]], axis=-1)

    running = _moments(keras.tree.map_structure(with_entropy, output) for output in outputs)
    results = []
    for moments in keras.tree.flatten(running):
        mean = moments.mean()
        probabilities, data = mean[..., :-1], mean[..., -1]
        total = _entropy(probabilities)
        results.append((probabilities, total, np.maximum(total - data, 0), data))
    fields = zip(*results, strict=True)
    return Uncertainty(*(keras.tree.pack_sequence_as(running, list(field)) for field in fields))


def _probabilities(output: Array, from_logits: bool) -> Array:
    output = output.astype(np.float64)
    if output.ndim < 2:
        output = output[:, None]
    binary = output.shape[-1] == 1
    if from_logits:
        others = 0 if binary else -np.inf
        normaliser = np.logaddexp(np.logaddexp.reduce(output, axis=-1, keepdims=True), others)
        return np.exp(output - normaliser)
    if ((output < 0) | (output > 1)).any() or not (binary or _sums_to_one(output)):
        raise ValueError(
            "The model's outputs are not the probabilities of a softmax, or of a single sigmoid. "
            "If they are logits, pass `from_logits=True`."
        )
    return output


def _sums_to_one(output: Array) -> bool:
    return not (np.abs(output.sum(axis=-1) - 1) > 0.02).any()  # The slack admits bfloat16.


def _entropy(probabilities: Array) -> Array:
    if probabilities.shape[-1] == 1:
        probabilities = np.concatenate([probabilities, 1 - probabilities], axis=-1)
    return -(probabilities * np.log(np.where(probabilities > 0, probabilities, 1))).sum(axis=-1)
