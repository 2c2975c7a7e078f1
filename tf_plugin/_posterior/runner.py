"""Runs a model with the weights of many draws, and never writes to its own."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin._posterior import inputs, twins
from tf_plugin._posterior.statistics import Array
from tf_plugin._tf import private
from tf_plugin._tf.graphs import substitution

# Keras's layers keep state while they are traced.
TRACING = threading.RLock()
_GROUP_BYTES = 2**23  # Of the weights and the results of the draws in one call.
_TENSOR_BYTES, _MOST_ROWS = 2**24, 2**16

# Takes a model, a batch, and whatever a draw has beside weights. Its results may include `None`.
Step = Callable[[keras.Model, Any, Any], Any]
# For some of the draws, their weights and whatever else they have. Each array is `[draws, ...]`.
Read = Callable[[slice], tuple[list[Array], Any]]


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """A `tf.function` that threads can share, and that does not warn if many models use it."""
    polymorphic = tf.function(function, autograph=False, reduce_retracing=True)

    def call(*arguments: Any) -> Any:
        with TRACING:
            concrete = polymorphic.get_concrete_function(*arguments)
        return concrete(*arguments)

    return call


class Runner:
    """It runs the layers as they are now. Any number of threads may use one at once.

    The variables in `varying` get each draw's values, and those in `fixed` the values beside them.
    """

    def __init__(
        self,
        model: keras.Model,
        step: Step,
        varying: Sequence[keras.Variable],
        fixed: Sequence[tuple[keras.Variable, Any]] = (),
        *,
        eagerly: bool = False,
        jit_compile: bool = False,
    ) -> None:
        self._model, self._step = twins.twin(model), step
        self.states = states_of(model)
        self._varying, self._fixed = [*varying, *self.states], fixed
        self._eagerly, self._jit_compile = eagerly, jit_compile
        self._fixed_handles = _substitutes(fixed)
        self._loop = tf.function(self._for_each_draw, autograph=False, reduce_retracing=True)
        self._batch_sizes: dict[str, int] = {}

    def results(self, batches: Sequence[Any], count: int, read: Read) -> Iterator[Any]:
        """For one group of the draws after another, their results as `[draws, rows, ...]`."""
        # Every draw starts from the state that the model's stateful layers have now.
        first_states = [state.numpy() for state in self.states]
        start, size = 0, 1
        while start < count:
            size = min(size, count - start)
            weights, others = read(slice(start, start + size))
            values = [*weights, *(np.stack([state] * size) for state in first_states)]
            values = [np.asarray(x, w.dtype) for x, w in zip(values, self._varying, strict=True)]
            values, parts = list(map(tf.constant, values)), []
            others = keras.tree.map_structure(tf.constant, others)
            for batch in batches:
                part, values[len(weights) :] = self._run(size, values, others, batch)
                parts.append(part)
            results = keras.tree.map_structure(_joined, *parts)
            yield results
            start += size
            size = max(size * _GROUP_BYTES // max(inputs.bytes_of((weights, results)), 1), 1)

    def batch_size(self, batch: Any) -> int:
        """The most rows with which the model's tensors stay small. Few rows waste time on calls."""
        parts = tf.nest.flatten(batch)
        if self._eagerly or self.states or not all(isinstance(x, tf.Tensor) for x in parts):
            return inputs.KERAS_BATCH_SIZE
        if len(parts[0]) < inputs.KERAS_BATCH_SIZE:
            return inputs.KERAS_BATCH_SIZE
        specs = tf.nest.map_structure(lambda t: tf.TensorSpec([None, *t.shape[1:]], t.dtype), batch)
        with TRACING:
            if repr(specs) not in self._batch_sizes:
                self._batch_sizes[repr(specs)] = max(self._roomy(specs), inputs.KERAS_BATCH_SIZE)
            return self._batch_sizes[repr(specs)]

    def _roomy(self, specs: Any) -> int:
        """0 for a model that is tied to a batch size, or whose tensors cannot all be seen."""
        if any(each.shape[0] for each in getattr(self._model, "inputs", None) or ()):
            return 0
        try:
            graph = self._traced_step((specs, ())).graph
        except (TypeError, ValueError):  # It computes with `x.shape[0]`, which is None here.
            return 0
        operations = graph.get_operations()
        is_hidden = any(op.type.endswith("PartitionedCall") for op in operations)
        if is_hidden or any(output.shape[:1] != [None] for output in graph.outputs):
            return 0
        rows = _MOST_ROWS
        for tensor in (tensor for op in operations for tensor in op.outputs if tensor.shape.rank):
            # Any axis of unknown length may be the batch's, as both are in a table of pairs.
            if unknown := tensor.shape.as_list().count(None):
                unit = math.prod(size or 1 for size in tensor.shape) * tensor.dtype.size
                rows = min(rows, int((_TENSOR_BYTES / unit) ** (1 / unknown)))
        return rows

    def _run(self, count: int, values: list[tf.Tensor], others: Any, batch: Any) -> Any:
        """The results on one batch, and the states after it."""
        if self._eagerly and (found := self._run_eagerly(count, values, others, batch)):
            return found
        stacks = tf.constant(count), values, others
        specs = tf.nest.map_structure(
            lambda x: tf.TensorSpec([None, *x.shape[1:]] if x.shape.rank else [], x.dtype), stacks
        )
        with TRACING:
            function = self._loop.get_concrete_function(specs, batch)
        return function(stacks, batch)

    def _traced_step(self, argument: Any) -> Any:
        def step(argument: Any) -> Any:
            return _dense(self._step(twins.for_one_call(self._model), *argument))

        function = tf.function(step, autograph=False, jit_compile=self._jit_compile or None)
        return function.get_concrete_function(argument)

    def _for_each_draw(self, stacks: Any, batch: Any) -> Any:
        """Gives the trace other variables, which reaches functions inside the model too."""
        count, values, others = stacks
        step = self._traced_step((batch, tf.nest.map_structure(lambda x: x[0], others)))
        layout = step.structured_outputs, self.states

        def results(index: tf.Tensor) -> list[tf.Tensor]:
            own, other = tf.nest.map_structure(lambda x: tf.gather(x, index), (values, others))
            handles = _substitutes(list(zip(self._varying, own, strict=True)))
            found = substitution.bind(step, (batch, other), self._fixed_handles | handles)()
            states = [
                tf.raw_ops.ReadVariableOp(resource=handles[id(_handles(x)[0])], dtype=x.dtype)
                for x in self.states
            ]
            return [part for part in tf.nest.flatten((found, states)) if part is not None]

        flat = tf.nest.flatten(layout)
        dtypes = [tf.as_dtype(part.dtype) for part in flat if part is not None]
        stacked = iter(
            tf.map_fn(results, tf.range(count), fn_output_signature=dtypes, parallel_iterations=1)
        )
        return tf.nest.pack_sequence_as(layout, [x if x is None else next(stacked) for x in flat])

    def _run_eagerly(self, count: int, values: list[tf.Tensor], others: Any, batch: Any) -> Any:
        """`None` if a `tf.function` in the model holds weights, which only a trace can swap."""
        found = []
        for index in range(count):
            own, other = tf.nest.map_structure(lambda x, i=index: x[i], (values, others))
            pairs = [*self._fixed, *zip(self._varying, own, strict=True)]
            with tf.GradientTape() as tape, _EagerScope(pairs) as scope:
                results = _dense(self._step(twins.for_one_call(self._model), batch, other))
            if {id(x.value) for x, _ in pairs} & set(map(id, tape.watched_variables())):
                self._eagerly = False
                return None
            found.append((results, list(map(scope.get_current_value, self.states))))
        return tf.nest.map_structure(lambda *x: None if x[0] is None else tf.stack(x), *found)


class _EagerScope(keras.StatelessScope):
    """Hides the draw from traces, which would keep its values for good."""

    def get_current_value(self, variable: keras.Variable) -> Any:
        return super().get_current_value(variable) if tf.executing_eagerly() else None

    def add_update(self, update: tuple[keras.Variable, Any]) -> None:
        variable, value = update
        if tf.executing_eagerly() and id(variable) in self.state_mapping:
            super().add_update(update)
        else:  # Such as the seed of a random layer, or every draw would get the same numbers.
            variable.value.assign(value)


def states_of(model: keras.Model) -> list[keras.Variable]:
    """Those of stateful recurrent layers, which are not among the weights."""
    stateful = [layer for layer in model._flatten_layers() if getattr(layer, "stateful", False)]
    states = keras.tree.flatten([getattr(layer, "states", None) for layer in stateful])
    return list({id(x): x for x in states if isinstance(x, keras.Variable)}.values())


def join_rows(parts: Sequence[Array], axis: int) -> Array:
    if len(parts) == 1:
        return parts[0]
    if len(shapes := {part.shape[axis + 1 :] for part in parts}) > 1:
        raise ValueError(
            f"The outputs for one example have shapes {sorted(shapes)} in different batches. Pad "
            "the batches alike, or predict one at a time."
        )
    return np.concatenate(parts, axis) if parts[0].ndim > axis else np.stack(parts, axis)


def _joined(*parts: Any) -> Array | None:
    return None if parts[0] is None else join_rows(list(map(np.asarray, parts)), axis=1)


def _dense(results: Any) -> Any:
    for part in tf.nest.flatten(results):
        if part is not None and not isinstance(part, tf.Tensor):
            raise TypeError(f"The model's outputs must be dense tensors; got {type(part).__name__}")
    return results


def _handles(variable: keras.Variable) -> list[tf.Tensor]:
    value = variable.value
    is_distributed = isinstance(value, tf.distribute.DistributedValues)
    return [replica.handle for replica in (value.values if is_distributed else [value])]


def _substitutes(pairs: Sequence[tuple[keras.Variable, Any]]) -> dict[int, tf.Tensor]:
    """New handles that hold the values, by the `id` of those that they stand for."""
    found: dict[int, tf.Tensor] = {}
    for variable, value in pairs:
        name = private.eager_context.anonymous_name()
        handle = tf.raw_ops.VarHandleOp(
            dtype=variable.dtype, shape=variable.shape, shared_name=name
        )
        tf.raw_ops.AssignVariableOp(resource=handle, value=tf.cast(value, variable.dtype))
        found |= dict.fromkeys(map(id, _handles(variable)), handle)
    return found
