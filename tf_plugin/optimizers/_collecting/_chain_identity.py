"""What tells one chain from another."""

import hashlib
from typing import Any

import keras
import numpy as np

from tf_plugin._posterior import identity
from tf_plugin.optimizers._collecting._manifest import Manifest, Weight
from tf_plugin.optimizers._samplers.sampler import Sampler, Schedule


def unscaled(optimizer: Any) -> Any:
    return getattr(optimizer, "inner_optimizer", optimizer)


def optimizers_in(optimizer: Any) -> list[Any]:
    """Itself, or those of a built `MultiOptimizer` that have variables."""
    if not hasattr(optimizer, "optimizers"):
        return [optimizer]
    return [each for each in optimizer.optimizers if each._trainable_variables]


def samplers_in(optimizer: Any) -> list[Sampler]:
    return [each for each in optimizers_in(optimizer) if isinstance(each, Sampler)]


def only_optimizes(optimizer: Any) -> bool:
    """An optimizer from elsewhere than Keras may well be a sampler."""
    classes = (getattr(each, "_plain_class", type(each)) for each in optimizers_in(optimizer))
    return all(x.__module__.startswith(("keras.", "tf_plugin.optimizers._rules")) for x in classes)


def describe(model: keras.Model, optimizer: Any, on_disk: bool) -> dict[str, Any]:
    """The fields of a manifest that stay the same along a chain."""
    return {
        "weights": tuple(Weight(w.path, tuple(w.shape), w.dtype) for w in model.weights),
        "chain": optimizer._key() if isinstance(optimizer, Sampler) else None,
        "optimizers": list(map(_describe_optimizer, optimizers_in(optimizer))),
        **(identity.describe(model) if on_disk else {"layers": identity.layers(model)}),
    }


def start_digest(model: keras.Model, optimizer: Any) -> str:
    digest = hashlib.sha256()
    rates = [each.learning_rate for each in optimizers_in(optimizer)]
    for value in [*model.trainable_weights, *rates]:
        digest.update(np.asarray(value).tobytes())
    return digest.hexdigest()


def check_model(place: str, stored: Manifest, model: keras.Model, training: bool) -> None:
    shapes = [(weight.shape, weight.dtype) for weight in stored.weights]
    identity.check(place, model, shapes, stored.layers, stored.response, training=training)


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
