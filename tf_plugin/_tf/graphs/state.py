"""What TensorFlow is doing on this thread: tracing, recording or exporting."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, TypeVar

import tensorflow as tf

from tf_plugin._tf import private

F = TypeVar("F", bound=Callable[..., Any])


def tracing_for_xla() -> bool:
    """Whether the ops being traced will be compiled by XLA."""
    if tf.executing_eagerly():
        return False
    return private.control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph())


def is_module(value: Any) -> bool:
    """Whether it is a `tf.Module`, or what one becomes in a loaded SavedModel."""
    return isinstance(value, private.AutoTrackable)


def exporting() -> bool:
    """Whether this thread is inside `tf.saved_model.save`."""
    return private.save_context.in_save_context()


def tape_is_recording() -> bool:
    """Whether any gradient tape or forward accumulator is active."""
    return private.record.could_possibly_record()


@contextlib.contextmanager
def recording() -> Iterator[None]:
    """Lets tapes record, even inside a block that has stopped them."""
    stopped = private.pywrap_tfe.TFE_Py_TapeSetIsStopped()
    try:
        private.pywrap_tfe.TFE_Py_TapeSetRestartOnThread()
        yield
    finally:
        if stopped:
            private.pywrap_tfe.TFE_Py_TapeSetStopOnThread()


def is_tracing() -> bool:
    """Whether ops go into a function, and are neither run nor added to a TensorFlow 1 graph."""
    return not tf.executing_eagerly() and tf.compat.v1.get_default_graph().building_function


def run_unrecorded(function: Callable[[], Any]) -> tuple[Any, list[tf.Variable]]:
    """Runs a forward pass whose gradient is given elsewhere, and lists the variables it trains."""
    # Recording stops only in eager mode. In a graph, that would hide captures from the tape for
    # good.
    stopped = (
        private.record.stop_recording() if tf.executing_eagerly() else contextlib.nullcontext()
    )
    with private.record.VariableWatcher() as watcher, stopped:
        result = function()
    return result, [variable for variable in watcher.watched_variables() if variable.trainable]


def variables_in_trace() -> list[tf.Variable]:
    """Returns the variables that the function being traced has used so far."""
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    return list(getattr(graph, "_watched_variables", ()))


def autographed(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` with its Python control flow converted, as `tf.function` would."""
    if tf.executing_eagerly():
        return function
    return private.tf_convert(
        function, private.ag_ctx.ControlStatusCtx(private.ag_ctx.Status.ENABLED)
    )


def unconverted(function: F) -> F:
    """Has AutoGraph call it as it calls Keras: as it is, and with conversion still on inside."""
    function.autograph_info__ = None  # type: ignore[attr-defined]
    return function


@contextlib.contextmanager
def collecting_ops(graph: Any) -> Iterator[list[tf.Operation]]:
    """The list is filled, when the block ends, with the ops that it added to the graph."""
    ops: list[tf.Operation] = []
    first = graph.num_operations()
    yield ops
    ops += graph.get_operations()[first:]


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
    private.eager_context.context().clear_kernel_cache()


def is_called_from(function: Callable[..., Any]) -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code is not function.__code__:
        frame = frame.f_back
    return frame is not None
