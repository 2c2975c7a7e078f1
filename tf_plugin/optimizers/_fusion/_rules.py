"""Traces a job's stages, once for all the variables that they treat alike."""

import contextlib
import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

import tensorflow as tf

from tf_plugin import _compat, _graph
from tf_plugin.optimizers._fusion import _gradients, _sharing
from tf_plugin.optimizers._fusion._passes import Pass, passes_of
from tf_plugin.optimizers._fusion._python_state import PythonState
from tf_plugin.optimizers._fusion._reader import Handle, Reader, Source, UnfusableError
from tf_plugin.optimizers._fusion._shared_values import SharedValues
from tf_plugin.optimizers._fusion._stages import Job, Work

# What code raises when it needs a tensor's value, as for `if`, `float` or `numpy`.
_NEEDS_VALUES = TypeError, NotImplementedError, AttributeError


class ImpureError(UnfusableError):
    """The code changes Python values that it reads, so no trace can stand for it."""


@dataclasses.dataclass(eq=False)
class Rule:
    passes: list[Pass]
    obstacle: str | None  # Why it has no passes, and runs as stock ops.
    dtype: tf.DType = tf.float32
    roles_written: frozenset[int] = frozenset()
    # The ids of the handles of other variables that it reads, and that it may write.
    also_read: frozenset[int] = frozenset()
    also_written: frozenset[int] = frozenset()


@dataclasses.dataclass
class _Trace:
    graph: Any
    sources: dict[str, Source | str]  # What its placeholders stand for; a string names a scalar.
    total: tf.Tensor | None


class Rules:
    """The traces that hold while the Python values of `state` do."""

    def __init__(self, optimizer: Any, state: PythonState) -> None:
        self._optimizer, self.state, self.shared = optimizer, state, SharedValues()
        self._lookups: dict[Hashable, list[tuple[_sharing.Lookup, ...]]] = {}
        self._rules: dict[Hashable, tuple[Rule, list[tf.Variable]]] = {}

    def find(self, job: Job, scalars: Mapping[str, Any]) -> tuple[Rule, list[tf.Variable]]:
        """The job's rule, and its variables by role."""
        gradient, value = job.gradient, job.value
        kind: tuple[Hashable, ...] = (
            job.stages,
            job.lazy,
            tuple(value.shape),
            value.dtype,
            value.device,
            None if gradient is None else (gradient.dtype, _gradients.is_sparse(gradient)),
            tuple((name, x.dtype) for name, x in scalars.items()),
        )
        alone = kind, id(value.handle)
        if alone in self._rules:
            return self._rules[alone]
        if not self.state.identifies_variables:
            kind += (_sharing.attributes_of(job, self.state.names),)
            if found := self._shared_rule(job, kind) or self._trace_for_all(job, kind, scalars):
                return found
        trace = self._trace(job, scalars)
        own = [value, *_sharing.slots_of(self._optimizer, value), *self._written_in(trace)]
        variables = list({id(variable.handle): variable for variable in own}.values())
        self._rules[alone] = self._read(trace, job, variables), variables
        return self._rules[alone]

    def _is_named(self, variables: list[tf.Variable]) -> bool:
        return any(id(variable) in self.state.variables for variable in variables)

    def _shared_rule(self, job: Job, kind: Hashable) -> tuple[Rule, list[tf.Variable]] | None:
        for lookups in self._lookups.get(kind, ()):
            entries, variables = _sharing.entries_of(self._optimizer, job, lookups)
            if (kind, lookups, entries) in self._rules and not self._is_named(variables):
                return self._rules[kind, lookups, entries][0], variables
        return None

    def _trace_for_all(
        self, job: Job, kind: Hashable, scalars: Mapping[str, Any]
    ) -> tuple[Rule, list[tf.Variable]] | None:
        used = _sharing.Lookups()
        try:
            trace = self._trace(job, scalars, _sharing.standing_in(self._optimizer, job, used))
        except ImpureError:
            raise
        except Exception:  # If the stand-ins are not the cause, the next trace raises it again.
            return None
        lookups = tuple(used.found)
        entries, variables = _sharing.entries_of(self._optimizer, job, lookups)
        if used.escaped or self._is_named(variables):
            return None
        rule = self._read(trace, job, variables)
        if rule.also_written:  # Those may be its slots, found in a way that was not seen.
            return None
        self._rules[kind, lookups, entries] = rule, variables
        self._lookups.setdefault(kind, []).append(lookups)
        return rule, variables

    def _written_in(self, trace: _Trace) -> list[tf.Variable]:
        written = _handles(trace.graph, written=True)
        variables = map(_sharing.value_of, self._optimizer.variables)
        return [variable for variable in variables if id(variable.handle) in written]

    def _trace(self, job: Job, scalars: Mapping[str, Any], scope: Any = None) -> _Trace:
        sources: dict[str, Source | str] = {}

        def placeholder(source: Source | str, shape: Any, dtype: tf.DType) -> tf.Tensor:
            with graph.as_default():  # It may be asked for inside a branch.
                tensor = tf.raw_ops.Placeholder(dtype=dtype, shape=shape)
            sources[tensor.name] = source
            return tensor

        shape, gradient = job.value.shape, job.gradient
        with tf.init_scope(), _graph.not_intercepting():
            graph = _compat.func_graph.FuncGraph("update")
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
            if _gradients.is_sparse(gradient):
                rows = [shape[0], *[1] * (shape.rank - 1)]
                work.touched = lambda: placeholder(Source("touched"), rows, tf.bool)
            try:
                with graph.as_default(), scope or contextlib.nullcontext():
                    for stage in job.stages:
                        self._optimizer._run_stage(stage, work)
            except _NEEDS_VALUES as error:
                reason = str(error).partition("\n")[0][:120]
                raise UnfusableError(f"it cannot be traced ({reason})") from error
            finally:
                changed = self.state.first_change()
                self.state.restore()
        if changed:
            raise ImpureError(f"it changes the Python value `{changed}`")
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


def _handles(graph: Any, written: bool = False) -> set[int]:
    """The ids of the handles that the graph uses, or of those that it may write through."""
    return {
        id(outer)
        for outer, inner in graph.captures
        if outer.dtype == tf.resource and (not written or _is_written(inner))
    }


def _is_written(handle: tf.Tensor) -> bool:
    for op in handle.consumers():
        if op.type in ("If", "StatelessIf", *_graph.CALLS):
            names, skipped = (
                (["f"], 0) if op.type in _graph.CALLS else (["then_branch", "else_branch"], 1)
            )
            places = [i - skipped for i, x in enumerate(op.inputs) if x is handle]
            graphs = [_graph.called_graph(op, name) for name in names]
            if any(_is_written(graph.inputs[i]) for graph in graphs for i in places):
                return True
        elif op.type not in ("ReadVariableOp", "ResourceGather", "VariableShape"):
            return True
    return False
