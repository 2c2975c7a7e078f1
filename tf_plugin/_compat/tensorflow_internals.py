"""Private TensorFlow names."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.eager import context, record
from tensorflow.python.ops import control_flow_util
from tensorflow.python.ops.parallel_for import pfor
from tensorflow.python.saved_model import save_context


def tracing_for_xla() -> bool:
    """Whether the ops being traced will be compiled by XLA."""
    if tf.executing_eagerly():
        return False
    return control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph())


def is_module(value: Any) -> bool:
    """Whether it is a `tf.Module`, or what one becomes in a loaded SavedModel."""
    return isinstance(value, tf.__internal__.tracking.AutoTrackable)


def exporting() -> bool:
    """Whether this thread is inside `tf.saved_model.save`."""
    return save_context.in_save_context()


def tape_is_recording() -> bool:
    """Whether any gradient tape or forward accumulator is active."""
    return record.could_possibly_record()


def run_unrecorded(function: Callable[[], Any]) -> tuple[Any, list[tf.Variable]]:
    """Runs a forward pass whose gradient is given elsewhere, and lists the variables it trains."""
    # In a graph, stopping would also hide captures from the tape for good.
    stopped = record.stop_recording() if tf.executing_eagerly() else contextlib.nullcontext()
    with record.VariableWatcher() as watcher, stopped:
        result = function()
    return result, [variable for variable in watcher.watched_variables() if variable.trainable]


def variables_in_trace() -> list[tf.Variable]:
    """Those that the function being traced has used so far."""
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    return list(getattr(graph, "_watched_variables", ()))


def autographed(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` with its Python control flow converted, as `tf.function` would."""
    if tf.executing_eagerly():
        return function
    return tf.__internal__.autograph.tf_convert(
        function, ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED)
    )


def forbid_export(reason: str) -> None:
    """Makes `tf.saved_model.save` refuse the function that is being traced."""
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    while graph is not None and graph.building_function:
        graph.mark_as_unsaveable(reason)
        graph = graph.outer_graph


def needs_gradient(op: tf.Operation, index: int) -> bool:
    """False where a tape has said that it will not use the gradient of this input."""
    return index not in (getattr(op, "skip_input_indices", None) or ())


def forget_kernels() -> None:
    """Makes ops that have already run choose their kernel again."""
    context.context().clear_kernel_cache()


class Batched(NamedTuple):
    """An op's input under `tf.vectorized_map`. If it varies, its first axis is the loop's."""

    value: tf.Tensor
    varies: bool


Vectorizer = Callable[[tf.Operation, Sequence[Batched], tf.Tensor], Sequence[tf.Tensor]]


def register_vectorizer(op_type: str, rule: Vectorizer) -> Callable[[], None]:
    """Registers `rule(op, inputs, iterations)`, which returns the outputs of all iterations.

    Returns a function that restores what was there before.
    """

    def convert(call: Any) -> list[Any]:
        inputs = [Batched(x.t, x.is_stacked) for x in call.inputs]
        outputs = rule(call.op, inputs, call.pfor.loop_len_vector[0])
        return [pfor.wrap(output, True) for output in outputs]

    return replace_entry(pfor._pfor_converter_registry, op_type, convert)


def replace_entry(table: dict[str, Any], key: str, value: Any) -> Callable[[], None]:
    """Returns a function that undoes the change."""
    previous = {key: table[key]} if key in table else {}
    table[key] = value

    def restore() -> None:
        if previous:
            table.update(previous)
        else:
            del table[key]

    return restore
