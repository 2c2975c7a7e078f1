"""Pairs each output of a model with its likelihood and its targets."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin.bayes import _likelihoods
from tf_plugin.bayes._likelihoods import Output
from tf_plugin.bayes._problem import _targets
from tf_plugin.bayes._problem._targets import Target

Noises = Mapping[int, Any]  # The learned parameters of likelihoods, by the number of their output.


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

    def targets(
        self,
        y: Any,
        outputs: Sequence[Output],
        weights: Any = None,
        masks: Sequence[Any] | None = None,
        class_weight: Mapping[int, float] | None = None,
    ) -> list[Target]:
        """Checks `y` against the outputs on any batch. `weights` and `masks` are of all rows."""
        if class_weight is not None and len(self.names) > 1:
            raise ValueError(
                "The model has several outputs, so use `sample_weight`, not `class_weight`"
            )
        nothing, found = [None] * len(self.names), []
        factors = nothing if weights is None else self._aligned("sample_weight", weights)
        for index, (likelihood, output, *given) in enumerate(
            zip(
                self.likelihoods,
                as_arrays(outputs),
                self._aligned("y", y),
                factors,
                masks or nothing,
                strict=True,
            )
        ):
            part, *own = (np.asarray(each) for each in given if each is not None)
            try:
                target = _targets.checked(likelihood, part, output, own)
                if class_weight is not None:
                    target = _targets.with_class_weight(likelihood, target, output, class_weight)
            except ValueError as error:
                raise ValueError(f"{self.label(index)} {error}") from None
            found.append(target)
        return found

    def log_likelihood(
        self, targets: Sequence[Target], outputs: Sequence[Output], noises: Noises
    ) -> tf.Tensor:
        """Each example's, weighted, over all outputs."""
        total = 0
        for index, ((y, weight), output) in enumerate(zip(targets, outputs, strict=True)):
            terms = self.likelihoods[index]._log_density(y, output, noises.get(index))
            terms = tf.cast(terms, output.value.dtype)
            if weight is not None:
                if weight.shape[terms.shape.rank :].num_elements() != 1:
                    raise ValueError(
                        "The `likelihood` function must not sum over steps that have a mask or "
                        f"weights; got shape {terms.shape} for a `y` of shape {y.shape}"
                    )
                weight = tf.reshape(weight, tf.shape(weight)[: terms.shape.rank])
                weight = _targets.padded(weight, terms.shape.rank)
                terms = tf.where(weight > 0, terms, tf.zeros_like(terms)) * weight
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
