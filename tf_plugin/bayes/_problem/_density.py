"""The posterior as a function of one vector: the standard weights, and then the noise."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin.bayes import _likelihoods
from tf_plugin.bayes._likelihoods import Array, Learned, Likelihood, Measurement
from tf_plugin.bayes._problem import _data, _targets
from tf_plugin.bayes._problem._heads import Heads, as_arrays
from tf_plugin.bayes._problem._network import Network
from tf_plugin.bayes._problem._prior import Prior, flattened
from tf_plugin.bayes._problem._targets import Target

# Data without noise would otherwise drive the deviation below the rounding of the outputs. Like
# the next, it is a share of the targets' spread.
_LEAST_NOISE = {"float32": 1e-5, "float64": 1e-10}
# A model with about as many weights as observations can pass through them all. Its noise would then
# collapse, and new points between its draws would seem impossible.
_LEAST_FLEXIBLE_NOISE = 0.005


class Density:
    def __init__(
        self, network: Network, heads: Heads, data: Any, prior: Prior, temperature: float
    ) -> None:
        """`data` is the features and the checked targets of all rows."""
        self.network, self.heads, self.data, self.prior = network, heads, data, prior
        self.temperature = temperature
        self.rows = _data.count(data)
        self._learned = {
            index: self._noise_prior(likelihood, data[1][index])
            for index, likelihood in enumerate(heads.likelihoods)
            if _likelihoods.learns_noise(likelihood)
        }
        self._sizes = [len(prior.mean), *(len(each.width) for each in self._learned.values())]
        self.size = sum(self._sizes)

    def unpack(self, position: tf.Tensor) -> tuple[list[tf.Tensor], dict[int, tf.Tensor]]:
        """The model's weights and the noise."""
        flat = self.prior.coordinates.to_model_in_graph(position[: self._sizes[0]])
        return self.network.unflattened(flat), self.noises(position)

    def noises(self, position: Any) -> dict[int, tf.Tensor]:
        """`position` may have axes before its last, and may hold a draw."""
        pairs = zip(self._learned.items(), tf.split(position, self._sizes, -1)[1:], strict=True)
        return {index: tf.exp(log) + own.floor for (index, own), log in pairs}

    def draw(self, position: Array) -> Array:
        """With the model's own weights in place of the standard ones."""
        standard, logs = np.split(position, self._sizes[:1])
        return np.concatenate(
            [self.prior.coordinates.to_model(standard), logs], dtype=position.dtype
        )

    def weights_of(self, standard: Array) -> list[tf.Tensor]:
        flat = self.prior.coordinates.to_model(standard)
        return self.network.unflattened(tf.constant(flat, self.network.dtype))

    def position_of(self, standard: Array, batch: Any) -> Array:
        """Adds the noise that suits these standard weights."""
        outputs = as_arrays(self.network.outputs(self.weights_of(standard), batch[0]))
        logs = []
        for index, (floor, width) in self._learned.items():
            likelihood, (y, weight) = self.heads.likelihoods[index], batch[1][index]
            start = width.copy()
            if isinstance(likelihood, Measurement) and likelihood._learned()[0] != "df":
                errors, weights = _targets.by_unit(Target(y - outputs[index].value, weight))
                squares = (weights * errors**2).sum(0) / np.maximum(weights.sum(0), 1e-30)
                start[: len(squares)] = np.sqrt(squares + floor[: len(squares)] ** 2)
            logs.append(np.log(start))
        return flattened([standard, *logs])

    def misfit(self, position: tf.Tensor, batch: Any, accelerated: bool = False) -> tf.Tensor:
        """The mean negative log likelihood."""
        weights, noises = self.unpack(position)
        outputs = self.network.noted(self.network.call(weights, batch[0], accelerated))
        return -tf.reduce_mean(self.heads.log_likelihood(batch[1], outputs, noises))

    def energy_and_gradient(
        self, position: tf.Tensor, batch: Any, accelerated: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The whole tempered negative log posterior, as estimated from a batch."""
        with tf.GradientTape() as tape:
            tape.watch(position)
            # A mean, since a sum would overflow the backward pass of a float16 model.
            energy = self.misfit(position, batch, accelerated)
            energy += self._prior_energy(position) / self.rows
        factor = self.rows / self.temperature
        return energy * factor, tape.gradient(energy, position) * factor

    def gradient(self, position: tf.Tensor, batch: Any) -> tf.Tensor:
        return self.energy_and_gradient(position, batch, accelerated=True)[1]

    def _prior_energy(self, position: tf.Tensor) -> tf.Tensor:
        standard, *logs = tf.split(position, self._sizes)
        energy = self.prior.energy(standard)
        for own, log in zip(self._learned.values(), logs, strict=True):
            # A half-Cauchy prior, with the Jacobian of its logarithm.
            energy += tf.reduce_sum(tf.nn.softplus(2 * (log - np.log(own.width))) - log)
        return energy

    def _noise_prior(self, likelihood: Likelihood, target: Target) -> Learned:
        centre, spread = _targets.units_of(likelihood, target)
        is_flexible = 2 * len(self.prior.mean) > np.count_nonzero(_targets.by_unit(target)[1])
        dtype = self.network.dtype.name
        share = _LEAST_FLEXIBLE_NOISE if is_flexible else _LEAST_NOISE[dtype]
        of_scale = Learned(np.maximum(share * spread, np.finfo(dtype).eps * abs(centre)), spread)
        priors = [likelihood._prior_of(name, of_scale) for name in likelihood._learned()]
        fields = zip(*priors, strict=True)
        return Learned(*(flattened([np.resize(x, len(spread)) for x in own]) for own in fields))


def gathered(data: Any, rows: Any) -> Any:
    return keras.tree.map_structure(lambda x: None if x is None else tf.gather(x, rows), data)
