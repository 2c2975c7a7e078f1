"""Finds what, in a model or its training, keeps a sampler from the posterior."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin.optimizers._samplers import training_context

_DROPOUTS = keras.layers.Dropout, keras.layers.GaussianDropout, keras.layers.AlphaDropout


def objections(model: keras.Model | None = None) -> Iterator[tuple[str, str]]:
    """Each cause in the training that is under way, with advice."""
    training = training_context.current_training()
    model = training.model if model is None else model
    if model is not None and (layer := next(_noisy_layers(model), None)) is not None:
        kind = "GaussianNoise" if isinstance(layer, keras.layers.GaussianNoise) else "Dropout"
        yield (
            f"{kind} in the layer {layer.name!r}",
            "Remove it, and regularise with `prior_stddev` instead.",
        )
    advice = "An example of weight w counts as w examples. Leave it out, or use only 0 and 1."
    if training.class_weight:
        if _reweights(list(training.class_weight.values())):
            yield "`class_weight`", advice
    elif any(map(_reweights, keras.tree.flatten(training.sample_weight))):
        yield "`sample_weight`", advice


def _noisy_layers(layer: keras.Layer) -> Iterator[keras.Layer]:
    if isinstance(layer, _DROPOUTS):
        amounts = [layer.rate]
    elif isinstance(layer, keras.layers.GaussianNoise):
        amounts = [layer.stddev]
    else:  # Recurrent and attention layers.
        amounts = [getattr(layer, name, 0) for name in ("dropout", "recurrent_dropout")]
    if any(isinstance(amount, float | np.floating) and amount > 0 for amount in amounts):
        yield layer
    for inner in layer._flatten_layers(include_self=False, recursive=False):
        yield from _noisy_layers(inner)


def _reweights(weights: Any) -> bool:
    """Weights of 0 and 1 only choose the data, as a mask of padding does."""
    if weights is None:
        return False
    if isinstance(weights, tf.distribute.DistributedValues):
        return any(map(_reweights, weights.values))
    if isinstance(weights, tf.RaggedTensor):
        weights = weights.flat_values
    if tf.is_symbolic_tensor(weights):
        return weights.dtype != tf.bool
    return not np.isin(np.asarray(weights), (0, 1)).all()
