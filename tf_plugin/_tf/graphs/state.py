"""What TensorFlow is doing on this thread: tracing, recording or exporting."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import tensorflow as tf

from tf_plugin._tf import private

_CONVERTERS = "keras.src.export.litert", "keras.src.export.onnx", "tensorflow.lite.", "tf2onnx."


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


@tf.autograph.experimental.do_not_convert
def converting() -> bool:
    """Whether a converter to LiteRT or ONNX is tracing a model on this thread."""
    if tf.executing_eagerly():
        return False
    for frame in frames():
        if (module := str(frame.f_globals.get("__name__"))).startswith(_CONVERTERS):
            # What the calibrator traces is the user's pipeline of examples.
            return not module.endswith(".calibrator")
    return False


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
    return list(getattr(next(enclosing_graphs(), None), "_watched_variables", ()))


def autographed(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` with its Python control flow converted, as `tf.function` would."""
    if tf.executing_eagerly():
        return function
    return private.tf_convert(
        function, private.ag_ctx.ControlStatusCtx(private.ag_ctx.Status.ENABLED)
    )


def enclosing_graphs(graph: Any = None) -> Iterator[Any]:
    """The graph, by default the one that is being traced, and then those around it."""
    if graph is None and not tf.executing_eagerly():
        graph = tf.compat.v1.get_default_graph()
    while graph is not None:
        yield graph
        graph = getattr(graph, "outer_graph", None)


def forbid_export(reason: str) -> None:
    """Makes `tf.saved_model.save` refuse the function that is being traced."""
    for graph in enclosing_graphs():
        if graph.building_function:
            graph.mark_as_unsaveable(reason)


def needs_gradient(op: tf.Operation, index: int) -> bool:
    """False where a tape has said that it will not use the gradient of this input."""
    return index not in (getattr(op, "skip_input_indices", None) or ())


def forget_kernels() -> None:
    """Makes ops that have already run choose their kernel again."""
    private.eager_context.context().clear_kernel_cache()


def frames() -> Iterator[FrameType]:
    """The call stack, from the innermost call out."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_called_from(function: Callable[..., Any]) -> bool:
    return any(frame.f_code is function.__code__ for frame in frames())
