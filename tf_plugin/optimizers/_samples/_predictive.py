"""Statistics of a model's outputs over samples, in memory that does not grow with their count."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np

from tf_plugin.optimizers._samples import _heads
from tf_plugin.optimizers._samples._forward import join_rows
from tf_plugin.optimizers._samples._store import Array

Chunks = Iterable[Iterator[Any]]  # For each run of examples, each sample's outputs on it.
# This many elements of this many samples stay in the cache from one NumPy call to the next.
_BLOCK, _GROUP = 2**13, 8


class Prediction(NamedTuple):
    """The result of `PosteriorSamples.predict`: statistics of a model's output over the samples.

    Each field is a NumPy array with the shape of the output. If the model has several outputs,
    each field is a list or dict of arrays, in the structure of those outputs.

    Attributes:
        mean: The mean of the output.
        stddev: The standard deviation of the output. It measures how much the samples disagree,
            and does not include the noise in the data.

    Example:
        A line that is fitted near 0 is less certain far from 0.

        >>> x = np.linspace(-1, 1, 20, dtype="float32")[:, None]
        >>> model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
        >>> model.compile(tf_plugin.optimizers.SGLD(0.2, data_size=20), "mse")
        >>> samples = tf_plugin.optimizers.PosteriorSamples(burn_in=20, thin=2)
        >>> _ = model.fit(x, 2 * x, batch_size=4, epochs=10, callbacks=[samples], verbose=0)
        >>> near, far = samples.predict(np.float32([[0], [50]])).stddev[:, 0]
        >>> bool(far > 10 * near)
        True
    """

    mean: Any
    stddev: Any


class Uncertainty(NamedTuple):
    """The result of `PosteriorSamples.uncertainty`: a classifier's prediction and its entropies.

    Each field is a NumPy array, or a structure of arrays if the model has several outputs. The
    three entropies are in nats, and have the shape of `probabilities` without its last axis.

    Attributes:
        probabilities: The class probabilities, averaged over the samples.
        total: The entropy of `probabilities`.
        model: `total - data`, the mutual information. It measures how much the samples disagree.
        data: The mean of each sample's own entropy. More training data would not remove this part.

    Example:
        The same input has both labels, so the prediction is a coin toss, with entropy log(2).

        >>> x, y = np.zeros([20, 1], "float32"), np.float32([0, 1] * 10)
        >>> model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, "sigmoid")])
        >>> model.compile(tf_plugin.optimizers.SGLD(0.5, data_size=20), "binary_crossentropy")
        >>> samples = tf_plugin.optimizers.PosteriorSamples(burn_in=0, thin=2)
        >>> _ = model.fit(x, y, 2, epochs=5, shuffle=False, callbacks=[samples], verbose=0)
        >>> result = samples.uncertainty(x[:1])
        >>> print(f"{result.total[0]:.1f}", result.data[0] > result.model[0])
        0.7 True
    """

    probabilities: Any  # The mean over the samples.
    total: Any  # The entropy of that mean.
    model: Any  # The part of `total` that comes from the samples' disagreement.
    data: Any  # The rest: the mean of each sample's own entropy.


class _Moments:
    """Sums of deviations from the first value, which keep a small spread about a large mean."""

    def __init__(self, first: Array) -> None:
        self._dtype = np.float64 if first.dtype == np.float64 else np.float32
        self._shape, self._count = first.shape, 0
        self._origin = np.where(np.isfinite(first), first, first.dtype.type(0)).reshape(-1)
        self._sum, self._squares = np.zeros(first.size), np.zeros(first.size)
        self._blocks = [slice(i, i + _BLOCK) for i in range(0, first.size, _BLOCK)]
        self._waiting: list[Array] = []

    def add(self, value: Array) -> None:
        self._count += 1
        self._waiting.append(value.reshape(self._origin.shape))
        if len(self._waiting) == _GROUP:
            self._add_waiting()

    def _add_waiting(self) -> None:
        for block in self._blocks if self._waiting else ():
            deviations = np.array([value[block] for value in self._waiting], np.float64)
            deviations -= self._origin[block].astype(np.float64)
            self._sum[block] += deviations.sum(axis=0)
            self._squares[block] += np.einsum("ij,ij->j", deviations, deviations)
        self._waiting.clear()

    def result(self) -> Prediction:
        self._add_waiting()
        mean, stddev = (np.empty(self._origin.size, self._dtype) for _ in range(2))
        for block in self._blocks:
            shift = self._sum[block] / self._count
            mean[block] = shift + self._origin[block]
            stddev[block] = np.sqrt(np.maximum(self._squares[block] / self._count - shift**2, 0))
        return Prediction(mean.reshape(self._shape), stddev.reshape(self._shape))


class _Entropies:
    def __init__(self, head: _heads.Head) -> None:
        self._head = head
        self._count = 0
        self._probabilities: Any = 0
        self._entropy: Any = 0

    def add(self, output: Array) -> None:
        probabilities = self._head.probabilities(output)
        self._count += 1
        self._probabilities += probabilities
        self._entropy += _entropy(probabilities)

    def result(self) -> Uncertainty:
        probabilities, data = self._probabilities / self._count, self._entropy / self._count
        total = _entropy(probabilities)
        return Uncertainty(probabilities, total, np.maximum(total - data, 0), data)


def prediction(chunks: Chunks) -> Prediction:
    results = []
    for outputs in chunks:
        structure = next(outputs)
        running = list(map(_Moments, keras.tree.flatten(structure)))
        results.append(_accumulate(running, structure, outputs))
    return Prediction(*_packed(structure, results))


def uncertainty(
    chunks: Chunks, model: keras.Model, from_logits: bool, output: Any = _heads.ALL
) -> Uncertainty:
    results, heads = [], None
    for outputs in chunks:
        structure = next(outputs)
        heads = heads or _heads.Heads(model, structure, output, from_logits)
        structure = heads.pick(structure)
        running = list(map(_Entropies, heads.chosen))
        results.append(_accumulate(running, structure, map(heads.pick, outputs)))
    assert heads is not None
    heads.check_logits()
    return Uncertainty(*_packed(structure, results))


def _accumulate(running: list[Any], first: Any, others: Iterator[Any]) -> list[Any]:
    def add(output: Any) -> None:
        values = [output] if isinstance(output, np.ndarray) else keras.tree.flatten(output)
        for each, value in zip(running, values, strict=True):
            each.add(value)

    add(first)
    for output in others:
        add(output)
    return [each.result() for each in running]


def _packed(structure: Any, results: list[list[Any]]) -> list[Any]:
    """From `results[chunk][output][field]`, each field as a structure of whole outputs."""
    outputs = [list(map(join_rows, *chunks)) for chunks in zip(*results, strict=True)]
    fields = zip(*outputs, strict=True)
    return [keras.tree.pack_sequence_as(structure, list(field)) for field in fields]


def _entropy(probabilities: Array) -> Array:
    if probabilities.shape[-1] == 1:
        probabilities = np.concatenate([probabilities, 1 - probabilities], axis=-1)
    logarithms = np.log(np.maximum(probabilities, np.finfo(np.float64).tiny))
    return -np.einsum("...i,...i->...", probabilities, logarithms)
