"""Reads outputs as a classifier's probabilities, where no likelihood says what they are."""

from typing import Any

import keras
import numpy as np
from scipy import special

from tf_plugin._posterior.statistics import Array, RunningEntropies

ALL = object()
_SQUASHING = keras.activations.softmax, keras.activations.sigmoid


class Classifier(RunningEntropies):
    """Takes groups of draws of one output."""

    def __init__(self, label: str, layer: Any, from_logits: bool, has_siblings: bool) -> None:
        super().__init__()
        self._label, self._from_logits, self._has_siblings = label, from_logits, has_siblings
        self._is_squashed, self._always_summed_to_one = _ends_in_probabilities(layer), True

    def add(self, group: Array) -> None:
        rounding = 1e-5 if group.itemsize >= 4 else 0.02
        group = np.atleast_3d(group.astype(np.float64))
        binary = group.shape[-1] == 1
        if self._from_logits:
            self._always_summed_to_one &= not binary and _are_probabilities(group, rounding)
            group = special.expit(group) if binary else special.softmax(group, axis=-1)
        elif not _are_probabilities(group, np.inf if binary else 0.02):  # This admits bfloat16.
            raise self._error(
                "is not the probabilities of a softmax, or of a single sigmoid",
                "If it is logits, pass `from_logits=True`.",
            )
        super().add(group)

    def result(self) -> Any:
        # After all draws, since the logits of one may sum to 1 by chance.
        if self._from_logits and (self._is_squashed or self._always_summed_to_one):
            raise self._error("is probabilities already", "Leave out `from_logits=True`.")
        return super().result()

    def _error(self, fault: str, advice: str) -> ValueError:
        if self._has_siblings:
            advice = "Choose one classifier's output with `uncertainty_of(output, x)`."
        return ValueError(f"The model's {f'output {self._label}'.strip()} {fault}. {advice}")


def classifiers(model: keras.Model, structure: Any, output: Any, from_logits: bool) -> Any:
    """The part of the outputs under `output`, with the index and a `Classifier` for each of them.

    `output` is a key, an index, a tuple of those, a layer's name, or `ALL`.
    """
    paths = [path for path, _ in keras.tree.flatten_with_path(structure)]
    layers = _output_layers(model)
    layers = layers if len(layers) == len(paths) else [None] * len(paths)
    path = _path_of(output, paths, [getattr(layer, "name", None) for layer in layers])
    for key in path:
        is_named = isinstance(structure, tuple) and isinstance(key, str)
        structure = getattr(structure, key) if is_named else structure[key]
    chosen = [i for i, each in enumerate(paths) if each[: len(path)] == path]
    return structure, {
        i: Classifier(_label(paths[i]), layers[i], from_logits, len(chosen) > 1) for i in chosen
    }


def _path_of(output: Any, paths: list[tuple[Any, ...]], names: list[Any]) -> tuple[Any, ...]:
    wanted = () if output is ALL else output if isinstance(output, tuple) else (output,)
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


def _output_layers(model: keras.Model) -> list[Any]:
    """What makes each output, in flattened order. Empty for a subclassed model."""
    return [output._keras_history.operation for output in getattr(model, "outputs", None) or ()]


def _ends_in_probabilities(layer: Any) -> bool:
    if isinstance(layer, keras.Model):
        inner = _output_layers(layer)
        return len(inner) == 1 and _ends_in_probabilities(inner[0])
    if isinstance(layer, keras.layers.TimeDistributed):
        return _ends_in_probabilities(layer.layer)
    # A subclass, or a recurrent layer, may use its `activation` before its last step.
    plain = type(layer) in (keras.layers.Dense, keras.layers.Activation, keras.layers.Conv2D)
    return type(layer) is keras.layers.Softmax or (plain and layer.activation in _SQUASHING)


def _are_probabilities(output: Array, slack: float) -> bool:
    """NaN passes, so that it shows in the result of its own example."""
    sums = np.einsum("...i->...", output)  # `sum` is several times slower on short rows.
    return not ((output < 0).any() or (output > 1).any() or (abs(sums - 1) > slack).any())
