"""A model as a function of its sampled weights, which has a gradient."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin._posterior import identity, inputs, twins
from tf_plugin._posterior.runner import Runner, Step, traced
from tf_plugin.bayes._likelihoods import Output
from tf_plugin.bayes._problem import _split
from tf_plugin.nn._accelerate import accelerate

_CHECKED_ROWS, _MASK_ROWS = 16, 1024


class Network:
    """`varying` numbers those of `model.weights` that differ between draws.

    The other weights and the layers' settings stay as they are now, whatever happens to the model.
    """

    def __init__(self, model: keras.Model, varying: Sequence[int]) -> None:
        self.model, self.varying = model, list(varying)
        self.weights = list(model.weights)
        self.variables = [self.weights[index] for index in varying]
        self.sizes = [math.prod(variable.shape) for variable in self.variables]
        # Reading a variable copies nothing until the variable is next written.
        self.fixed = {
            index: tf.convert_to_tensor(weight.value)
            for index, weight in enumerate(self.weights)
            if index not in set(varying)
        }
        base, head = _split.split(model, set(map(id, self.variables)))
        self.whole = twins.twin(model)
        self._base = None if base is None else twins.twin(base)
        self.head = self.whole if base is None else twins.twin(head)
        self.dtype = tf.float64 if any(w.dtype == "float64" for w in self.variables) else tf.float32

    def features(self, batch: Any) -> Any:
        if self._base is None:
            return batch
        (found,) = self._base_runner.results([batch], 1, lambda _: ([], ()))
        return [tf.constant(part[0]) for part in keras.tree.flatten(found)]

    def runner(self, step: Step) -> Runner:
        """Runs `step` on the part of the model that takes the features."""
        return Runner(self.head, step, self.variables, self._fixed_in(self.head))

    def current_values(self) -> list[tf.Tensor]:
        return [tf.convert_to_tensor(variable.value) for variable in self.variables]

    def unflattened(self, flat: tf.Tensor) -> list[tf.Tensor]:
        pairs = zip(tf.split(flat, self.sizes), self.variables, strict=True)
        return [tf.reshape(piece, variable.shape) for piece, variable in pairs]

    def scope(self, values: Sequence[Any]) -> keras.StatelessScope:
        own = [(w, tf.cast(x, w.dtype)) for w, x in zip(self.variables, values, strict=True)]
        return keras.StatelessScope([*self._fixed_in(self.head), *own])

    def call(self, values: Sequence[Any], features: Any, accelerated: bool = False) -> Any:
        """The plan and the prior are read from a trace of the plain ops. The chains need speed."""
        with self.scope(values):
            twin = twins.for_one_call(self.head)
            return (accelerate(twin) if accelerated else twin)(features, training=False)

    def outputs(self, values: Sequence[Any], features: Any) -> list[Output]:
        return self.noted(self.call(values, features))

    def noted(self, structure: Any) -> list[Output]:
        found = []
        for output in keras.tree.flatten(structure):
            if not isinstance(output, tf.Tensor) or not output.dtype.is_floating:
                raise TypeError(f"The model's outputs must be dense floats; got {output}")
            logits = getattr(output, "_keras_logits", None)
            logits = None if logits is None else tf.cast(logits, self.dtype)
            mask = getattr(output, "_keras_mask", None)
            found.append(Output(tf.cast(output, self.dtype), logits, mask))
        return found

    def masks(self, values: Sequence[Any], features: Any, outputs: Sequence[Output]) -> list[Any]:
        """Each output's Keras mask on all rows, or `None`. `outputs` are those on any rows."""
        if all(output.mask is None for output in outputs):
            return [None] * len(outputs)
        starts = range(0, len(keras.tree.flatten(features)[0]), _MASK_ROWS)
        batches = (inputs.rows_of(features, slice(i, i + _MASK_ROWS)) for i in starts)
        parts = zip(*(self._masks(list(map(tf.constant, values)), x) for x in batches), strict=True)
        return [None if part[0] is None else np.concatenate(part) for part in parts]

    @functools.cached_property
    def _masks(self) -> Any:
        # In a graph, the outputs themselves are not computed.
        return traced(lambda values, features: [x.mask for x in self.outputs(values, features)])

    def check_rows_stand_alone(self, values: Sequence[Any], batch: Any) -> None:
        """Batches are cut and joined freely, so that must change no example's output."""

        def outputs(start: int) -> list[Any]:
            features = self.features(inputs.rows_of(batch, slice(start, _CHECKED_ROWS)))
            return [np.asarray(output.value) for output in self.outputs(values, features)]

        rows = min(len(keras.tree.flatten(batch)[0]), _CHECKED_ROWS)
        together, slack = outputs(0), identity.tolerance(self.whole)
        try:
            agree = all(
                whole.shape[:1] == (rows,)
                and np.allclose(half, whole[rows // 2 :], 0, slack * abs(whole).max(), True)
                for whole, half in zip(together, outputs(rows // 2), strict=True)
                if np.isfinite(whole).all()
            )
        except tf.errors.InvalidArgumentError:  # A row refers to another by its place.
            agree = False
        if not agree:
            raise ValueError(
                "The model's output for a row depends on the rest of its batch, or it draws random "
                "numbers even with `training=False`. Each row must be one example, which stands "
                "alone: pass `training` on to every layer, and give `trees.dataset` `padded=True`."
            )

    @functools.cached_property
    def _base_runner(self) -> Runner:
        fixed = self._fixed_in(self._base)
        return Runner(self._base, lambda base, x, _: base(x, training=False), [], fixed)

    def _fixed_in(self, part: Any) -> list[tuple[Any, tf.Tensor]]:
        own = set(map(id, part.weights))
        return [(self.weights[i], x) for i, x in self.fixed.items() if id(self.weights[i]) in own]


def check_model(model: Any) -> None:
    if not isinstance(model, keras.Model):
        raise TypeError(f"`model` must be a Keras 3 model; got {type(model).__name__}")
    for layer in model._flatten_layers():
        if getattr(layer, "stateful", False):
            raise ValueError(
                f"The layer {layer.name!r} is stateful, but each example must stand alone"
            )
