"""Decides how each job of a step runs, and remembers that for as long as it stays true."""

import collections
import contextlib
import dataclasses
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _native
from tf_plugin._tf import private
from tf_plugin.optimizers._fusion import _gradients, _launch, _stages, _stock
from tf_plugin.optimizers._fusion._python_state import PythonState
from tf_plugin.optimizers._fusion._reader import UnfusableError
from tf_plugin.optimizers._fusion._rules import Rule, Rules
from tf_plugin.optimizers._fusion._stages import Job, Stage, Work

# TensorFlow never frees the kernel of an eager op. So each plan has a cost, and once the free ones
# are spent, a step must recur before it is planned, twice as often for each further trace.
_COST_OF_A_TRACE, _FREE_TRACES = 4, 4
_MOST_SIGHTINGS = 256


@dataclasses.dataclass
class Plan:
    rules: list[Rule]  # For each job.
    launches: list[_launch.Launch]


class _Planner:
    """Plans jobs that have the same stages."""

    def __init__(self, optimizer: Any, stages: frozenset[Stage]) -> None:
        self._optimizer, self._stages, self._spent = optimizer, stages, 0
        self._start("the set of variables that have gradients")

    def _start(self, unsteady: str) -> None:
        self.state = PythonState(self._optimizer, sorted(self._stages, key=lambda x: x.__name__))
        self._rules, self._unsteady = Rules(self._optimizer, self.state), unsteady
        self._plans: dict[Hashable, Plan] = {}
        self._sightings: collections.Counter[Hashable] = collections.Counter()

    def refresh(self) -> None:
        if changed := self.state.first_change():
            self._start(f"the Python value `{changed}`")

    def plan(self, jobs: Sequence[Job], scalars: Mapping[str, tf.Tensor]) -> Plan:
        devices = {job.value.device for job in jobs}
        native = frozenset(x for x in devices if _native.use_native(_launch.OP.name, x))
        key = native, tuple(map(_key_of, jobs)), tuple((n, x.dtype) for n, x in scalars.items())
        try:
            if not native:
                raise UnfusableError(_off_the_cpu(next(iter(devices), "")))
            if self.state.obstacle:
                raise UnfusableError(self.state.obstacle)
            if key not in self._plans:
                self._pay_for(key)
                self._plans[key] = _make_plan(self._optimizer, self._rules, jobs, scalars, native)
        except UnfusableError as error:
            return _unfused(jobs, str(error))
        return self._plans[key]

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


class Fusion:
    """What a fused optimizer keeps besides its variables. None of it is saved."""

    def __init__(self) -> None:
        self.thread, self._lock, self._turn = _PerThread(), threading.RLock(), threading.RLock()
        self._eager: dict[frozenset[Stage], _Planner] = {}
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
        plan, state, inputs = self.plan(optimizer, jobs, scalars)
        stock = [job for job, rule in zip(jobs, plan.rules, strict=True) if rule.obstacle]
        described = [Job(job.variable, job.value, None, job.stages, job.lazy) for job in jobs]
        self.latest[tuple(dict.fromkeys(job.stages for job in jobs))] = described, plan.rules
        totals = [launch(jobs, inputs, *optimizer._noise_counters()) for launch in plan.launches]
        totals += _stock.run(optimizer, stock, scalars, state)
        return sum(totals[1:], totals[0]) if totals else tf.zeros([], tf.float64)

    def plan(
        self, optimizer: Any, jobs: Sequence[Job], scalars: Mapping[str, Any]
    ) -> tuple[Plan, PythonState, dict[str, tf.Tensor]]:
        """Also gives what the stages read: in Python, and as the inputs of their traces."""
        stages = frozenset(stage for job in jobs for stage in job.stages)
        planners = self._eager if tf.executing_eagerly() else {}  # A graph starts afresh.
        with self._lock:
            if stages not in planners:
                planners[stages] = _Planner(optimizer, stages)
            planner, inputs = planners[stages], dict(scalars)
            planner.refresh()
            state = planner.state
            is_called = callable(optimizer._learning_rate) and not state.obstacle
            if is_called and "_get_current_learning_rate" in state.names:
                inputs["current_rate"] = keras.optimizers.Optimizer._get_current_learning_rate(
                    optimizer
                )
            inputs = {name: _stages.as_scalar(value) for name, value in inputs.items()}
            return planner.plan(jobs, inputs), state, inputs


def _off_the_cpu(device: str) -> str:
    if _native.portable_only():
        return "it is inside `tf_plugin.portable()`"
    on_cpu = _native.placement.device_type(device) == "CPU"
    return "XLA compiles it for another device" if on_cpu else "it is not on the CPU"


def _unfused(jobs: Sequence[Job], obstacle: str) -> Plan:
    return Plan([Rule([], obstacle)] * len(jobs), [])


def _key_of(job: Job) -> Hashable:
    gradient = job.gradient
    kind = None if gradient is None else (gradient.dtype, _gradients.is_sparse(gradient))
    return id(job.value.handle), job.stages, job.lazy, kind


def _make_plan(
    optimizer: Any,
    rules: Rules,
    jobs: Sequence[Job],
    scalars: Mapping[str, Any],
    native: frozenset[str],
) -> Plan:
    is_stateless = private.stateless_scope.in_stateless_scope()
    if is_stateless or any(tf.is_symbolic_tensor(job.value.handle) for job in jobs):
        return _unfused(jobs, "its variables are not ordinary ones")
    try:
        found = [rules.find(job, scalars) for job in jobs]
    except UnfusableError as error:
        return _unfused(jobs, str(error))
    users: collections.Counter[int] = collections.Counter()
    written: set[int] = set()
    for rule, variables in found:
        handles = [id(variable.handle) for variable in variables]
        users.update({*handles, *rule.also_read})
        written |= {*map(handles.__getitem__, rule.roles_written), *rule.also_written}
    # Each job's own variables are passed to the op once, whether or not it writes them.
    passed = collections.Counter(id(x.handle) for _, variables in found for x in variables)
    if any(users[handle] > 1 for handle in written) or max(passed.values()) > 1:
        return _unfused(jobs, "the steps of its variables depend on each other")

    launches = collections.defaultdict(lambda: _launch.Launch(rules.shared))  # type: ignore[var-annotated]
    plan = Plan([], [])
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
