"""Private TensorFlow names."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.ops import control_flow_util
from tensorflow.python.ops.parallel_for import pfor


def tracing_for_xla() -> bool:
    """Whether the ops being traced will be compiled by XLA."""
    if tf.executing_eagerly():
        return False
    return control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph())


def scope_device() -> str:
    """The device that the enclosing `tf.device` scopes ask for, or "" if none does."""
    if tf.executing_eagerly():
        return context.context().device_name
    # Scopes may be arbitrary functions of the op, so only an op can tell. It is pruned later.
    return tf.constant(0, name="device_probe").device


class Batched(NamedTuple):
    """An op's input under `tf.vectorized_map`. If it varies, its first axis is the loop's."""

    value: tf.Tensor
    varies: bool


Vectorizer = Callable[[tf.Operation, Sequence[Batched], tf.Tensor], Sequence[tf.Tensor]]


def register_vectorizer(op_type: str) -> Callable[[Vectorizer], Vectorizer]:
    """Registers `rule(op, inputs, iterations)`, which returns the outputs of all iterations."""

    def register(rule: Vectorizer) -> Vectorizer:
        @pfor.RegisterPFor(op_type)
        def convert(call: Any) -> list[Any]:
            inputs = [Batched(x.t, x.is_stacked) for x in call.inputs]
            outputs = rule(call.op, inputs, call.pfor.loop_len_vector[0])
            return [pfor.wrap(output, True) for output in outputs]

        return rule

    return register
