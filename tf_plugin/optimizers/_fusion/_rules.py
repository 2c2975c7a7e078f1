"""Traces a job's stages, and reads the trace as passes over memory."""

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

import tensorflow as tf

from tf_plugin._tf import graphs, private
from tf_plugin.optimizers._fusion import _gradients, _sharing, _widening
from tf_plugin.optimizers._fusion._passes import Pass, passes_of
from tf_plugin.optimizers._fusion._python_state import PythonState
from tf_plugin.optimizers._fusion._reader import Handle, Reader, Source, UnfusableError
from tf_plugin.optimizers._fusion._shared_values import SharedValues
from tf_plugin.optimizers._fusion._stages import Job, Work

# What code raises when it needs a tensor's value, as for `if`, `float` or `numpy`.
_NEEDS_VALUES = TypeError, NotImplementedError, AttributeError


@dataclasses.dataclass(eq=False)
class Rule:
    passes: list[Pass]
    obstacle: str | None  # Why it has no passes, and runs as stock ops.
    dtype: tf.DType = tf.float32
    roles_written: frozenset[int] = frozenset()
    # The ids of the handles of other variables that it reads, and that it may write.
    also_read: frozenset[int] = frozenset()
    also_written: frozenset[int] = frozenset()
    update: str = "update_step"  # The method that does the work of the stage of this name.


@dataclasses.dataclass
class _Trace:
    graph: Any
    sources: dict[str, Source | str]  # What its placeholders stand for; a string names a scalar.
    total: tf.Tensor | None


class Rules:
    """The traces that hold while the Python values of `state` do."""

    def __init__(self, optimizer: Any, state: PythonState) -> None:
        self._optimizer, self.state, self.shared = optimizer, state, SharedValues()
        self._rules: dict[Hashable, tuple[Rule, list[tf.Variable]]] = {}
        self._for_all: dict[Hashable, Rule] = {}

    def find(self, job: Job, scalars: Mapping[str, Any]) -> tuple[Rule, list[tf.Variable]]:
        """The job's rule, and its variables by role."""
        gradient, value = job.gradient, job.value
        kind = (
            job.stages,
            job.lazy,
            tuple(value.shape),
            value.dtype,
            value.device,
            None if gradient is None else (gradient.dtype, _gradients.is_sparse(gradient)),
            tuple((name, x.dtype) for name, x in scalars.items()),
        )
        if (key := (kind, id(value.handle))) not in self._rules:
            self._rules[key] = self._make(job, kind, scalars)
        return self._rules[key]

    def _make(
        self, job: Job, kind: Hashable, scalars: Mapping[str, Any]
    ) -> tuple[Rule, list[tf.Variable]]:
        optimizer, state = self._optimizer, self.state
        slots = _sharing.slots_of(optimizer, job.value, state.names)
        own = [job.value, *(slot for entry in slots.values() for slot in entry)]
        if state.is_known and not state.reads_paths:
            key: Any = (
                kind,
                type(job.variable),
                _sharing.sharing_key(optimizer, job.value, state.names),
            )
            if key not in self._for_all:
                self._for_all[key] = self._read(self._trace(job, scalars), job, own)
            return self._for_all[key], own
        trace = self._trace(job, scalars)
        written = _handles(trace.graph, written=True)
        # The learning rate is an input too, which would not see the change.
        others = (x for x in optimizer.variables if x is not optimizer._learning_rate)
        own += [x for x in map(_sharing.value_of, others) if id(x.handle) in written]
        own = list({id(variable.handle): variable for variable in own}.values())
        return self._read(trace, job, own), own

    def _trace(self, job: Job, scalars: Mapping[str, Any]) -> _Trace:
        sources: dict[str, Source | str] = {}

        def placeholder(source: Source | str, shape: Any, dtype: tf.DType) -> tf.Tensor:
            with graph.as_default():  # It may be asked for inside a branch.
                tensor = tf.raw_ops.Placeholder(dtype=dtype, shape=shape)
            sources[tensor.name] = source
            return tensor

        shape, gradient = job.value.shape, job.gradient
        with tf.init_scope(), graphs.not_intercepting():
            graph = private.func_graph.FuncGraph("update")
            work = Work(
                job.variable,
                job.value,
                None
                if gradient is None
                else placeholder(Source("gradient"), shape, gradient.dtype),
                {name: placeholder(name, (), x.dtype) for name, x in scalars.items()},
                None,
                lambda draw, dtype: placeholder(Source("noise", draw), shape, dtype),
            )
            if job.lazy:  # It visits no other rows.
                work.touched = lambda: tf.constant(True)
            elif _gradients.is_sparse(gradient):
                rows = [shape[0], *[1] * (shape.rank - 1)]
                work.touched = lambda: placeholder(Source("touched"), rows, tf.bool)
            try:
                with graph.as_default():
                    if not self.state.needs_stored_dtype:
                        _widening.widen(work, self.state.is_known)
                    for stage in job.stages:
                        self._optimizer._run_stage(stage, work)
            except _NEEDS_VALUES as error:
                raise untraceable(error) from error
        return _Trace(graph, sources, work.total)

    def _read(self, trace: _Trace, job: Job, variables: list[tf.Variable]) -> Rule:
        graph, reader = trace.graph, Reader(variables, self.shared)
        roles = {id(variable.handle): role for role, variable in enumerate(variables)}
        written = _handles(graph, written=True)
        rule = Rule(
            [],
            None,
            roles_written=frozenset(role for handle, role in roles.items() if handle in written),
            also_read=frozenset(_handles(graph) - roles.keys()),
            also_written=frozenset(written - roles.keys()),
        )
        try:
            known: dict[str, Any] = {
                inner.name: Handle(roles[id(outer)])
                if id(outer) in roles
                else self.shared.captured(outer)
                for outer, inner in graph.captures
                if inner.op.type == "Placeholder"
            }
            for name, source in trace.sources.items():
                tensor = graph.get_tensor_by_name(name)
                known[name] = (
                    self.shared.scalar(source)
                    if isinstance(source, str)
                    else reader.input(source, tensor.shape, tensor.dtype)
                )
            reading = reader.read(graph, known, trace.total)
            if job.lazy and not reading.is_by_element:
                raise UnfusableError("it is lazy, and its rows are not updated independently")
            if any(variable.device != job.value.device for variable in variables):
                raise UnfusableError("its slots are on another device")
        except UnfusableError as error:
            return dataclasses.replace(rule, obstacle=str(error))
        return dataclasses.replace(rule, passes=passes_of(reading), dtype=reading.dtype)


def untraceable(error: Exception) -> UnfusableError:
    reason = str(error).strip().partition("\n")[0][:120] or type(error).__name__
    return UnfusableError(f"it cannot be traced ({reason})")


def _handles(graph: Any, written: bool = False) -> set[int]:
    """The ids of the handles that the graph uses, or of those that it may write through."""
    return {
        id(outer)
        for outer, inner in graph.captures
        if outer.dtype == tf.resource and (not written or _is_written(inner))
    }


def _is_written(handle: tf.Tensor) -> bool:
    for op in handle.consumers():
        if op.type in ("If", "StatelessIf", *graphs.CALLS):
            names, skipped = (
                (["f"], 0) if op.type in graphs.CALLS else (["then_branch", "else_branch"], 1)
            )
            places = [i - skipped for i, x in enumerate(op.inputs) if x is handle]
            callees = [graphs.called_graph(op, name) for name in names]
            if any(_is_written(graph.inputs[i]) for graph in callees for i in places):
                return True
        elif op.type not in ("ReadVariableOp", "ResourceGather", "VariableShape"):
            return True
    return False
