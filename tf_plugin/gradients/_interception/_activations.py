"""Shows an interceptor each of Keras's activations as one op, however it expands."""

import contextvars
import functools
import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin._tf import graphs, patches, private
from tf_plugin._tf.graphs.own_rules import trusted
from tf_plugin.gradients._rule_calls import composite_op

Function = Callable[..., Any]

PRELU = "keras.layers.PReLU"
_PREFIX = "keras.activations."
OP_TYPES = frozenset({PRELU, *(_PREFIX + name for name in patches.ACTIVATIONS)})
_NOT_DENSE = keras.KerasTensor, tf.RaggedTensor, tf.SparseTensor, tf.IndexedSlices

# Some activations are made of others, which do not count.
_inside = contextvars.ContextVar("inside_an_activation", default=False)


def op_type_of(key: Any) -> str | None:
    """Returns the op type that stands for an activation function, or for the PReLU class."""
    if key is keras.layers.PReLU:
        return PRELU
    name = getattr(key, "__name__", "")
    known = name in patches.ACTIVATIONS and key is getattr(keras.activations, name, None)
    return _PREFIX + name if known else None


def _run(
    op_type: str, function: Function, inputs: Sequence[Any], attributes: Mapping[str, Any]
) -> Any:
    active = graphs.current_interceptor()
    if active is None or _inside.get():
        return function(*inputs)
    token = _inside.set(True)
    try:
        if active.wants(op_type) and not isinstance(inputs[0], _NOT_DENSE):
            tensors = [tf.convert_to_tensor(keras.ops.convert_to_tensor(x)) for x in inputs]
            if outputs := active.on_op(_as_one_op(op_type, function, tensors, attributes)):
                return outputs[0]
        return function(*inputs)
    finally:
        _inside.reset(token)


def _as_one_op(
    op_type: str, function: Function, inputs: list[tf.Tensor], attributes: Mapping[str, Any]
) -> graphs.Op:
    @trusted
    def true_gradient(op: Any, upstream: tf.Tensor) -> list[tf.Tensor]:
        # The copies belong to the graph of the backward pass, which in a loop is another graph.
        copies = [tf.raw_ops.Identity(input=x) for x in op.inputs]
        # Forward mode calls rules to transpose them, and meanwhile keeps new tapes from recording.
        with private.forwardprop_util.push_forwardprop_state(), tf.GradientTape() as tape:
            tape.watch(copies)
            output = function(*copies)
        if graphs.exporting() and tf.is_symbolic_tensor(output) and output.op.type == "IdentityN":
            # Loading would warn that SiLU's own gradient is missing here, where nothing needs it.
            output.op._clear_attr("_gradient_op_type")
        return tape.gradient(output, copies, upstream)

    with graphs.not_intercepting():
        output, _ = graphs.run_unrecorded(lambda: tf.raw_ops.Identity(input=function(*inputs)))
    return composite_op(op_type, inputs, [output], attributes, true_gradient)


@functools.cache
def _options_of(name: str) -> list[inspect.Parameter]:
    return list(inspect.signature(getattr(keras.activations, name)).parameters.values())[1:]


def _for_function(name: str, stock: Function) -> Function:
    @functools.wraps(stock)
    def activation(x: Any, *rest: Any, **keywords: Any) -> Any:
        given = {each.name: value for each, value in zip(_options_of(name), rest, strict=False)}
        attributes = {each.name: each.default for each in _options_of(name)} | given | keywords
        return _run(_PREFIX + name, lambda x: stock(x, *rest, **keywords), [x], attributes)

    return activation


def _for_static_method(name: str, stock: Function) -> Any:
    return staticmethod(_for_function(name, stock))


def _for_operation(name: str, stock: Function) -> Function:
    @functools.wraps(stock)
    def call(self: Any, x: Any) -> Any:
        attributes = {
            each.name: getattr(self, each.name, each.default) for each in _options_of(name)
        }
        return _run(_PREFIX + name, functools.partial(stock, self), [x], attributes)

    return call


def _for_prelu(stock: Function) -> Function:
    def with_slopes(x: tf.Tensor, alpha: tf.Tensor) -> tf.Tensor:
        return stock(types.SimpleNamespace(alpha=alpha), x)

    @functools.wraps(stock)
    def call(self: Any, inputs: Any) -> Any:
        return _run(PRELU, with_slopes, [inputs, self.alpha], {})

    return call


def _replacements() -> dict[str, patches.Replace]:
    backend = patches.backend()
    wrappers = {"static_call": _for_static_method, "call": _for_operation}
    replacements: dict[str, patches.Replace] = {
        site: functools.partial(wrappers.get(site.rpartition(".")[2], _for_function), name)
        for name in patches.ACTIVATIONS
        for site in patches.activation_sites(name, backend)
    }
    return {**replacements, f"{PRELU}.call": _for_prelu}


PATCHES = patches.SharedPatches(_replacements)
