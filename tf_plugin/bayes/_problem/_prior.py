"""The prior of the sampled weights, and the coordinates in which the chains move."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._posterior.identity import digest
from tf_plugin.bayes._likelihoods import Array
from tf_plugin.bayes._problem._network import Network

PriorStddev = float | str | Callable[[Any], Any] | None


@dataclasses.dataclass(frozen=True)
class Coordinates:
    """An affine map from flat standard weights to the model's own.

    The weights are scaled and shifted. Then each bias loses what its kernel makes of the centre of
    its inputs. A row of `places` has the start of such a kernel, that of its bias, and their units.
    Before all that, a kernel whose start is in `mixings` is multiplied by that square matrix.
    """

    scale: Array
    shift: Array
    places: Array
    centres: Sequence[Array]
    mixings: Mapping[int, Array]

    @classmethod
    def plain(cls, size: int) -> "Coordinates":
        return cls(np.ones(size), np.zeros(size), np.zeros([0, 3], int), [], {})

    def to_model(self, standard: Array) -> Array:
        weights = self._mixed(standard, np.matmul) * self.scale + self.shift
        return weights - self._of_centres(weights)

    def to_standard(self, weights: Array) -> Array:
        mixed = (weights + self._of_centres(weights) - self.shift) / self.scale
        return self._mixed(mixed, np.linalg.solve)

    def to_model_in_graph(self, standard: tf.Tensor) -> tf.Tensor:
        if (self.scale == 1).all() and not self.shift.any() and not self.centres:
            return standard
        for place, matrix in self._mixed_places():
            kernel = tf.reshape(standard[place], [len(matrix), -1])
            mixed = tf.reshape(tf.constant(matrix, standard.dtype) @ kernel, [-1])
            standard = tf.concat([standard[: place.start], mixed, standard[place.stop :]], 0)
        weights = standard * self.scale + self.shift
        for (start, bias, units), centre in zip(self.places, self.centres, strict=True):
            kernel = tf.reshape(weights[start : start + len(centre) * units], [-1, units])
            margins = [[bias, len(self.scale) - bias - units]]
            weights -= tf.pad(tf.reduce_sum(kernel * centre[:, None], axis=0), margins)
        return weights

    def _mixed_places(self) -> list[tuple[slice, Array]]:
        return [
            (slice(start, start + len(self.mixings[start]) * units), self.mixings[start])
            for start, _, units in self.places.tolist()
            if start in self.mixings
        ]

    def _mixed(self, flat: Array, product: Callable[[Array, Array], Array]) -> Array:
        found = np.array(flat, np.float64)
        for place, matrix in self._mixed_places():
            found[place] = product(matrix, found[place].reshape(len(matrix), -1)).ravel()
        return found

    def _of_centres(self, weights: Array) -> Array:
        """At each bias, what its kernel makes of the centre of the inputs."""
        found = np.zeros(len(weights))
        for (start, bias, units), centre in zip(self.places, self.centres, strict=True):
            kernel = weights[start : start + len(centre) * units].reshape(-1, units)
            found[bias : bias + units] += centre @ kernel
        return found


@dataclasses.dataclass(frozen=True)
class Prior:
    """Normal standard weights. `mean` and `stddev` have an entry for each sampled number."""

    identity: str  # By which a directory knows it again.
    mean: Array
    stddev: Array
    coordinates: Coordinates
    is_auto: bool = False

    @property
    def kind(self) -> str:
        return "auto" if self.is_auto else "flat" if np.isinf(self.stddev).any() else "given"

    def energy(self, standard: tf.Tensor) -> tf.Tensor:
        """The negative log density."""
        return tf.nn.l2_loss((standard - self.mean) * (1 / self.stddev))

    def arrays(self) -> dict[str, Array]:
        own = {"mean": self.mean, "stddev": self.stddev}
        own |= {name: getattr(self.coordinates, name) for name in ("scale", "shift", "places")}
        own |= {f"mixing.{start}": x for start, x in self.coordinates.mixings.items()}
        return own | {f"centre.{i}": x for i, x in enumerate(self.coordinates.centres)}

    @classmethod
    def restored(cls, identity: str, arrays: Mapping[str, Array]) -> "Prior":
        centres = [arrays[f"centre.{i}"] for i in range(len(arrays["places"]))]
        places = arrays["places"]
        mixings = {i: arrays[key] for i in places[:, 0] if (key := f"mixing.{i}") in arrays}
        coordinates = Coordinates(arrays["scale"], arrays["shift"], places, centres, mixings)
        return cls(identity, arrays["mean"], arrays["stddev"], coordinates, is_auto=True)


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
