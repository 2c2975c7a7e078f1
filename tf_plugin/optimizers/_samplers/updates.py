"""Takes a step on a list of variables, with as few op calls as their devices allow."""

import collections
from collections.abc import Sequence

import tensorflow as tf

from tf_plugin import _native
from tf_plugin.optimizers._samplers import portable_rules
from tf_plugin.optimizers._samplers.steps import SLOT_NAMES, Operand, Step

_OPS = {
    (sampler, sparse): _native.NativeOp(f"{'Sparse' * sparse}Apply{sampler}")
    for sampler in SLOT_NAMES
    for sparse in (False, True)
}


def apply(step: Step, operands: Sequence[Operand]) -> tf.Operation | None:
    # An op can reach the variables of one device only.
    groups = collections.defaultdict(list)
    for operand in operands:
        groups[operand.sparse, operand.variable.device].append(operand)
    calls = {
        (sparse, device): group
        for (sparse, device), group in groups.items()
        if _native.use_native(_OPS[step.sampler, sparse].name, device)
    }
    portable = [operand for key, group in groups.items() if key not in calls for operand in group]
    done = portable_rules.apply(step, portable) if portable else None

    # Sparse first and in turn, so that a bad index stops the step before anything has changed.
    for key in sorted(calls, reverse=True):
        with tf.control_dependencies([] if done is None else [done]):
            done = _apply_native(step, calls[key])
    return done


def _apply_native(step: Step, operands: Sequence[Operand]) -> tf.Operation | None:
    arguments = {
        "var": [operand.variable.handle for operand in operands],
        "variable_ids": [operand.variable_id for operand in operands],
        **step.scalars,
    }
    if slot_name := SLOT_NAMES[step.sampler]:
        arguments[slot_name] = [op.slot.handle for op in operands if op.slot is not None]
    gradients = [operand.gradient for operand in operands]
    if not operands[0].sparse:
        return _OPS[step.sampler, False].native(grad=gradients, **arguments)
    return _OPS[step.sampler, True].native(
        grad=[gradient.values for gradient in gradients],
        indices=[gradient.indices for gradient in gradients],
        lazy=step.lazy,
        **arguments,
    )
