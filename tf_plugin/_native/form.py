"""The one place that chooses between an op's native and portable forms."""

import contextlib
import contextvars
from collections.abc import Iterator, Sequence

import tensorflow as tf

from tf_plugin._native import placement
from tf_plugin._tf import graphs

_portable_only = contextvars.ContextVar("portable_only", default=False)


@contextlib.contextmanager
def portable() -> Iterator[None]:
    """Opens a scope in which this package's functions use only TensorFlow's built-in ops.

    Use it to export a model to a runtime that lacks the plugin, such as LiteRT. Call `save` or
    `export` inside the scope, because they trace the model's functions again.

    The scope covers the ops that the current thread runs or traces. A `tf.function` that is
    already traced keeps the ops that it was traced with, inside the scope or outside it.

    Returns:
        A context manager, for use in a `with` statement.

    Examples:
        >>> def uses_plugin():
        ...     rotate = tf.function(lambda image: tf_plugin.image.rotate(image, 0.5))
        ...     graph = rotate.get_concrete_function(tf.TensorSpec([8, 8])).graph
        ...     return any("ProjectiveWarp" in op.type for op in graph.get_operations())
        >>> with tf.device("CPU"):
        ...     uses_plugin()
        True
        >>> with tf_plugin.portable():
        ...     uses_plugin()
        False
    """
    token = _portable_only.set(True)
    try:
        yield
    finally:
        _portable_only.reset(token)


def portable_only() -> bool:
    """Whether this is inside `portable()`, or a converter, which could use no native op."""
    return _portable_only.get() or graphs.converting()


def requested_device_type(device: str | None = None) -> str | None:
    """The device type that `device` or the enclosing scopes ask for. In `tf.data` it is the CPU."""
    own = placement.device_type(placement.scope_device() if device is None else device)
    return own or placement.caller_device_type()


def target_device_type(device: str | None = None, data: Sequence[tf.Tensor] = ()) -> str:
    """The type of device that an op on `data` should run on."""
    if requested := requested_device_type(device):
        return requested
    accelerator = placement.accelerator_type()
    if accelerator is None:
        return "CPU"
    # In a graph, where the data will be is not known yet.
    if (
        data
        and tf.executing_eagerly()
        and all(placement.device_type(x.device) == "CPU" for x in data)
    ):
        return "CPU"
    return accelerator


def native_allowed() -> bool:
    """Whether a native op may be used here at all, on any device."""
    # XLA compiles a whole function for the best device, wherever its inputs are.
    return not (portable_only() or (graphs.tracing_for_xla() and placement.accelerator_type()))


def use_native(op_type: str, device: str | None = None, data: Sequence[tf.Tensor] = ()) -> bool:
    """Whether to use the native op: only if it has a kernel where its data is, so none is copied.

    `device` is that of its variables, if it has any, and `data` its large inputs.
    """
    return native_allowed() and placement.has_kernel(op_type, target_device_type(device, data))


def on_the_host() -> contextlib.AbstractContextManager[None]:
    """A scope for work on small int32 tensors, which TensorFlow keeps in host memory anyway."""
    if native_allowed() and target_device_type() != "CPU":
        return tf.device("/device:CPU:0")
    return contextlib.nullcontext()


def index_dtype() -> tf.DType:
    """The dtype for large index tensors. Outside XLA, a GPU leaves int32 arithmetic to the host."""
    return tf.int32 if graphs.tracing_for_xla() else tf.int64
