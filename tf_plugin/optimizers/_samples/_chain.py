"""What tells one chain from another."""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from tf_plugin.optimizers import _training
from tf_plugin.optimizers._base import Sampler, Schedule
from tf_plugin.optimizers._samples._manifest import Manifest, Weight

# Settings of Keras's layers that change the function but not the shapes of the weights.
_LAYER_SETTINGS = (
    "activation", "recurrent_activation", "strides", "padding", "dilation_rate", "pool_size",
    "negative_slope", "max_value", "rate", "scale", "offset", "go_backwards",
)  # fmt: skip


def unscaled(optimizer: Any) -> Any:
    return getattr(optimizer, "inner_optimizer", optimizer)


def optimizers_in(optimizer: Any) -> list[Any]:
    """Itself, or those of a built `MultiOptimizer` that have variables."""
    if not hasattr(optimizer, "optimizers"):
        return [optimizer]
    return list(filter(_training.variables_to_train, optimizer.optimizers))


def samplers_in(optimizer: Any) -> list[Sampler]:
    return [each for each in optimizers_in(optimizer) if isinstance(each, Sampler)]


def only_optimizes(optimizer: Any) -> bool:
    """An optimizer from elsewhere than Keras may well be a sampler."""
    classes = (getattr(each, "_plain_class", type(each)) for each in optimizers_in(optimizer))
    return all(x.__module__.startswith(("keras.", "tf_plugin.optimizers._addons")) for x in classes)


def identity(model: keras.Model, optimizer: Any) -> dict[str, Any]:
    """The fields of a manifest that stay the same along a chain."""
    return {
        "weights": describe_weights(model),
        "chain": optimizer._key() if isinstance(optimizer, Sampler) else None,
        "optimizers": list(map(_describe_optimizer, optimizers_in(optimizer))),
        "layers": list(_describe_layers(model)),
    }


def start_digest(model: keras.Model, optimizer: Any) -> str:
    digest = hashlib.sha256()
    rates = [each.learning_rate for each in optimizers_in(optimizer)]
    for value in [*model.trainable_weights, *rates]:
        digest.update(np.asarray(value).tobytes())
    return digest.hexdigest()


def describe_weights(model: keras.Model) -> tuple[Weight, ...]:
    return tuple(Weight(w.path, tuple(w.shape), w.dtype) for w in model.weights)


def check_weights(place: str, stored: Sequence[Weight], own: Sequence[Weight]) -> None:
    if len(stored) != len(own):
        raise ValueError(
            f"{place} holds samples of {len(stored)} weights, and the model has {len(own)}. It "
            "must have the same layers, and be built."
        )
    for theirs, weight in zip(stored, own, strict=True):
        if theirs != weight:
            raise ValueError(
                f"{place} holds {dataclasses.astuple(theirs)} where the model has "
                f"{dataclasses.astuple(weight)}"
            )


def seeds(manifest: Manifest) -> set[int]:
    found = [manifest.chain, *(each.get("seed") for each in manifest.optimizers or ())]
    return {seed for seed in found if seed is not None}


def _describe_optimizer(optimizer: Any) -> dict[str, Any]:
    description: dict[str, Any] = {"optimizer": type(optimizer).__name__}
    if isinstance(optimizer, Sampler):
        description["lazy_sparse"] = None  # As manifests have it for SGHMC.
        for name in optimizer._settings():
            value = getattr(optimizer, name, None)
            description[name] = type(value).__name__ if isinstance(value, Schedule) else value
        description["seed"] = optimizer._key()
    return description


def _describe_layers(layer: keras.Layer) -> Iterator[str]:
    """Names, nesting and wrappers such as that of `fuse` are no part of it."""
    layer = getattr(layer, "original", layer)
    if not isinstance(layer, keras.Model | keras.layers.InputLayer):
        # A layer of the user's own may use these names for state that changes.
        names = _LAYER_SETTINGS if _is_keras(layer) else ()
        values = [(name, _describe_setting(getattr(layer, name, None))) for name in names]
        yield f"{type(layer).__name__}({', '.join(f'{k}={v}' for k, v in values if v)})"
        if _is_keras(layer) and not isinstance(layer, keras.layers.Wrapper | keras.layers.RNN):
            return  # Its inner layers depend on the release of Keras.
    for inner in _training.layers_within(layer):
        yield from _describe_layers(inner)


def _describe_setting(value: Any) -> str | None:
    value = getattr(value, "original", value)
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    if isinstance(value, int | float | np.number):
        return f"{float(value):g}"
    if isinstance(value, tuple | list):
        return "x".join(str(_describe_setting(each)) for each in value)
    return value if isinstance(value, str) else None


def _is_keras(value: Any) -> bool:
    return type(value).__module__.startswith("keras.")
