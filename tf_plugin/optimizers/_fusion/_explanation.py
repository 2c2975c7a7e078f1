"""Puts into words how a fused optimizer takes its step."""

import collections
from collections.abc import Sequence
from typing import Any

from tf_plugin._text import escaped
from tf_plugin.optimizers._fusion._gradients import name_of
from tf_plugin.optimizers._fusion._rules import Rule
from tf_plugin.optimizers._fusion._stages import Job

_NAMES_SHOWN = 3


def _counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count:,} {noun}{plural * (count != 1)}"


def _line(job: Job, rule: Rule) -> str:
    names = (stage.__name__.strip("_") for stage in job.stages)
    work = ", ".join(
        rule.update if name == "update_step" else name.replace("_", " ") for name in names
    )
    if rule.obstacle:
        return f"not fused, because {rule.obstacle}: {work}"
    memory = "the gradient's rows" if job.lazy else "memory"
    return f"{_counted(len(rule.passes), 'pass', 'es')} over {memory}: {work}"


def describe(
    optimizer: Any, steps: Sequence[tuple[list[Job], list[Rule]]], why_apart: str | None
) -> str:
    lines: dict[Any, dict[str, None]] = collections.defaultdict(dict)
    variables = {}
    for jobs, rules in steps:
        for job, rule in zip(jobs, rules, strict=True):
            place = optimizer._get_variable_index(job.value)
            variables[place] = optimizer._trainable_variables[place]
            if rule.passes or rule.obstacle:
                lines[place][_line(job, rule)] = None
    groups = collections.defaultdict(list)
    for place in sorted(lines):
        groups[tuple(lines[place])].append(variables[place])

    text = []
    for group, members in groups.items():
        names = ", ".join(escaped(name_of(variable)) for variable in members[:_NAMES_SHOWN])
        more = ", ..." * (len(members) > _NAMES_SHOWN)
        text += [f"{_counted(len(members), 'variable')}: {names}{more}", *(f"  {x}" for x in group)]
    if why_apart:
        text.append(f"Clipping, weight decay and the other options are not fused: {why_apart}.")
    if count := sum(variable.constraint is not None for variable in variables.values()):
        text.append(f"{_counted(count, 'constraint')}, not fused: Keras applies them afterwards.")
    return "\n".join(text)
