"""One view of an op, eager or in a graph, and TensorFlow's registries of ops."""

import copy
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin._tf import private

GRADIENT_ATTRIBUTE = "_gradient_op_type"


class Op:
    """What a rule and `where` are given: `type`, `name`, `inputs`, `outputs` and `get_attr`."""

    skip_input_indices: Sequence[int] | None = None  # TensorFlow's own gradients read this.

    def __init__(
        self,
        op_type: str,
        name: str,
        inputs: Sequence[tf.Tensor],
        outputs: Sequence[tf.Tensor],
        get_attr: Callable[[str], Any],
        node: tf.Operation | None = None,
    ) -> None:
        self.type, self.name, self.get_attr = op_type, name, get_attr
        self.inputs, self.outputs = list(inputs), list(outputs)
        self._node = node

    def __getattr__(self, name: str) -> Any:
        node = vars(self).get("_node")
        if node is None or name.startswith("__"):
            raise AttributeError(f"An op here has type, name, inputs, outputs and get_attr: {name}")
        return getattr(node, name)

    def __repr__(self) -> str:
        return f"<{self.type} op {self.name!r}>"


def graph_op(node: tf.Operation) -> Op:
    return Op(node.type, node.name, node.inputs, node.outputs, node.get_attr, node)


def eager_op(op_type: str, name: str | None, inputs: Any, outputs: Any, attributes: Any) -> Op:
    get_attr = private.backprop._MockOp(attributes or (), (), (), op_type, None).get_attr
    return Op(op_type, scoped_name(name or op_type), inputs, outputs, get_attr)


def with_tensors(op: Op, inputs: Sequence[tf.Tensor], outputs: Sequence[tf.Tensor]) -> Op:
    view = copy.copy(op)
    view.inputs, view.outputs = list(inputs), list(outputs)
    return view


def scoped_name(name: str) -> str:
    return "/".join(filter(None, [tf.get_current_name_scope(), name]))


def is_differentiable(tensor: tf.Tensor) -> bool:
    return private.backprop_util.IsTrainable(tensor)


def is_op_type(name: str) -> bool:
    return private.op_def_registry.get(name) is not None


def op_types() -> list[str]:
    listing = private.pywrap_tf_session.TF_GetAllOpList()
    try:
        return [
            op.name
            for op in private.op_def_pb2.OpList.FromString(
                private.pywrap_tf_session.TF_GetBuffer(listing)
            ).op
        ]
    finally:
        private.pywrap_tf_session.TF_DeleteBuffer(listing)


def registered_gradient(name: str) -> Callable[..., Any] | None:
    """Looks up an op's gradient function, which is `None` if the op is not differentiable.

    Raises `LookupError` if nothing is registered for the op.
    """
    return private.tf_ops._gradient_registry.lookup(name)


def has_own_gradient(op: tf.Operation) -> bool:
    return GRADIENT_ATTRIBUTE in op.node_def.attr


def keeps_plain_derivative(op: tf.Operation) -> bool:
    """Whether an `IdentityN` is that of `tf.nn.silu` or of `tf.tanh` in float64."""
    return _tensorflows_own_gradient(op).startswith(("swish.", "tanh."))


def recomputes(op: tf.Operation) -> bool:
    """Whether an `IdentityN` is that of `tf.recompute_grad`."""
    return _tensorflows_own_gradient(op).startswith("recompute_grad.")


def _tensorflows_own_gradient(op: tf.Operation) -> str:
    """The name of the op's custom gradient if TensorFlow wrote that, or else nothing."""
    try:
        function = registered_gradient(op.get_attr(GRADIENT_ATTRIBUTE).decode())
        for name in ("tape_grad_fn", "grad_fn"):
            function = inspect.getclosurevars(function).nonlocals[name]  # type: ignore[arg-type]
    except (LookupError, TypeError, ValueError):
        return ""
    module, name = (getattr(function, key, "") for key in ("__module__", "__qualname__"))
    return name if module.startswith("tensorflow.python.ops.") else ""
