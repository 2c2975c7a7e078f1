"""Where TensorFlow will put an op that is run or traced now."""

import functools
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tf_plugin._tf import graphs, patches, private


def scope_device() -> str:
    """The device that the enclosing `tf.device` scopes ask for, or "" if none does."""
    if tf.executing_eagerly():
        return private.eager_context.context().device_name
    # Scopes may be arbitrary functions of the op, so only an op can tell. It is pruned later.
    return tf.constant(0, name="device_probe").device


@functools.lru_cache(maxsize=256)
def device_type(device: str) -> str | None:
    return tf.DeviceSpec.from_string(device).device_type


def accelerator_type() -> str | None:
    """The type of device that TensorFlow prefers to the CPU. Asking does not start the runtime."""
    types = (device.device_type for device in tf.config.get_visible_devices())
    return next((each for each in types if each != "CPU" and not each.startswith("XLA_")), None)


def caller_device_type() -> str | None:
    """The type of device that the scopes around the function being traced ask for."""
    trace_for_a_dataset = private.structured_function.StructuredFunctionWrapper.__init__
    if not tf.executing_eagerly() and graphs.is_called_from(trace_for_a_dataset):
        return "CPU"
    return next(filter(None, map(device_type, _enclosing_scopes())), None)


def _enclosing_scopes() -> Iterator[str]:
    """Lists the enclosing scopes from the innermost out, across calls of functions."""
    for graph in graphs.enclosing_graphs():
        yield from (scope.raw_string or "" for scope in graph._device_function_stack.peek_objs())
    yield private.eager_context.context().device_name


@functools.cache
def trace_apart_for_the_cpu() -> None:
    """On a machine with an accelerator, gives calls that run on the CPU traces of their own.

    TensorFlow would share one trace among `tf.data`, a CPU scope and the accelerator, and so share
    the form of each op that the first call chose.
    """

    def make_function_context(stock: Any, *arguments: Any) -> Any:
        key = stock(*arguments)
        if caller_device_type() == "CPU" and accelerator_type() is not None:
            return key._replace(context=(key.context, "CPU"))
        return key

    patches.wrap_for_good("function_context.make_function_context", make_function_context)


@functools.cache
def has_kernel(op_type: str, device_type: str) -> bool:
    registered = private.tf_kernels.get_registered_kernels_for_op(op_type).kernel
    return any(kernel.device_type == device_type for kernel in registered)


def determinism_required() -> bool:
    return private.tf_config.is_op_determinism_enabled()
