"""Replaces the gradient of TensorFlow's own projective op."""

from collections.abc import Callable
from typing import Any

from tf_plugin import _compat
from tf_plugin._patches import Overlay, Patch

STOCK_OP = "ImageProjectiveTransformV3"


def gradient_patches(rule: Callable[..., Any]) -> list[Patch]:
    """The patches that make `rule` its gradient.

    A tape drops the inputs that the stock gradient does not read, going by a compiled table of op
    types. So the op's generated wrappers are made to record it under an alias.
    """
    alias = f"TfPlugin>{STOCK_OP}"
    gradients, wrappers = _compat.tf_ops._gradient_registry._registry, vars(_compat.gen_image_ops)
    stock, native, execute = gradients[STOCK_OP], wrappers["pywrap_tfe"], wrappers["_execute"]

    def fast_path(context: Any, called: str, *arguments: Any) -> Any:
        if called == STOCK_OP and execute.must_record_gradient():
            raise _compat.eager_core._FallbackException  # The fast path records in C.
        return native.TFE_Py_FastPathExecute(context, called, *arguments)

    def record_gradient(called: str, *arguments: Any) -> None:
        execute.record_gradient(alias if called == STOCK_OP else called, *arguments)

    def rule_unless_recorded_earlier(op: Any, *upstream: Any) -> Any:
        complete = all(value is not None for value in op.inputs)
        return (rule if complete else stock["type"])(op, *upstream)

    def rule_for_alias(op: Any, *upstream: Any) -> Any:
        op.type = STOCK_OP  # A tape's stand-in for the op looks up attributes by its type.
        return rule(op, *upstream)

    # Stays for good, since a tape may outlive the replacement.
    gradients[alias] = {**stock, "type": rule_for_alias}
    entry = {**stock, "type": rule_unless_recorded_earlier}
    return [
        Patch(f"tf_ops._gradient_registry._registry[{STOCK_OP}]", lambda _: entry),
        Patch("gen_image_ops.pywrap_tfe", lambda x: Overlay(x, TFE_Py_FastPathExecute=fast_path)),
        Patch("gen_image_ops._execute", lambda x: Overlay(x, record_gradient=record_gradient)),
    ]
