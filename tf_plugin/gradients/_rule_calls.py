"""Runs a rule, and checks what it returns."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin._tf import graphs
from tf_plugin._tf.graphs import Op
from tf_plugin._tf.graphs.own_rules import is_trusted

Rule = Callable[..., Any]


def describe(rule: Rule) -> str:
    name = getattr(rule, "__name__", None) or repr(rule)
    if code := getattr(rule, "__code__", None):
        return f"{name} ({code.co_filename}:{code.co_firstlineno})"
    return name


def composite_op(
    op_type: str, inputs: Any, outputs: Any, attributes: Mapping[str, Any], own_rule: Rule
) -> Op:
    """An op that stands for several of TensorFlow's. `original` calls its `own_rule`."""

    def get_attr(name: str) -> Any:
        if name not in attributes:
            raise ValueError(f"{op_type!r} has no attribute {name!r}; it has {list(attributes)}")
        return attributes[name]

    name = op_type if ">" in op_type else op_type.rpartition(".")[2]
    op = Op(op_type, graphs.scoped_name(name), inputs, outputs, get_attr)
    op._own_rule = own_rule  # type: ignore[attr-defined]
    return op


def original(op: Any, *upstream: Any) -> Any:
    """Computes the gradient that an op has without any override, for a rule to build on.

    Args:
        op: The op that the rule was given.
        *upstream: A gradient for each of the op's outputs.

    Returns:
        The gradient of the input, if the op has one input. Otherwise, a list with a gradient or
        `None` for each input.

    Raises:
        LookupError: If no gradient is registered for the op.

    Examples:
        >>> def doubled(op, upstream):
        ...     return 2 * tf_plugin.gradients.original(op, upstream)
        >>> x = tf.Variable([-1.0, 2.0])
        >>> with tf.GradientTape() as tape, tf_plugin.gradients.override({"Relu": doubled}):
        ...     y = tf.nn.relu(x)
        >>> tape.gradient(y, x).numpy().tolist()
        [0.0, 2.0]
    """
    try:
        stock = vars(op).get("_own_rule") or graphs.registered_gradient(op.type)
    except LookupError:
        raise LookupError(f"{op.type} has no original gradient for its rule to call") from None
    gradients = [None] * len(op.inputs) if stock is None else _as_list(stock(op, *upstream))
    return gradients[0] if len(gradients) == 1 else gradients


def run(rule: Rule, op: Op, upstream: Sequence[Any], onward: Collection[int] = ()) -> list[Any]:
    """Calls a rule, and returns a checked gradient or None for each input.

    Inputs that are not differentiable get None, unless their index is in `onward`.
    """
    gradients = _as_list(rule(op, *upstream))
    culprit = f"The rule {describe(rule)} for {op.type} op {op.name!r}"
    if len(gradients) != len(op.inputs):
        raise ValueError(
            f"{culprit} must return a gradient or None for each of its {len(op.inputs)} inputs; "
            f"it returned {len(gradients)}"
        )
    checked = []
    for index, (gradient, value) in enumerate(zip(gradients, op.inputs, strict=True)):
        if gradient is None or not (graphs.is_differentiable(value) or index in onward):
            gradient = None
        elif value.dtype not in (tf.resource, tf.variant):
            problem = f"{culprit} must give input {index} a gradient of the input's shape"
            gradient = _like(value, gradient, problem, is_trusted(rule))
        checked.append(gradient)
    return checked


def refuse_forward_mode(name: str) -> None:
    """For a rule that is not linear. Only forward mode runs a rule while it is being attached."""
    if graphs.is_called_from(graphs.attach_gradient):
        raise ValueError(
            f"`{name}` has no forward mode, because its rule is not linear in the upstream "
            "gradient. Use a `tf.GradientTape`."
        )


def _as_list(gradients: Any) -> list[Any]:
    return list(gradients) if isinstance(gradients, list | tuple) else [gradients]


def _like(value: tf.Tensor, gradient: Any, problem: str, trusted: bool) -> Any:
    dtype = value.dtype.base_dtype if graphs.is_differentiable(value) else None
    if isinstance(gradient, tf.IndexedSlices):
        shape = tf.TensorShape([None]).concatenate(gradient.values.shape[1:])
    else:
        gradient = tf.convert_to_tensor(gradient, dtype_hint=dtype)
        shape = gradient.shape
    if not shape.is_compatible_with(value.shape):
        raise ValueError(f"{problem}, {value.shape}; it returned {shape}")
    gradient = gradient if dtype is None or gradient.dtype is dtype else tf.cast(gradient, dtype)
    known = shape.is_fully_defined() and value.shape.is_fully_defined()
    # A check is not exported, because it would make every rule read the op's inputs.
    if known or trusted or graphs.exporting() or isinstance(gradient, tf.IndexedSlices):
        return gradient
    if graphs.tracing_for_xla():  # XLA would fold a constant gradient, and drop a check beside it.
        name = re.sub(r"\W+", "_", problem)
        return tf.stack([gradient, tf.zeros_like(value, gradient.dtype)], name=name)[0]
    checks = graphs.require_sizes(tf.shape(gradient), tf.shape(value), problem)
    return graphs.after(checks, gradient)
