"""Decides how each job of a step runs, and remembers that for as long as it stays true."""

import collections
import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _native
from tf_plugin._tf import private
from tf_plugin.optimizers._fusion import _gradients, _hooks, _launch, _stages, _stock, _widening
from tf_plugin.optimizers._fusion._python_state import PythonState
from tf_plugin.optimizers._fusion._reader import UnfusableError
from tf_plugin.optimizers._fusion._rules import Rule, Rules
from tf_plugin.optimizers._fusion._stages import Job, Work
from tf_plugin.optimizers._fusion._whole_step import WholeStep

# TensorFlow never frees the kernel of an eager op. So each plan has a cost, and once the free ones
# are spent, a step must recur before it is planned, twice as often for each further trace.
_COST_OF_A_TRACE, _FREE_TRACES = 4, 4
_MOST_SIGHTINGS = 256
_COUPLED = "the steps of its variables depend on each other"


@dataclasses.dataclass
class Plan:
    rules: list[Rule]  # For each job.
    launches: list[_launch.Launch]
    was_traced: bool = False
    whole: WholeStep | None = None  # If set, it takes all of the jobs.


class _Planner:
    """Plans jobs that have the same stages: each by itself, or all from one trace of `part`."""

    def __init__(self, optimizer: Any, stages: frozenset[Any], part: _hooks.Part | None) -> None:
        self._optimizer, self._stages, self._part, self._spent = optimizer, stages, part, 0
        self._start("the set of variables that have gradients")

    def _start(self, unsteady: str) -> None:
        code = sorted(self._stages, key=lambda x: x.__name__)
        if self._part:  # The trace of a part also holds the learning rate's schedule.
            code += [self._part, self._optimizer._learning_rate]
        self.state = PythonState(self._optimizer, code)
        self._rules, self._unsteady = Rules(self._optimizer, self.state), unsteady
        self._plans: dict[Hashable, Plan] = {}
        self._sightings: collections.Counter[Hashable] = collections.Counter()

    def refresh(self) -> None:
        if changed := self.state.first_change():
            self._start(f"the Python value `{changed}`")

    def plan(self, jobs: Sequence[Job], scalars: Mapping[str, tf.Tensor]) -> Plan:
        devices = {job.value.device for job in jobs}
        native = frozenset(x for x in devices if _native.use_native(_launch.OP.name, x))
        kinds = (
            (name, id(x.value.handle) if isinstance(x, keras.Variable) else x.dtype.name)
            for name, x in scalars.items()
        )
        key = native, tuple(map(_key_of, jobs)), tuple(kinds)
        try:
            if not native:
                raise UnfusableError(_off_the_cpu(next(iter(devices), "")))
            if self.state.obstacle:
                raise UnfusableError(self.state.obstacle)
            if key not in self._plans:
                self._pay_for(key)
                with self.state.undoing_changes():
                    self._plans[key] = self._make(jobs, scalars, native)
            if self.state.obstacle:  # The trace has shown one.
                raise UnfusableError(self.state.obstacle)
        except UnfusableError as error:
            return _unfused(jobs, str(error))
        return self._plans[key]

    def _make(
        self, jobs: Sequence[Job], scalars: Mapping[str, Any], native: frozenset[str]
    ) -> Plan:
        is_stateless = private.stateless_scope.in_stateless_scope()
        try:
            if is_stateless or any(tf.is_symbolic_tensor(job.value.handle) for job in jobs):
                raise UnfusableError("its variables are not ordinary ones")
            if self._part:
                return _make_whole(self._optimizer, self._part, self.state, jobs, scalars, native)
            return _make_plan(self._optimizer, self._rules, jobs, scalars, native)
        except UnfusableError as error:
            return _unfused(jobs, str(error))

    def _pay_for(self, key: Hashable) -> None:
        if len(self._sightings) > _MOST_SIGHTINGS:
            self._sightings.clear()
        self._sightings[hash(key)] += 1
        if self._sightings[hash(key)] <= 2 ** (self._spent // _COST_OF_A_TRACE) >> _FREE_TRACES:
            raise UnfusableError(f"{self._unsteady} keeps changing")
        self._spent += 1 if self._plans else _COST_OF_A_TRACE
        self._unsteady = "the set of variables that have gradients"


class _PerThread(threading.local):
    work: Work | None = None  # While a stage runs.
    pending: Callable[[Any], Any] | None = None  # The step that Keras's hooks will take.
    variables: Sequence[Any] = ()  # Those whose gradients a loss scaler is about to check.
    tracing: PythonState | None = None  # While a part of the step is traced as a whole.


class Fusion:
    """What a fused optimizer keeps besides its variables. None of it is saved."""

    def __init__(self) -> None:
        self.thread, self._lock, self._turn = _PerThread(), threading.RLock(), threading.RLock()
        self._eager: dict[Hashable, _Planner] = {}
        self.has_updated = False  # Whether any step has come as far as the update.
        self._forget_step()

    @property
    def work(self) -> Work | None:
        return self.thread.work

    @contextlib.contextmanager
    def stepping(self) -> Iterator[None]:
        """Eager threads take turns, since Keras adds to a variable by reading and then writing."""
        # The threads of replicas wait for each other, so cannot take turns.
        takes_turns = tf.executing_eagerly() and not tf.distribute.has_strategy()
        with self._turn if takes_turns else contextlib.nullcontext():
            self._forget_step()
            yield

    def _forget_step(self) -> None:
        self.latest: dict[Hashable, tuple[list[Job], list[Rule]]] = {}
        # For each variable, the draws of noise that were asked for outside a step.
        self.loose_draws: collections.Counter[Any] = collections.Counter()

    def run(self, optimizer: Any, jobs: Sequence[Job], scalars: Mapping[str, Any]) -> tf.Tensor:
        """Takes the jobs, and returns the sum of their totals."""
        if self.thread.tracing:
            _stock.run(optimizer, jobs, scalars, self.thread.tracing)
            return tf.zeros([], tf.float64)
        plan, state, inputs = self.plan(optimizer, jobs, scalars)
        stock = [job for job, rule in zip(jobs, plan.rules, strict=True) if rule.obstacle]
        self._note(None, jobs, plan)
        if plan.whole:
            plan.whole(jobs, scalars)
        totals = [launch(jobs, inputs, *optimizer._noise_counters()) for launch in plan.launches]
        totals += _stock.run(optimizer, stock, scalars, state)
        return sum(totals[1:], totals[0]) if totals else tf.zeros([], tf.float64)

    def run_part(
        self, optimizer: Any, part: _hooks.Part, jobs: Sequence[Job], scalars: Mapping[str, Any]
    ) -> None:
        """The jobs' stages say what `part` does."""
        plan = self.plan_part(optimizer, part, jobs, scalars)
        self._note(part, jobs, plan)
        (plan.whole or functools.partial(part, optimizer))(jobs, scalars)

    def _note(self, part: _hooks.Part | None, jobs: Sequence[Job], plan: Plan) -> None:
        self.has_updated |= any(_stages.update_step in job.stages for job in jobs)
        described = [Job(job.variable, job.value, None, job.stages, job.lazy) for job in jobs]
        self.latest[part, tuple(dict.fromkeys(job.stages for job in jobs))] = described, plan.rules

    def _planner(self, optimizer: Any, jobs: Sequence[Job], part: _hooks.Part | None) -> _Planner:
        key = frozenset(stage for job in jobs for stage in job.stages), part
        planners = self._eager if tf.executing_eagerly() else {}  # A graph starts afresh.
        if key not in planners:
            planners[key] = _Planner(optimizer, *key)
        planners[key].refresh()
        return planners[key]

    def plan_part(
        self, optimizer: Any, part: _hooks.Part, jobs: Sequence[Job], scalars: Mapping[str, Any]
    ) -> Plan:
        with self._lock:
            plan = self._planner(optimizer, jobs, part).plan(jobs, scalars)
        if part is not _hooks.update:
            return plan
        rule = dataclasses.replace(plan.rules[0], update="_backend_update_step")
        return dataclasses.replace(plan, rules=[rule] * len(jobs))

    def plan(
        self, optimizer: Any, jobs: Sequence[Job], scalars: Mapping[str, Any]
    ) -> tuple[Plan, PythonState, dict[str, tf.Tensor]]:
        """Also gives what the stages read: in Python, and as the inputs of their traces."""
        with self._lock:
            planner, inputs = self._planner(optimizer, jobs, None), dict(scalars)
            state = planner.state
            is_called = callable(optimizer._learning_rate) and not state.obstacle
            if is_called and "_get_current_learning_rate" in state.names:
                inputs["current_rate"] = keras.optimizers.Optimizer._get_current_learning_rate(
                    optimizer
                )
            inputs = {name: _stages.as_scalar(value) for name, value in inputs.items()}
            plan = planner.plan(jobs, inputs)
        # One trace of all the jobs may serve where one of each does not.
        failed = plan.was_traced and all(rule.obstacle for rule in plan.rules)
        if failed and _stages.update_step in jobs[0].stages and not optimizer._is_distributed():
            second = self.plan_part(optimizer, _hooks.all_stages, jobs, scalars)
            if second.whole:
                plan = second
            elif plan.rules[0].obstacle == _COUPLED:
                plan = _unfused(jobs, f"{_COUPLED}, and {second.rules[0].obstacle}")
        return plan, state, inputs


def _off_the_cpu(device: str) -> str:
    if _native.portable_only():
        return "it is inside `tf_plugin.portable()`"
    on_cpu = _native.placement.device_type(device) == "CPU"
    return "XLA compiles it for another device" if on_cpu else "it is not on the CPU"


def _unfused(jobs: Sequence[Job], obstacle: str) -> Plan:
    return Plan([Rule([], obstacle)] * len(jobs), [])


def _key_of(job: Job) -> Hashable:
    gradient = job.gradient
    indices = gradient.indices.dtype if _gradients.is_sparse(gradient) else None
    kind = None if gradient is None else (gradient.dtype, indices)
    return id(job.value.handle), job.stages, job.lazy, kind


def _make_whole(
    optimizer: Any,
    part: _hooks.Part,
    state: PythonState,
    jobs: Sequence[Job],
    scalars: Mapping[str, Any],
    native: frozenset[str],
) -> Plan:
    if "_noise_counters" in state.names:
        raise UnfusableError("it draws a sampler's noise")
    for job in jobs:
        if job.value.device not in native:
            raise UnfusableError(_off_the_cpu(job.value.device))
        if job.value.dtype in _widening.NARROW:  # A pass would round less often than the code does.
            raise UnfusableError("a variable has 16 bits")
        if job.lazy:
            raise UnfusableError("a gradient is sparse, and it has `lazy_sparse`")
    optimizer._fusion.thread.tracing = state
    try:
        whole = WholeStep(functools.partial(part, optimizer), jobs, scalars)
    finally:
        optimizer._fusion.thread.tracing = None
    return Plan([Rule(whole.passes, None)] * len(jobs), [], whole=whole)


def _make_plan(
    optimizer: Any,
    rules: Rules,
    jobs: Sequence[Job],
    scalars: Mapping[str, Any],
    native: frozenset[str],
) -> Plan:
    found = [rules.find(job, scalars) for job in jobs]
    users: collections.Counter[int] = collections.Counter()
    written: set[int] = set()
    for rule, variables in found:
        handles = [id(variable.handle) for variable in variables]
        users.update({*handles, *rule.also_read})
        written |= {*map(handles.__getitem__, rule.roles_written), *rule.also_written}
    # Each job's own variables are passed to the op once, whether or not it writes them.
    passed = collections.Counter(id(x.handle) for _, variables in found for x in variables)
    if any(users[handle] > 1 for handle in written) or max(passed.values()) > 1:
        return dataclasses.replace(_unfused(jobs, _COUPLED), was_traced=True)

    launches = collections.defaultdict(lambda: _launch.Launch(rules.shared))  # type: ignore[var-annotated]
    plan = Plan([], [], was_traced=True)
    for number, (job, (rule, variables)) in enumerate(zip(jobs, found, strict=True)):
        if job.value.device not in native:
            rule = Rule([], _off_the_cpu(job.value.device))
        plan.rules.append(rule)
        if rule.passes:
            stream = (
                optimizer._get_variable_index(job.value) if _stages.update_step in job.stages else 0
            )
            launches[job.value.device].add(number, job, rule, variables, stream)
    plan.launches = list(launches.values())
    return plan
