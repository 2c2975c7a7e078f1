"""Calls a model with other weights than its own, and never writes to it."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin.bayes import _split
from tf_plugin.bayes._likelihoods import Output

# Keras's layers keep state while they are traced.
TRACING = threading.RLock()


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """A `tf.function` that threads can share, and that does not warn if many models use it."""
    polymorphic = tf.function(function, autograph=False, reduce_retracing=True)

    def call(*arguments: Any) -> Any:
        with TRACING:
            concrete = polymorphic.get_concrete_function(*arguments)
        return concrete(*arguments)

    return call


class Network:
    """`varying` numbers those of `model.weights` that differ between draws.

    The others keep the values that they have now, whatever happens to the model later.
    """

    def __init__(self, model: keras.Model, varying: Sequence[int]) -> None:
        self.model, self.varying = model, list(varying)
        self.weights = list(model.weights)
        self.variables = [self.weights[index] for index in varying]
        # Reading a variable copies nothing until the variable is next written.
        self.fixed = {
            index: tf.convert_to_tensor(weight.value)
            for index, weight in enumerate(self.weights)
            if index not in set(varying)
        }
        self.base, self.head = _split.split(model, set(map(id, self.variables)))
        self.dtype = tf.float64 if any(w.dtype == "float64" for w in self.variables) else tf.float32
        self._base = traced(self._call_base)

    def features(self, inputs: Any) -> Any:
        return inputs if self.base is None else self._base(inputs, self.fixed)

    def current_values(self) -> list[tf.Tensor]:
        return [tf.convert_to_tensor(variable.value) for variable in self.variables]

    def scope(self, values: Sequence[Any]) -> keras.StatelessScope:
        fixed = [(self.weights[index], value) for index, value in self.fixed.items()]
        own = [(w, tf.cast(x, w.dtype)) for w, x in zip(self.variables, values, strict=True)]
        return keras.StatelessScope([*fixed, *own])

    def call(self, values: Sequence[Any], features: Any) -> Any:
        with self.scope(values):
            return self.head(features, training=False)

    def outputs(self, values: Sequence[Any], features: Any) -> list[Output]:
        found = []
        for output in keras.tree.flatten(self.call(values, features)):
            if not isinstance(output, tf.Tensor) or not output.dtype.is_floating:
                raise TypeError(f"The model's outputs must be dense floats; got {output}")
            logits = getattr(output, "_keras_logits", None)
            logits = None if logits is None else tf.cast(logits, self.dtype)
            mask = getattr(output, "_keras_mask", None)
            found.append(Output(tf.cast(output, self.dtype), logits, mask))
        return found

    def _call_base(self, inputs: Any, fixed: dict[int, tf.Tensor]) -> list[tf.Tensor]:
        assert self.base is not None
        with keras.StatelessScope([(self.weights[i], value) for i, value in fixed.items()]):
            return keras.tree.flatten(self.base(inputs, training=False))


def check_model(model: Any) -> None:
    if not isinstance(model, keras.Model):
        raise TypeError(f"`model` must be a Keras 3 model; got {type(model).__name__}")
    for layer in model._flatten_layers():
        if getattr(layer, "stateful", False):
            raise ValueError(
                f"The layer {layer.name!r} is stateful, but each example must stand alone"
            )


def weight_names(variables: Sequence[Any]) -> list[str]:
    names = [variable.path.replace("/", ".") for variable in variables]
    return [name if names.count(name) == 1 else f"{name}.{i}" for i, name in enumerate(names)]
