"""Runs a model with the weights of samples, and never writes to its own."""

import itertools
import math
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._graph import substitution
from tf_plugin.optimizers import _training
from tf_plugin.optimizers._samples import _batches
from tf_plugin.optimizers._samples._store import Array

Sample = Sequence[Array]
Variables = Sequence[keras.Variable]

# Keras's layers keep state while they are traced, and several chains may share one model.
_TRACING = threading.RLock()


class Forward:
    """Any number of threads may use one at once."""

    def __init__(self, model: keras.Model) -> None:
        self.model = model
        self._batch_sizes: dict[str, int] = {}

    def batches(self, x: Any, batch_size: int | None) -> Generator[Any, None, None]:
        batch_size = _checks.optional_integer("batch_size", batch_size, least=1)
        return _batches.read(x, batch_size, self.model, self._batch_size)

    def chunks(self, batches: Iterable[Any], whole: bool) -> Iterator[list[Any]]:
        # A state must run on from each batch to the next, for each sample in turn.
        whole = whole or bool(_states(self.model))
        return _batches.chunks(batches, math.inf if whole else _batches.CHUNK_BYTES)

    def outputs(self, batches: Sequence[Any], samples: Iterable[Sample]) -> Iterator[Any]:
        """Each sample's outputs on all of the batches, as `model.predict` would give them."""
        if not batches:
            raise ValueError("`x` holds no examples. An iterator can be read only once.")
        with _TRACING:
            self.model.make_predict_function()
            function = self.model.predict_function
        # Every sample starts from the state that the model's stateful layers have now.
        states = _states(self.model)
        variables, values = [*self.model.weights, *states], [state.numpy() for state in states]
        run = _run_eagerly if self._is_eager() else _run_traced
        return run(variables, function, batches, ([*sample, *values] for sample in samples))

    def _is_eager(self) -> bool:
        return self.model.run_eagerly or tf.config.functions_run_eagerly()

    def _batch_size(self, batch: Any) -> int:
        if self._is_eager() or _states(self.model):
            return _batches.KERAS_BATCH_SIZE
        if not all(isinstance(part, tf.Tensor) for part in tf.nest.flatten(batch)):
            return _batches.KERAS_BATCH_SIZE
        specs = tf.nest.map_structure(lambda t: tf.TensorSpec([None, *t.shape[1:]], t.dtype), batch)
        with _TRACING:
            if repr(specs) not in self._batch_sizes:
                self._batch_sizes[repr(specs)] = _batches.roomy_size(self.model, specs)
            return self._batch_sizes[repr(specs)]


def _run_traced(
    variables: Variables, function: Any, chunk: Sequence[Any], samples: Iterable[Sample]
) -> Iterator[Any]:
    """Gives Keras's own trace other variables, which reaches functions inside the model too."""
    substitutes, targets = {}, []
    for index, value in enumerate(variable.value for variable in variables):
        for replica in (
            value.values if isinstance(value, tf.distribute.DistributedValues) else [value]
        ):
            handle = substitutes[id(replica.handle)] = substitution.handle_like(replica)
            targets.append((index, handle, replica.dtype.as_numpy_dtype))
    with _TRACING:
        calls = [
            substitution.bind(function.get_concrete_function([batch]), [batch], substitutes)
            for batch in chunk
        ]
    for sample in samples:
        for index, handle, dtype in targets:
            value = tf.constant(np.asarray(sample[index], dtype))
            tf.raw_ops.AssignVariableOp(resource=handle, value=value)
        yield _joined([call() for call in calls])


def _run_eagerly(
    variables: Variables, function: Any, chunk: Sequence[Any], samples: Iterable[Sample]
) -> Iterator[Any]:
    own = {id(variable.value) for variable in variables}
    remaining = iter(samples)
    for sample in remaining:
        scope, outputs = _EagerScope(variables, sample), []
        for batch in chunk:
            with tf.GradientTape() as tape, scope:
                outputs.append(function([batch]))
            if not own.isdisjoint(map(id, tape.watched_variables())):
                # A `tf.function` in the model holds its own weights. Only a trace can swap those.
                traced = tf.function(function, reduce_retracing=True)
                yield from _run_traced(
                    variables, traced, chunk, itertools.chain([sample], remaining)
                )
                return
        yield _joined(outputs)


class _EagerScope(keras.StatelessScope):
    """Hides the sample from traces, which would keep its values for good."""

    def __init__(self, variables: Variables, sample: Sample) -> None:
        values = [np.asarray(value, w.dtype) for w, value in zip(variables, sample, strict=True)]
        super().__init__(list(zip(variables, values, strict=True)))

    def get_current_value(self, variable: keras.Variable) -> Any:
        return super().get_current_value(variable) if tf.executing_eagerly() else None

    def add_update(self, update: tuple[keras.Variable, Any]) -> None:
        variable, value = update
        if tf.executing_eagerly() and id(variable) in self.state_mapping:
            super().add_update(update)
        else:  # Such as the seed of a random layer, or every sample would get the same draw.
            variable.value.assign(value)


def _states(layer: keras.Layer) -> list[keras.Variable]:
    """Those of stateful recurrent layers, which are not among the weights."""
    own = getattr(layer, "states", None) if getattr(layer, "stateful", False) else None
    states = [state for state in keras.tree.flatten(own) if isinstance(state, keras.Variable)]
    return states + [s for inner in _training.layers_within(layer) for s in _states(inner)]


def _joined(outputs: Sequence[Any]) -> Any:
    if isinstance(outputs[0], tf.Tensor):
        return _rows(*outputs)
    return keras.tree.map_structure(_rows, *outputs)


def _rows(*parts: Any) -> Array:
    if not isinstance(parts[0], tf.Tensor):
        raise TypeError(f"The model's outputs must be dense tensors; got {type(parts[0]).__name__}")
    return join_rows(*map(np.asarray, parts))


def join_rows(*parts: Array) -> Array:
    if len(parts) == 1:
        return parts[0]
    if len(shapes := {part.shape[1:] for part in parts}) > 1:
        raise ValueError(
            f"The outputs for one example have shapes {sorted(shapes)} in different batches. Pad "
            "the batches alike, or predict one at a time."
        )
    return np.concatenate(parts) if parts[0].ndim else np.stack(parts)
