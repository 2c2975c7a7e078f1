"""Replaces the gradient of one of TensorFlow's image ops."""

import contextlib
from collections.abc import Callable
from typing import Any

from tensorflow.python.eager import core
from tensorflow.python.framework import ops
from tensorflow.python.ops import gen_image_ops

from tf_plugin._compat.patches import Overlay
from tf_plugin._compat.tensorflow_internals import replace_entry


def replace_image_op_gradient(op_type: str, rule: Callable[..., Any]) -> Callable[[], None]:
    """Returns a function that restores the stock gradient.

    A tape drops the inputs that the stock gradient does not read, going by a compiled table of op
    types. So the op's generated wrappers are made to record it under an alias.
    """
    alias = f"TfPlugin>{op_type}"
    gradients, wrappers = ops._gradient_registry._registry, vars(gen_image_ops)
    stock, native, execute = gradients[op_type], wrappers["pywrap_tfe"], wrappers["_execute"]

    def fast_path(context: Any, called: str, *arguments: Any) -> Any:
        if called == op_type and execute.must_record_gradient():
            raise core._FallbackException  # The fast path records in C.
        return native.TFE_Py_FastPathExecute(context, called, *arguments)

    def record_gradient(called: str, *arguments: Any) -> None:
        execute.record_gradient(alias if called == op_type else called, *arguments)

    def rule_unless_recorded_earlier(op: Any, *upstream: Any) -> Any:
        complete = all(value is not None for value in op.inputs)
        return (rule if complete else stock["type"])(op, *upstream)

    def rule_for_alias(op: Any, *upstream: Any) -> Any:
        op.type = op_type  # A tape's stand-in for the op looks up attributes by its type.
        return rule(op, *upstream)

    # Stays for good, since a tape may outlive the replacement.
    gradients[alias] = {**stock, "type": rule_for_alias}
    undo = contextlib.ExitStack()
    for table, key, value in [
        (gradients, op_type, {**stock, "type": rule_unless_recorded_earlier}),
        (wrappers, "pywrap_tfe", Overlay(native, TFE_Py_FastPathExecute=fast_path)),
        (wrappers, "_execute", Overlay(execute, record_gradient=record_gradient)),
    ]:
        undo.callback(replace_entry(table, key, value))
    return undo.close
