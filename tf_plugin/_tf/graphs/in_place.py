"""Replaces some of the ops that a call has just added to the function being traced.

The call itself is the plain one, so it sees the same shapes, state, tapes and scopes. Its ops stay
in the graph, where TensorFlow prunes those that nothing reads. So a tensor that Python still holds
keeps its value and its gradient.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin._tf import patches, private
from tf_plugin._tf.graphs import interceptor, markers, rebuild
from tf_plugin._tf.graphs.op_view import graph_op, is_differentiable, registered_gradient
from tf_plugin._tf.graphs.section import Replacement, Rewriter, Section

_REPLACED, _STANDS_FOR = "_tf_plugin_replaced", "_tf_plugin_stands_for"
_SUCCESSOR = "_tf_plugin_successor"
# What Keras and gradient scopes note on a tensor, such as its mask.
_NOTE_PREFIXES = "_keras_", "_tf_plugin_link"


def ops_from(first: int) -> list[tf.Operation]:
    """The ops of the trace from that place on, except those that have been replaced."""
    graph = tf.compat.v1.get_default_graph()
    return [op for op in graph.get_operations()[first:] if not hasattr(op, _REPLACED)]


def latest(tensor: tf.Tensor) -> tf.Tensor:
    """The tensor that has taken this one's place, or else itself."""
    while hasattr(tensor, _SUCCESSOR):
        tensor = getattr(tensor, _SUCCESSOR)
    return tensor


def rewrite(section: Section, rewriter: Rewriter) -> list[tf.Tensor]:
    """Makes the rewriter's replacements, and returns what stands for the section's results."""
    # Python may have kept a tensor that an earlier section replaced, such as a softmax's logits.
    for tensor in [x for op in section.ops for x in op.inputs if hasattr(x, _SUCCESSOR)]:
        _reroute(tensor, latest(tensor))
    replacements = rewriter(section, "")
    new_of: dict[Any, tf.Tensor] = {}
    with interceptor.suspended():
        for op in section.ops:
            if op.type in rebuild.CALLS | rebuild.CONTROL_FLOW:
                with contextlib.suppress(rebuild.CannotCopyError):
                    rewrite_callees(op, rewriter)
        for replacement in replacements:
            new_of.update(
                zip((x.ref() for x in replacement.outputs), _emit(replacement), strict=True)
            )
    for old, new in new_of.items():
        _reroute(old.deref(), new)
        setattr(old.deref(), _SUCCESSOR, new)
    return [new_of.get(result.ref(), result) for result in section.results]


def rewrite_callees(op: tf.Operation, rewriter: Rewriter | None) -> None:
    """Makes a call, a branch or a loop run copies of its functions."""
    attributes = op.node_def.attr
    callee = rebuild.copy_callees(op, attributes, op.graph, None, rewriter)
    for name, value in attributes.items():
        if value.HasField("func") or value.list.func:
            op._set_attr(name, value)
    # Gradients would be taken from these, the graphs of the old functions.
    branches = (f"_branch_graph_{i}" for i in range(len(attributes["branches"].list.func)))
    for name in ("_true_graph", "_false_graph", "_cond_graph", "_body_graph", *branches):
        setattr(op, name, None)
    if op.type in rebuild.CALLS:
        op._gradient_function = callee._get_gradient_function()
        backward = functools.partial(op._gradient_function, op)
        # A call captures tensors without telling the tapes.
        outer_of = {id(inner): outer for outer, inner in op.graph.captures}
        inputs = [outer_of.get(id(x), x) for x in _on_tape(op.inputs)]
        _record(op.type, op.outputs, inputs, backward)


def keep_loaded_rules_when_vectorizing() -> None:
    """`vectorized_map` keeps the gradients of markers alone, and a copy has markers again."""

    def convert(stock: Any, call: Any) -> Any:
        graph = rebuild.called_graph(call.op, "f")
        if any(map(markers.was_loaded, rebuild.nodes_in(graph))):
            with interceptor.suspended():
                rewrite_callees(call.op, None)
        return stock(call)

    for op_type in rebuild.CALLS:
        patches.wrap_for_good(f"pfor._pfor_converter_registry[{op_type}]", convert)


def _emit(replacement: Replacement) -> list[tf.Tensor]:
    scope = replacement.ops[0].name.rpartition("/")[0]
    with replacement.ops[0].graph.name_scope(scope and f"{scope}/"):
        if replacement.independent_outputs:
            with private.record.stop_recording():
                outputs = replacement.emit(list(replacement.inputs))
        else:
            outputs = replacement.emit(list(replacement.inputs))
    for op in replacement.ops:
        setattr(op, _REPLACED, True)
    for old, new in zip(replacement.outputs, outputs, strict=True):
        new.set_shape(old.shape)
        notes = {name: x for name, x in vars(old).items() if name.startswith(_NOTE_PREFIXES)}
        vars(new).update(notes, **{_STANDS_FOR: old})
        if not replacement.independent_outputs:
            _record(new.op.type, [old], [new], functools.partial(_pass_on, old))
    if replacement.independent_outputs and private.record.could_possibly_record():
        _tell_tapes(outputs[0].op, _on_tape(replacement.inputs), replacement.outputs)
    return outputs


def _on_tape(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """The tensors as first made. The tape of another replica's thread knows no others."""
    return [getattr(x, _STANDS_FOR, x) for x in tensors]


def _tell_tapes(node: tf.Operation, inputs: list[tf.Tensor], olds: Sequence[tf.Tensor]) -> None:
    """Records the op so that an output which gets no gradient gives None, where a tape gives zeros.

    An optimizer leaves a weight alone if its gradient is None, but may decay it if that is zero.
    """
    op, gradient = graph_op(node), registered_gradient(node.type)
    arrived: dict[int, Any] = {}
    assert gradient is not None
    private.record.record_operation_forwardprop_only(
        node.type, node.outputs, inputs, functools.partial(gradient, graph_op(node)), None
    )
    watched = private.record.should_record_backprop
    op.skip_input_indices = [i for i, x in enumerate(inputs) if not watched([x])]
    # Each output leads to this tensor, so a tape comes to it after all that have a gradient.
    junction = tf.constant(0.0, name="junction")

    def backward(_: tf.Tensor) -> list[Any]:
        with tf.name_scope(f"gradient_tape/{node.name}/"):
            return gradient(op, *(arrived.pop(i, None) for i in range(len(olds))))

    def collect(index: int, upstream: Any) -> list[tf.Tensor]:
        arrived[index] = upstream
        return [junction]

    _record(node.type, [junction], inputs, backward)
    for index, (old, new) in enumerate(zip(olds, node.outputs, strict=True)):
        if is_differentiable(old):
            # The last record of a tensor wins.
            _record(node.type, [new], [junction], functools.partial(collect, index))
            _record(node.type, [old], [new], functools.partial(_pass_on, old))


def _pass_on(old: tf.Tensor, upstream: Any) -> list[Any]:
    _reroute(old, latest(old))  # The gradients of the ops that read `old` have read it too.
    return [upstream]


def _record(name: str, outputs: Any, inputs: Any, backward: Callable[..., Any]) -> None:
    private.record.record_operation_backprop_only(name, outputs, inputs, backward)


def _reroute(old: tf.Tensor, new: tf.Tensor) -> None:
    for consumer in old.consumers():
        for index, tensor in enumerate(consumer.inputs):
            if tensor is old:
                consumer._update_input(index, new)
