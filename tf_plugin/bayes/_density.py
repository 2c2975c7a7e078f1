"""The posterior as a function of one vector, which holds the weights and then the noise."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.bayes import _data, _likelihoods
from tf_plugin.bayes._heads import Heads, as_arrays
from tf_plugin.bayes._likelihoods import Array
from tf_plugin.bayes._network import Network

PriorStddev = float | Callable[[Any], Any] | None
# Data without noise would otherwise drive the deviation below the rounding of the outputs.
_LEAST_NOISE = 1e-5
# A model with about as many weights as observations can pass through them all. Its noise would then
# collapse, and new points between its draws would seem impossible. This is of the targets' spread.
_LEAST_FLEXIBLE_NOISE = 0.005


class Prior:
    """Independent normal weights. Each array has an entry for each sampled number."""

    def __init__(self, network: Network, mean: float | str, stddev: PriorStddev) -> None:
        current = flattened(network.current_values())
        if isinstance(mean, str):
            _checks.choice("prior_mean", mean, ["current"])
            self.mean = current
        else:
            self.mean = np.full_like(current, _checks.finite("prior_mean", mean))
        stddevs = []
        for variable in network.variables:
            given = stddev(variable) if callable(stddev) else stddev
            given = np.asarray(np.inf if given is None else given)
            if given.dtype.kind not in "fiu" or not (given > 0).all():
                raise ValueError(
                    f"`prior_stddev` must be positive or None; got {given} for {variable.path}"
                )
            stddevs.append(np.broadcast_to(given, tuple(variable.shape)))
        self.stddev = flattened(stddevs)


class Density:
    def __init__(
        self, network: Network, heads: Heads, data: Any, prior: Prior, temperature: float
    ) -> None:
        """`data` is the features and the checked targets of all rows."""
        self.network, self.heads, self.data, self.prior = network, heads, data, prior
        self.temperature = temperature
        self.rows = _data.count(data)
        self._widths: dict[int, Array] = {}
        self._floors: dict[int, Array] = {}
        for index, likelihood in enumerate(heads.likelihoods):
            if _likelihoods.learns_noise(likelihood):
                y = _by_unit(data[1][index].numpy())
                size = np.sqrt(np.mean(y**2, axis=0))
                size = np.where(size > 0, size, 1)
                self._widths[index] = np.where(y.std(axis=0) > 0, y.std(axis=0), size)
                is_flexible = 2 * len(prior.mean) > y.size
                least = _LEAST_FLEXIBLE_NOISE * y.std(axis=0) * is_flexible
                self._floors[index] = np.maximum(_LEAST_NOISE * size, least)
        self._shapes = [tuple(variable.shape) for variable in network.variables]
        self._shapes += [width.shape for width in self._widths.values()]
        self.size = sum(map(math.prod, self._shapes))
        self._mean = tf.constant(prior.mean, network.dtype)
        self._inverse_stddev = tf.constant(1 / prior.stddev, network.dtype)

    def unpack(self, position: tf.Tensor) -> tuple[list[tf.Tensor], dict[int, tf.Tensor]]:
        """The weights and the noise's deviations. `position` may have axes before its last."""
        pieces = tf.split(position, list(map(math.prod, self._shapes)), axis=-1)
        parts = [
            tf.reshape(piece, [*position.shape[:-1], *shape])
            for piece, shape in zip(pieces, self._shapes, strict=True)
        ]
        weights, logs = parts[: len(self.network.variables)], parts[len(self.network.variables) :]
        floors = self._floors.items()
        return weights, {i: tf.exp(log) + x for (i, x), log in zip(floors, logs, strict=True)}

    def position_of(self, weights: Array, batch: Any) -> Array:
        """Adds the noise that suits these flat weights."""
        position = np.concatenate([weights, np.zeros(self.size - len(weights))])
        values, _ = self.unpack(tf.constant(position, self.network.dtype))
        outputs = as_arrays(self.network.outputs(values, batch[0]))
        logs = []
        for index, floor in self._floors.items():
            errors = _by_unit(batch[1][index].numpy() - outputs[index].value)
            logs.append(np.log(np.mean(errors**2, axis=0) + floor**2) / 2)
        return flattened([weights, *logs])

    def misfit(self, position: tf.Tensor, batch: Any) -> tf.Tensor:
        """The mean negative log likelihood."""
        weights, noises = self.unpack(position)
        outputs = self.network.outputs(weights, batch[0])
        return -tf.reduce_mean(self.heads.log_likelihood(batch[1], outputs, noises))

    def gradient(self, position: tf.Tensor, batch: Any) -> tf.Tensor:
        """That of the whole tempered negative log posterior, as estimated from a batch."""
        with tf.GradientTape() as tape:
            tape.watch(position)
            # A mean, since a sum would overflow the backward pass of a float16 model.
            energy = self.misfit(position, batch) + self._prior_energy(position) / self.rows
        return tape.gradient(energy, position) * (self.rows / self.temperature)

    def _prior_energy(self, position: tf.Tensor) -> tf.Tensor:
        weights, logs = tf.split(position, [len(self.prior.mean), -1])
        energy = tf.nn.l2_loss((weights - self._mean) * self._inverse_stddev)
        if self._widths:
            widths = flattened(list(self._widths.values()))
            # A half-Cauchy prior on the deviation, with the Jacobian of its logarithm.
            energy += tf.reduce_sum(tf.nn.softplus(2 * (logs - np.log(widths))) - logs)
        return energy


def flattened(parts: Sequence[Any]) -> Array:
    return np.concatenate([np.ravel(part) for part in parts], dtype=np.float64, casting="unsafe")


def _by_unit(y: Array) -> Array:
    return y.reshape(-1, y.shape[-1] if y.ndim > 1 else 1).astype(np.float64)
