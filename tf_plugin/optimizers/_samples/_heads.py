"""Chooses among a model's outputs, and reads each as a classifier's probabilities."""

from typing import Any

import keras
import numpy as np

from tf_plugin.optimizers import _training
from tf_plugin.optimizers._samples._store import Array

ALL = object()
_SQUASHING = keras.activations.softmax, keras.activations.sigmoid


class Head:
    def __init__(self, name: str, layer: Any, from_logits: bool, has_siblings: bool) -> None:
        self._name, self._from_logits, self._has_siblings = name, from_logits, has_siblings
        self._is_squashed = _ends_in_probabilities(layer)
        self._always_summed_to_one = True

    def probabilities(self, output: Array) -> Array:
        rounding = 1e-5 if output.itemsize >= 4 else 0.02
        output = output.astype(np.float64)
        if output.ndim < 2:
            output = output[:, None]
        binary = output.shape[-1] == 1
        if not self._from_logits:
            # The slack admits bfloat16, even if it was cast since.
            if not _are_probabilities(output, slack=np.inf if binary else 0.02):
                raise self._error(
                    "is not the probabilities of a softmax, or of a single sigmoid",
                    "If it is logits, pass `from_logits=True`.",
                )
            return output
        if self._always_summed_to_one:
            self._always_summed_to_one = not binary and _are_probabilities(output, rounding)
        if binary:
            return np.exp(-np.logaddexp(0, -output))
        powers = np.exp(output - output.max(axis=-1, keepdims=True))
        return powers / _sums(powers)[..., None]

    def check_logits(self) -> None:
        """After all samples, since the logits of one may sum to 1 by chance."""
        if self._from_logits and (self._is_squashed or self._always_summed_to_one):
            raise self._error("is probabilities already", "Leave out `from_logits=True`.")

    def _error(self, fault: str, advice: str) -> ValueError:
        if self._has_siblings:
            advice = "Choose one classifier's output with `uncertainty_of(output, x)`."
        return ValueError(f"The model's {self._name} {fault}. {advice}")


class Heads:
    """The outputs under `output`: a key, an index, a tuple of those, or an output's name."""

    def __init__(self, model: keras.Model, structure: Any, output: Any, from_logits: bool) -> None:
        paths = [path for path, _ in keras.tree.flatten_with_path(structure)]
        layers = _training.output_layers(model)
        if len(layers) != len(paths):
            layers = [None] * len(paths)
        self._path = _path_of(output, paths, [getattr(layer, "name", None) for layer in layers])
        chosen = [i for i, path in enumerate(paths) if path[: len(self._path)] == self._path]
        self.chosen = [
            Head(f"output {_label(paths[i])}".strip(), layers[i], from_logits, len(chosen) > 1)
            for i in chosen
        ]

    def pick(self, structure: Any) -> Any:
        for key in self._path:
            named = isinstance(structure, tuple) and isinstance(key, str)
            structure = getattr(structure, key) if named else structure[key]
        return structure

    def check_logits(self) -> None:
        for head in self.chosen:
            head.check_logits()


def _path_of(output: Any, paths: list[tuple[Any, ...]], names: list[Any]) -> tuple[Any, ...]:
    if output is ALL:
        return ()
    wanted = output if isinstance(output, tuple) else (output,)
    if any(path[: len(wanted)] == wanted for path in paths):
        return wanted
    if isinstance(output, str) and names.count(output) == 1:
        return paths[names.index(output)]
    choices = dict.fromkeys([*map(_label, paths), *(repr(name) for name in names if name)])
    raise ValueError(
        f"`output` must be one of the model's ({', '.join(filter(None, choices))}); got {output!r}"
    )


def _label(path: tuple[Any, ...]) -> str:
    return repr(path[0] if len(path) == 1 else path) if path else ""


def _ends_in_probabilities(layer: Any) -> bool:
    if isinstance(layer, keras.Model):
        inner = _training.output_layers(layer)
        return len(inner) == 1 and _ends_in_probabilities(inner[0])
    if isinstance(layer, keras.layers.TimeDistributed):
        return _ends_in_probabilities(layer.layer)
    # A subclass, or a recurrent layer, may use its `activation` before its last step.
    plain = type(layer) in (keras.layers.Dense, keras.layers.Activation, keras.layers.Conv2D)
    return type(layer) is keras.layers.Softmax or (plain and layer.activation in _SQUASHING)


def _are_probabilities(output: Array, slack: float) -> bool:
    """NaN passes, so that it shows in the result of its own example."""
    return not ((output < 0).any() or (output > 1).any() or (abs(_sums(output) - 1) > slack).any())


def _sums(output: Array) -> Array:
    return np.einsum("...i->...", output)  # `sum` is several times slower on short rows.
