"""Runs jobs as the optimizer's own ops, stage by stage, as Keras would."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin.optimizers._fusion import _gradients, _sharing, _widening
from tf_plugin.optimizers._fusion._python_state import PythonState
from tf_plugin.optimizers._fusion._stages import Job, Work


def run(
    optimizer: Any, jobs: Sequence[Job], scalars: Mapping[str, Any], state: PythonState
) -> list[tf.Tensor]:
    """Returns the jobs' totals."""
    works, kept = [], []
    for job in jobs:
        shape, touched = tuple(job.value.shape), None
        if _gradients.is_sparse(job.gradient):
            touched = functools.partial(_gradients.touched_rows, job.gradient, shape)
        gradient = _gradients.densified(job.gradient, shape)
        works.append(Work(job.variable, job.value, gradient, scalars, touched))
        if not state.needs_stored_dtype:
            _widening.widen(works[-1], state.is_known)
        if job.lazy and touched:
            names = vars(optimizer).keys() - {"_model_variables_moving_average"}
            own = tf.nest.flatten([job.value, _sharing.slots_of(optimizer, job.value, names)])
            kept += [(x, x.read_value(), touched) for x in own if x.shape == shape]
    # The job with the most stages has them all, in order.
    longest_first = sorted((job.stages for job in jobs), key=len, reverse=True)
    for stage in dict.fromkeys(stage for stages in longest_first for stage in stages):
        for job, work in zip(jobs, works, strict=True):
            if stage in job.stages:
                optimizer._run_stage(stage, work)
    for variable, before, touched in kept:
        variable.assign(tf.where(touched(), variable, before))
    return [tf.cast(work.total, tf.float64) for work in works if work.total is not None]
