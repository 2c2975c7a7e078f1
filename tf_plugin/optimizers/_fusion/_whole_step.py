"""Fuses code that sees all variables at once, from one trace of all of it."""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin._tf import graphs, private
from tf_plugin.optimizers._fusion import _gradients
from tf_plugin.optimizers._fusion._launch import Launch
from tf_plugin.optimizers._fusion._python_state import global_seed_state
from tf_plugin.optimizers._fusion._reader import Handle, UnfusableError
from tf_plugin.optimizers._fusion._rules import Rule, untraceable
from tf_plugin.optimizers._fusion._shared_values import SharedValues
from tf_plugin.optimizers._fusion._stages import Job
from tf_plugin.optimizers._fusion._whole_reader import WholeReader, is_array

Code = Callable[[Sequence[Job], Mapping[str, Any]], Any]


def _inputs(jobs: Sequence[Job], scalars: Mapping[str, Any]) -> dict[str, Any]:
    """What changes from step to step, other than variables."""
    inputs = {name: x for name, x in scalars.items() if not isinstance(x, keras.Variable)}
    for number, job in enumerate(jobs):
        if _gradients.is_sparse(job.gradient):
            inputs[f"values {number}"] = job.gradient.values
            inputs[f"indices {number}"] = job.gradient.indices
        elif job.gradient is not None:
            inputs[f"gradient {number}"] = job.gradient
    return inputs


def _trace(
    code: Code, jobs: Sequence[Job], scalars: Mapping[str, Any]
) -> tuple[Any, dict[str, tf.Tensor]]:
    """Gives the graph, and its placeholders in the order of `_inputs`."""
    inputs, placeholders = _inputs(jobs, scalars), {}
    made: list[tf.Variable] = []

    def placeholder(name: str, shape: Any) -> tf.Tensor:
        placeholders[name] = tf.raw_ops.Placeholder(dtype=inputs[name].dtype, shape=shape)
        return placeholders[name]

    def stand_in(number: int, job: Job) -> Any:
        shape = job.value.shape
        if not _gradients.is_sparse(job.gradient):
            return None if job.gradient is None else placeholder(f"gradient {number}", shape)
        values = placeholder(f"values {number}", [None, *shape[1:]])
        indices = placeholder(f"indices {number}", [None])
        return tf.IndexedSlices(values, indices, tf.constant(tuple(shape), indices.dtype))

    def create(default: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        made.append(default(**arguments))
        return made[-1]

    with tf.init_scope(), graphs.not_intercepting():
        graph = private.func_graph.FuncGraph("step")
        with graph.as_default(), tf.variable_creator_scope(create):
            given = {k: placeholder(k, ()) if k in inputs else x for k, x in scalars.items()}
            jobs = [dataclasses.replace(x, gradient=stand_in(i, x)) for i, x in enumerate(jobs)]
            try:
                code(jobs, given)
            except Exception as error:  # If the code itself is at fault, it raises again when run.
                raise untraceable(error) from error
    if any(variable is not global_seed_state() for variable in made):
        raise UnfusableError("it makes a variable")
    return graph, placeholders


class WholeStep:
    """It holds no tensor of a step, so it serves every step with the same variables."""

    def __init__(self, code: Code, jobs: Sequence[Job], scalars: Mapping[str, Any]) -> None:
        graph, placeholders = _trace(code, jobs, scalars)
        self._specs = {name: tf.TensorSpec(x.shape, x.dtype) for name, x in placeholders.items()}
        self._shared = SharedValues()
        self._eager: Any = None
        used = {id(x.handle): x for x in (jobs[0].value, *graph._watched_variables)}
        self._variables = list(used.values())
        if any(is_array(x) and x.device != jobs[0].value.device for x in self._variables):
            raise UnfusableError("its variables are on several devices")

        reader = WholeReader(self._variables, self._shared)
        roles = {handle: Handle(role) for role, handle in enumerate(used)}
        known: dict[str, Any] = {
            inner.name: roles.get(id(outer)) or self._shared.captured(outer)
            for outer, inner in graph.captures
            if inner.op.type == "Placeholder"
        }
        for name, tensor in placeholders.items():
            value = self._shared.scalar(name)
            known[tensor.name] = reader.gradient(value, tensor) if is_array(tensor) else value
        groups, self._assigned = reader.read_whole(graph, known)
        if self._assigned and not groups:
            raise UnfusableError("it changes no variable of more than one element")

        self._totals = {phase: len(places) for phase, places in reader.totals.items()}
        self._launches: dict[int, Launch] = collections.defaultdict(lambda: Launch(self._shared))
        for group in groups:
            for phase, passes in group.items():
                rule = Rule(passes, None, reader.dtype)
                self._launches[phase].add(0, None, rule, self._variables, 0)
        # Those of the variable that needs the most.
        each = ([x for passes in group.values() for x in passes] for group in groups)
        self.passes = max(each, key=len, default=[])

    def __call__(self, jobs: Sequence[Job], scalars: Mapping[str, Any]) -> None:
        inputs = _inputs(jobs, scalars)
        tensors = [tf.convert_to_tensor(inputs[name]) for name in self._specs]
        if not tf.executing_eagerly():
            self._emit(*tensors)
        elif self._launches:
            if self._eager is None:
                function = tf.function(self._emit, autograph=False)
                self._eager = function.get_concrete_function(*self._specs.values())
            self._eager(*tensors)

    def _emit(self, *tensors: tf.Tensor) -> None:
        given = dict(zip(self._specs, tensors, strict=True))
        made: dict[int, Any] = {}
        for phase, launch in sorted(self._launches.items()):
            count = self._totals.get(phase, 0)
            totals = launch.of_shared_values(given, made, count)
            for place, total in enumerate(tf.unstack(totals) if count else ()):
                given[f"total {phase} {place}"] = total
        # These come last, so that every read gives the value from before the step.
        values = self._shared.emit([x.number for x in self._assigned.values()], given, made)
        for role, value in zip(self._assigned, values, strict=True):
            tf.raw_ops.AssignVariableOp(resource=self._variables[role].handle, value=value)
