"""Decides how each job of a step runs, and remembers that for as long as it stays true."""

import collections
import dataclasses
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin import _compat, _native
from tf_plugin.optimizers._fusion import _gradients, _launch, _stages, _stock
from tf_plugin.optimizers._fusion._python_state import PythonState
from tf_plugin.optimizers._fusion._reader import UnfusableError
from tf_plugin.optimizers._fusion._rules import ImpureError, Rule, Rules
from tf_plugin.optimizers._fusion._stages import Job, Stage, Work

_MOST_PLANS = 32
_NOT_A_TRACE = "Keep values that change in variables, which a traced step reads afresh."


@dataclasses.dataclass
class Plan:
    rules: list[Rule]  # For each job.
    launches: list[_launch.Launch]


class Fusion:
    """What a fused optimizer keeps besides its variables. None of it is saved."""

    def __init__(self) -> None:
        self.work: Work | None = None  # While a stage runs.
        self.pending: Callable[[Any], Any] | None = None  # The step that Keras's hooks will take.
        self.in_graphs: PythonState | None = None  # What the latest traced step has frozen.
        self.latest: dict[Hashable, tuple[list[Job], list[Rule]]] = {}
        # For each variable, the draws of noise that were asked for outside a step.
        self.loose_draws: collections.Counter[Any] = collections.Counter()
        self._rules: Rules | None = None
        self._stages: set[Stage] = set()
        self._plans: dict[Hashable, Plan] = {}
        self._changed_last_step = False
        self._unsteady: str | None = None
        self._warned: set[str] = set()

    def warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, UserWarning, stacklevel=4)

    def start_step(self) -> None:
        """Drops the traces if a Python value in them has changed."""
        self.latest, self.loose_draws = {}, collections.Counter()
        changed = self._rules and self._rules.state.first_change()
        # Tracing at every step would be slower than not fusing.
        is_unsteady = changed and self._changed_last_step and tf.executing_eagerly()
        self._unsteady = f"the Python value `{changed}` keeps changing" if is_unsteady else None
        self._changed_last_step = bool(changed)
        if changed:
            self._rules, self._plans = None, {}

    def run(self, optimizer: Any, jobs: Sequence[Job], scalars: Mapping[str, Any]) -> tf.Tensor:
        """Takes the jobs, and returns the sum of their totals."""
        plan = self._plan(optimizer, jobs, scalars)
        stock = [job for job, rule in zip(jobs, plan.rules, strict=True) if rule.obstacle]
        described = [dataclasses.replace(job, gradient=None) for job in jobs]
        self.latest[tuple(dict.fromkeys(job.stages for job in jobs))] = described, plan.rules
        totals: list[tf.Tensor] = []
        for launch in plan.launches:
            totals.append(launch(jobs, scalars, *optimizer._noise_counters()))
        totals += _stock.run(optimizer, stock, scalars)
        return (
            tf.add_n(totals)
            if len(totals) > 1
            else totals[0]
            if totals
            else tf.zeros([], tf.float64)
        )

    def rules_of(
        self, optimizer: Any, jobs: Sequence[Job], scalars: Mapping[str, Any]
    ) -> list[Rule]:
        return self._plan(optimizer, jobs, scalars).rules

    def _plan(self, optimizer: Any, jobs: Sequence[Job], scalars: Mapping[str, Any]) -> Plan:
        stages = {stage for job in jobs for stage in job.stages}
        if self._rules is None or not stages <= self._stages:
            self._stages |= stages
            state = PythonState(optimizer, optimizer._names_in(self._stages), self._stages)
            self._rules, self._plans = Rules(optimizer, state), {}
        state = self._rules.state
        if not tf.executing_eagerly():
            self.in_graphs = state
        devices = {job.value.device for job in jobs}
        native = frozenset(
            device for device in devices if _native.use_native(_launch.OP.name, device)
        )
        obstacle = self._unsteady or state.volatile
        if not native:
            obstacle = _off_the_cpu(next(iter(devices), ""))
        elif obstacle:
            self._warn_of(optimizer, obstacle)
        elif state.makes_variables:
            obstacle = "it makes variables"
        if obstacle:
            return Plan([Rule([], obstacle)] * len(jobs), [])

        key = native, tuple(map(_key_of, jobs)), tuple((n, x.dtype) for n, x in scalars.items())
        if key not in self._plans:
            try:
                plan = _make_plan(optimizer, self._rules, jobs, scalars, native)
            except ImpureError as error:
                # Its own steps will change that value, which must not count as a reason to retrace.
                state.volatile = str(error)
                state.stop_watching()
                return self._plan(optimizer, jobs, scalars)
            except UnfusableError as error:
                plan = Plan([Rule([], str(error))] * len(jobs), [])
            if len(self._plans) == _MOST_PLANS:
                del self._plans[next(iter(self._plans))]
            self._plans[key] = plan
        return self._plans[key]

    def _warn_of(self, optimizer: Any, obstacle: str) -> None:
        effect = "" if tf.executing_eagerly() else ", and this traced step freezes Python values"
        name = type(optimizer).__name__
        self.warn_once(
            f"The step of {name} is not fused, because {obstacle}{effect}. {_NOT_A_TRACE}"
        )


def _off_the_cpu(device: str) -> str:
    if _native.portable_only():
        return "it is inside `tf_plugin.portable()`"
    on_cpu = _native.placement.device_type(device) == "CPU"
    return "XLA compiles it for another device" if on_cpu else "it is not on the CPU"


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
    if _compat.stateless_scope.in_stateless_scope() or not _are_eager(jobs):
        raise UnfusableError("its variables are not ordinary ones")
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
        raise UnfusableError("the steps of its variables depend on each other")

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


def _are_eager(jobs: Sequence[Job]) -> bool:
    return not any(tf.is_symbolic_tensor(job.value.handle) for job in jobs)
