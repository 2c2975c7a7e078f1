"""What the draws say together. The functions take arrays, or Keras's symbolic tensors."""

from typing import Any, NamedTuple

import keras
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
_LEAST_PROBABILITY = 1e-30


class Prediction(NamedTuple):
    """The result of `predict`, for `PosteriorSamples` and for a `bayes.Posterior`.

    Each field is a NumPy array with the shape of the output. If the model has several outputs,
    each field is a list or dict of arrays, in the structure of those outputs.

    Attributes:
        mean: The mean of the output.
        stddev: From `PosteriorSamples`, the standard deviation of the output, which measures how
            much the samples disagree. From a `Posterior`, that of a new observation with its
            noise, or `None` for a likelihood function, whose noise is unknown.

    Examples:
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
    """The result of `uncertainty`: a classifier's prediction and its entropies.

    Each field is a NumPy array, or a structure of arrays if the model has several outputs. The
    three entropies are in nats, and have the shape of `probabilities` without its last axis.

    Attributes:
        probabilities: The class probabilities, averaged over the samples.
        total: The entropy of `probabilities`.
        model: `total - data`, the mutual information. It measures how much the samples disagree.
        data: The mean of each sample's own entropy. More training data would not remove this part.

    Examples:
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

    probabilities: Any
    total: Any
    model: Any
    data: Any


def moments(values: Any, axis: int) -> tuple[Any, Any]:
    """The mean and the variance over the draws."""
    ops = _ops_for(values)
    mean = ops.mean(values, axis=axis)
    return mean, ops.mean(ops.square(values - ops.expand_dims(mean, axis)), axis=axis)


def entropies(probabilities: Any, axis: int, independent: bool) -> Uncertainty:
    """`independent` means that each unit has two classes of its own."""
    ops, has_units = _ops_for(probabilities), len(probabilities.shape) > 2
    data = ops.mean(_entropy(probabilities, independent, has_units), axis=axis)
    return _uncertainty(ops.mean(probabilities, axis=axis), data, independent, has_units)


class RunningMoments:
    """`moments` of draws that come in groups, in memory that does not grow with their count."""

    def __init__(self) -> None:
        self._count = 0
        self._sum: Any = 0.0
        self._squares: Any = 0.0

    def add(self, group: Array) -> None:
        if not self._count:
            self._dtype = np.float64 if group.dtype == np.float64 else np.float32
            # Deviations from the first draw keep a small spread about a large mean.
            self._origin = np.nan_to_num(group[0].astype(np.float64), posinf=0, neginf=0)
        deviations = group - self._origin
        self._count += len(group)
        self._sum += deviations.sum(axis=0)
        self._squares += np.einsum("i...,i...->...", deviations, deviations)

    def result(self) -> Prediction:
        shift = self._sum / self._count
        stddev = np.sqrt(np.maximum(self._squares / self._count - shift**2, 0))
        return Prediction(*(np.asarray(x, self._dtype) for x in (self._origin + shift, stddev)))


class RunningEntropies:
    """`entropies` of draws that come in groups. A lone unit has two classes."""

    def __init__(self) -> None:
        self._count = 0
        self._probabilities: Any = 0.0
        self._data: Any = 0.0

    def add(self, group: Array) -> None:
        self._count += len(group)
        self._probabilities += group.sum(axis=0)
        self._data += _entropy(group, group.shape[-1] == 1, True).sum(axis=0)

    def result(self) -> Uncertainty:
        mean = self._probabilities / self._count
        return _uncertainty(mean, self._data / self._count, mean.shape[-1] == 1, True)


def _uncertainty(mean: Any, data: Any, independent: bool, has_units: bool) -> Uncertainty:
    total = _entropy(mean, independent, has_units)
    return Uncertainty(mean, total, _ops_for(mean).maximum(total - data, 0), data)


def _entropy(p: Any, independent: bool, has_units: bool) -> Any:
    ops = _ops_for(p)
    terms = p * ops.log(ops.maximum(p, _LEAST_PROBABILITY))
    if independent:
        terms = terms + (1 - p) * ops.log(ops.maximum(1 - p, _LEAST_PROBABILITY))
    return -(ops.sum(terms, axis=-1) if has_units else terms)


def _ops_for(values: Any) -> Any:
    return np if isinstance(values, np.ndarray) else keras.ops
