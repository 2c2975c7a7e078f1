"""The one place that chooses between an op's native and portable forms."""

import contextlib
import contextvars
from collections.abc import Iterator

import tensorflow as tf

from tf_plugin import _compat

_portable_only = contextvars.ContextVar("portable_only", default=False)


@contextlib.contextmanager
def portable() -> Iterator[None]:
    """Makes the ops that this thread runs or traces inside use stock TensorFlow ops only.

    Use it to export a model to a runtime that lacks the plugin. Call `save` or `export` inside the
    scope, since they trace functions again. Otherwise a `tf.function` keeps its first form.
    """
    token = _portable_only.set(True)
    try:
        yield
    finally:
        _portable_only.reset(token)


def portable_only() -> bool:
    return _portable_only.get()


def use_native(device: str | None = None) -> bool:
    """Whether to use the C++ kernel for data on `device`, or by default in the current scope."""
    if _portable_only.get():
        return False
    if device is None:
        device = _compat.scope_device()
    kind = tf.DeviceSpec.from_string(device).device_type
    # XLA compiles a whole function for the best device, wherever its inputs are.
    return kind in (None, "CPU") and not (_compat.tracing_for_xla() and _has_accelerator())


def _has_accelerator() -> bool:
    return any(device.device_type != "CPU" for device in tf.config.list_logical_devices())
