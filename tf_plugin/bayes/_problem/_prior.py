"""The prior of the sampled weights, and the coordinates in which the chains move."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.bayes._likelihoods import Array
from tf_plugin.bayes._problem._network import Network
from tf_plugin.bayes._sampling._directory import digest

PriorStddev = float | str | Callable[[Any], Any] | None
# Of the Student's t that a variable follows once its unknown scale is integrated out.
# The share keeps the scale of a large variable from running off with the sampler's slight heating.
_LEAST_FREEDOM, _FREEDOM_SHARE = 4.0, 0.2


@dataclasses.dataclass(frozen=True)
class Coordinates:
    """An affine map from flat standard weights to the model's own.

    The weights are scaled and shifted. Then each bias loses what its kernel makes of the centre of
    its inputs. A row of `places` has the start of such a kernel, that of its bias, and their units.
    """

    scale: Array
    shift: Array
    places: Array
    centres: Sequence[Array]

    @classmethod
    def plain(cls, size: int) -> "Coordinates":
        return cls(np.ones(size), np.zeros(size), np.zeros([0, 3], int), [])

    def to_model(self, standard: tf.Tensor) -> tf.Tensor:
        if (self.scale == 1).all() and not self.shift.any() and not self.centres:
            return standard
        weights = standard * self.scale + self.shift
        for (start, bias, units), centre in zip(self.places, self.centres, strict=True):
            kernel = tf.reshape(weights[start : start + len(centre) * units], [-1, units])
            margins = [[bias, len(self.scale) - bias - units]]
            weights -= tf.pad(tf.reduce_sum(kernel * centre[:, None], axis=0), margins)
        return weights

    def to_standard(self, weights: Array) -> Array:
        centred = weights.copy()
        for (start, bias, units), centre in zip(self.places, self.centres, strict=True):
            kernel = weights[start : start + len(centre) * units].reshape(-1, units)
            centred[bias : bias + units] += centre @ kernel
        return (centred - self.shift) / self.scale


@dataclasses.dataclass(frozen=True)
class Prior:
    """Normal standard weights. `mean` and `stddev` have an entry for each sampled number.

    `groups` has the sizes of the variables if each learns a factor on its deviations.
    """

    identity: str  # By which a directory knows it again.
    mean: Array
    stddev: Array
    coordinates: Coordinates
    groups: Sequence[int] = ()

    @property
    def is_auto(self) -> bool:
        return bool(len(self.groups))

    @property
    def kind(self) -> str:
        return "auto" if self.is_auto else "flat" if np.isinf(self.stddev).any() else "given"

    def energy(self, standard: tf.Tensor, learns: bool) -> tf.Tensor:
        """The negative log density. `learns` may be false, to hold each factor at 1."""
        errors = (standard - self.mean) * (1 / self.stddev)
        if not (learns and self.is_auto):
            return tf.nn.l2_loss(errors)
        return tf.add_n(
            [
                (_freedom(size) + size)
                / 2
                * tf.math.log1p(2 * tf.nn.l2_loss(part) / _freedom(size))
                for size, part in zip(self.groups, tf.split(errors, self.groups), strict=True)
            ]
        )

    def stddev_at(self, standard: Array) -> Array:
        """With the factors that these weights suggest."""
        if not self.is_auto:
            return self.stddev
        sizes = np.array(self.groups)
        starts = np.cumsum(sizes) - sizes
        squares = np.add.reduceat(((standard - self.mean) / self.stddev) ** 2, starts)
        factors = np.sqrt((_freedom(sizes) + squares) / (_freedom(sizes) + sizes))
        return self.stddev * np.repeat(factors, self.groups)

    def arrays(self) -> dict[str, Array]:
        own = {"mean": self.mean, "stddev": self.stddev, "groups": np.array(self.groups, int)}
        own |= {name: getattr(self.coordinates, name) for name in ("scale", "shift", "places")}
        return own | {f"centre.{i}": x for i, x in enumerate(self.coordinates.centres)}

    @classmethod
    def restored(cls, identity: str, arrays: Mapping[str, Array]) -> "Prior":
        centres = [arrays[f"centre.{i}"] for i in range(len(arrays["places"]))]
        coordinates = Coordinates(arrays["scale"], arrays["shift"], arrays["places"], centres)
        return cls(
            identity, arrays["mean"], arrays["stddev"], coordinates, arrays["groups"].tolist()
        )


def _freedom(size: Any) -> Any:
    return _LEAST_FREEDOM + _FREEDOM_SHARE * size


def means(network: Network, mean: float | str) -> Array:
    current = flattened(network.current_values())
    if isinstance(mean, str):
        _checks.choice("prior_mean", mean, ["current"])
        return current
    return np.full_like(current, _checks.finite("prior_mean", mean))


def given(network: Network, mean: float | str, stddev: PriorStddev) -> Prior:
    stddevs = []
    for variable in network.variables:
        own = stddev(variable) if callable(stddev) else stddev
        own = np.asarray(np.inf if own is None else own)
        if own.dtype.kind not in "fiu" or not (own > 0).all():
            raise ValueError(
                f'`prior_stddev` must be "auto", positive or None; got {own} for {variable.path}'
            )
        stddevs.append(np.broadcast_to(own, tuple(variable.shape)))
    centre, flat = means(network, mean), flattened(stddevs)
    return Prior(digest([centre, flat]), centre, flat, Coordinates.plain(len(centre)))


def flattened(parts: Sequence[Any]) -> Array:
    return np.concatenate([np.ravel(part) for part in parts], dtype=np.float64, casting="unsafe")
