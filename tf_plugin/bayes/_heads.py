"""Pairs each output of a model with its likelihood and its targets."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin.bayes import _likelihoods
from tf_plugin.bayes._likelihoods import Array, Gaussian, Output

Noises = Mapping[int, Any]  # The learned deviations of the noise, by the number of their output.


class Heads:
    """Lists here follow the flattened order of the outputs."""

    def __init__(self, model: keras.Model, structure: Any, likelihood: Any) -> None:
        self._structure = keras.tree.map_structure(lambda _: 0, structure)
        paths = [path for path, _ in keras.tree.flatten_with_path(structure)]
        self.names = ["_".join(map(str, path)) or "output" for path in paths]
        layers = list(getattr(model, "output_names", None) or ())
        self._layer_names = layers if len(set(layers)) == len(paths) else self.names
        if len(paths) > 1 and not isinstance(structure, Mapping):
            self.names = self._layer_names
        if not keras.tree.is_nested(likelihood):
            likelihood = [likelihood] * len(paths)
        self.likelihoods = list(map(_likelihoods.get, self._aligned("likelihood", likelihood)))

    def pack(self, values: Sequence[Any]) -> Any:
        return keras.tree.pack_sequence_as(self._structure, list(values))

    def label(self, index: int) -> str:
        return f"The output {self.names[index]!r}" if len(self.names) > 1 else "The model's output"

    def key(self, index: int, what: str) -> str:
        return f"{self.names[index]}_{what}" if len(self.names) > 1 else what

    def index_of(self, output: str | int) -> int:
        for names in (self.names, self._layer_names, range(len(self.names))):
            if output in names:
                return list(names).index(output)
        raise ValueError(f"`output` must be one of {self.names}; got {output!r}")

    def check_outputs(self, outputs: Sequence[Output]) -> None:
        for index, output in enumerate(as_arrays(outputs)):
            try:
                if np.isfinite(output.value).all():
                    self.likelihoods[index]._check_output(output)
            except ValueError as error:
                raise ValueError(f"{self.label(index)} {error}") from None

    def targets(self, y: Any, outputs: Sequence[Output]) -> list[Array]:
        """Checks `y` against the outputs on any batch."""
        found = []
        for index, (part, output) in enumerate(
            zip(map(np.asarray, self._aligned("y", y)), as_arrays(outputs), strict=True)
        ):
            if part.dtype.kind in "OSU":
                raise ValueError("`y` must be numbers, not text. Number the classes from 0.")
            try:
                found.append(self.likelihoods[index]._targets(part, output))
            except ValueError as error:
                raise ValueError(f"{self.label(index)} {error}") from None
        return found

    def noise(self, index: int, noises: Noises) -> Any:
        likelihood = self.likelihoods[index]
        return noises.get(index, likelihood.stddev) if isinstance(likelihood, Gaussian) else None

    def log_likelihood(
        self, targets: Sequence[tf.Tensor], outputs: Sequence[Output], noises: Noises
    ) -> tf.Tensor:
        """Each example's, over all outputs."""
        total = 0
        for index, (y, output) in enumerate(zip(targets, outputs, strict=True)):
            terms = self.likelihoods[index]._log_density(y, output, self.noise(index, noises))
            if not terms.shape.rank or not terms.shape[:1].is_compatible_with(y.shape[:1]):
                raise ValueError(
                    "A `likelihood` function must give each example's log likelihood, not their "
                    f"sum or mean; got shape {terms.shape} for a `y` of shape {y.shape}"
                )
            if output.mask is not None and output.mask.shape.rank <= terms.shape.rank:
                spare = (None,) * (terms.shape.rank - output.mask.shape.rank)
                terms = tf.where(output.mask[(..., *spare)], terms, tf.zeros_like(terms))
            total += tf.reduce_sum(terms, axis=list(range(1, terms.shape.rank)))
        return total

    def _aligned(self, argument: str, given: Any) -> list[Any]:
        if isinstance(given, Mapping):
            flat = keras.tree.flatten_with_path(dict(given))
            by_name = {"_".join(map(str, path)): part for path, part in flat}
            for names in (self.names, self._layer_names):
                if set(names) == set(by_name):
                    return [by_name[name] for name in names]
            raise ValueError(
                f"`{argument}` must have an entry for each output, {self.names}; got {[*by_name]}"
            )
        parts = keras.tree.flatten(given)
        if len(parts) != len(self.names):
            raise ValueError(
                f"`{argument}` must have an entry for each output, {self.names}; got {len(parts)}"
            )
        return parts


def as_arrays(outputs: Sequence[Output]) -> list[Output]:
    return [Output(*(None if x is None else np.asarray(x) for x in each)) for each in outputs]
