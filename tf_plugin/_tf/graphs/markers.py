"""Gives tensors a gradient of our own, for tapes, graphs, `vectorized_map` and SavedModels.

Tapes are told directly. A graph gets a marker: an `IdentityN` of the outputs and inputs, whose
registered gradient is ours. Grappler and XLA remove it, and a SavedModel keeps its gradient.
"""

import dataclasses
import functools
import uuid
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin._tf import patches, private
from tf_plugin._tf.graphs import interceptor
from tf_plugin._tf.graphs.op_view import GRADIENT_ATTRIBUTE, Op, is_differentiable

NODE_NAME = "own_gradient"
Tensors = Sequence[tf.Tensor]
# Computes each input's gradient from the outputs, the inputs and each output's upstream gradient.
# The upstream gradient is None for outputs that are not differentiable. The function must take all
# its tensors from these arguments, because graphs get copied.
Backward = Callable[[Tensors, Tensors, Sequence[Any]], Sequence[Any]]


@dataclasses.dataclass(eq=False)
class Marker:
    name: str  # The op's name, for messages.
    backward: Backward
    output_count: int
    # Set if the marker stands for a whole custom op, not just the op before it.
    custom_op: Op | None
    node: tf.Operation = None


_markers: weakref.WeakValueDictionary[str, Marker] = weakref.WeakValueDictionary()


def attach_gradient(
    name: str, outputs: Tensors, inputs: Tensors, backward: Backward, custom_op: Op | None = None
) -> list[tf.Tensor]:
    """Gives `outputs` the gradient `backward`, and returns the tensors to use in their place.

    In eager mode, `outputs` must be new tensors that no tape has recorded yet.
    """
    marker = Marker(name, backward, len(outputs), custom_op)
    outputs = list(outputs)
    with interceptor.suspended():
        if not tf.executing_eagerly():
            marked = _insert(marker, [*outputs, *inputs])
            outputs = [
                b if is_differentiable(a) else a for a, b in zip(outputs, marked, strict=False)
            ]
        carriers = [i for i, output in enumerate(outputs) if is_differentiable(output)]

        def on_tape(*upstream: Any) -> Sequence[Any]:
            given = dict(zip(carriers, upstream, strict=True))
            return _run(marker, outputs, inputs, list(map(given.get, range(len(outputs)))))

        if carriers:
            private.record.record_operation(
                name, [outputs[i] for i in carriers], list(inputs), on_tape
            )
    return outputs


def marker_of(attributes: Any) -> Marker | None:
    """Returns the marker that the attributes of a `NodeDef` name, if there is one."""
    if not attributes or GRADIENT_ATTRIBUTE not in attributes:
        return None
    return _markers.get(attributes[GRADIENT_ATTRIBUTE].s.decode())


def was_loaded(node: Any) -> bool:
    """Whether a `NodeDef` was a marker until a SavedModel stored it."""
    named = node.op == "IdentityN" and NODE_NAME in node.name
    return named and GRADIENT_ATTRIBUTE in node.attr and marker_of(node.attr) is None


def _run(marker: Marker, outputs: Tensors, inputs: Tensors, upstream: Sequence[Any]) -> list[Any]:
    def dense(gradient: Any, output: tf.Tensor) -> Any:
        if not is_differentiable(output):
            return None
        if gradient is None:
            return None if output.dtype == tf.resource else tf.zeros_like(output)
        return tf.convert_to_tensor(gradient)

    if not tf.executing_eagerly():
        _capture_through_outer_graphs(tf.compat.v1.get_default_graph())
    with interceptor.suspended():
        return list(marker.backward(outputs, inputs, list(map(dense, upstream, outputs))))


def _capture_through_outer_graphs(graph: Any) -> None:
    """The gradient of a `cond` or loop may capture only from the graph right around it.

    A rule may read an eager tensor or a variable, so those are taken through each graph in turn.
    """
    if not hasattr(graph, "_forward_graph"):
        return
    _capture_through_outer_graphs(graph.outer_graph)
    weak_graph = weakref.ref(graph)

    def capture(tensor: tf.Tensor, *arguments: Any, **keywords: Any) -> tf.Tensor:
        inner: Any = weak_graph()
        if isinstance(tensor, private.tf_ops.EagerTensor) and inner.outer_graph.building_function:
            tensor = inner.outer_graph.capture(tensor)
        return type(inner).capture(inner, tensor, *arguments, **keywords)

    graph.capture = capture


def _insert(marker: Marker, tensors: Tensors) -> list[tf.Tensor]:
    _teach_vectorized_map()
    graph, key = tf.compat.v1.get_default_graph(), f"TfPluginGradient-{uuid.uuid4().hex}"
    if graph.building_function:  # Capture before tapes are stopped, since they record captures.
        tensors = [graph.capture(tensor) for tensor in tensors]
    with private.record.stop_recording(), graph.gradient_override_map({"IdentityN": key}):
        marked = tf.identity_n(tensors, name=NODE_NAME)
    for source, target in zip(tensors, marked, strict=True):
        private.handle_data_util.copy_handle_data(source, target)
    for unused in marked[marker.output_count :]:
        if unused.dtype == tf.resource:
            _deny_zero_gradient(unused)

    # The graph owns the marker, so that the registry does not keep graphs alive.
    marker.node = marked[0].op
    graph._tf_plugin_markers = getattr(graph, "_tf_plugin_markers", [])
    graph._tf_plugin_markers.append(marker)
    _markers[key] = marker
    registry = private.tf_ops._gradient_registry._registry

    @tf.autograph.experimental.do_not_convert
    def gradient(node: tf.Operation | None, *upstream: Any) -> list[Any]:
        return _graph_gradient(_markers[key], node, upstream)

    registry[key] = {"type": gradient, "location": None}
    weakref.finalize(marker, registry.pop, key, None)
    return marked


def _deny_zero_gradient(handle: tf.Tensor) -> None:
    """Stops TensorFlow from making a zero gradient for a handle, which it cannot do in a loop.

    TensorFlow makes zeros only for a handle that describes one value, so this one describes two.
    """
    data = private.handle_data_util.create_handle_data(tf.TensorShape(None), tf.float32)
    data.shape_and_type.append(data.shape_and_type[0])
    private.handle_data_util.set_handle_data(handle, data)


def _graph_gradient(marker: Marker, node: tf.Operation | None, upstream: Any) -> list[Any]:
    """Computes a marker's gradient. `node` is None when a SavedModel traces it to store it."""
    count, source = marker.output_count, marker.node if node is None else node
    gradients = _run(marker, source.outputs[:count], source.inputs[count:], upstream[:count])
    if node is None:
        _check_exportable(marker)
    return [None] * count + gradients


def _check_exportable(marker: Marker) -> None:
    if any(tensor.dtype == tf.resource for tensor in marker.node.inputs):
        raise ValueError(
            f"A SavedModel cannot keep a rule for {marker.name}, which takes a variable's handle"
        )
    # Loading copies the body of a `cond` or loop, but the stored gradient points into the old one.
    body = marker.node.graph
    captures = tf.compat.v1.get_default_graph().external_captures
    if body.is_control_flow_graph and any(getattr(x, "graph", None) is body for x in captures):
        warnings.warn(
            f"The rule for {marker.name} reads the op's tensors inside a `cond` or `while_loop`, "
            "and TensorFlow cannot differentiate that once it is loaded. The SavedModel will run; "
            "to train it, use `tf_plugin.gradients.with_overrides(loaded, {})`.",
            stacklevel=1,
        )


@functools.cache
def _teach_vectorized_map() -> None:
    """Makes `vectorized_map` keep our markers' gradients. It drops those of other `IdentityN`s."""

    def convert(stock: Any, call: Any) -> Any:
        marker = marker_of(call.op.node_def.attr)
        if marker is None:
            return stock(call)
        count = marker.output_count
        call.stack_inputs(range(count))
        tensors, varies = [x.t for x in call.inputs], [x.is_stacked for x in call.inputs]
        backward = functools.partial(_batched, marker.backward, varies[count:])
        outputs = attach_gradient(marker.name, tensors[:count], tensors[count:], backward)
        return list(map(private.pfor.wrap, outputs + tensors[count:], varies))

    def copy(
        stock: Any, op_type: str, inputs: Tensors, op_dtypes: Any, attrs: Any = None
    ) -> tf.Operation:
        marker = marker_of(attrs)
        if marker is None:
            return stock(op_type, inputs, op_dtypes, attrs)
        count = marker.output_count
        outputs = attach_gradient(marker.name, inputs[:count], inputs[count:], marker.backward)
        return tf.identity_n([*outputs, *inputs[count:]])[0].op

    patches.wrap_for_good("pfor._pfor_converter_registry[IdentityN]", convert)
    patches.wrap_for_good("pfor._create_op", copy)


def _batched(
    backward: Backward, varies: Sequence[bool], outputs: Tensors, inputs: Tensors, upstream: Any
) -> list[Any]:
    def one_example(example: Any) -> dict[int, tf.Tensor]:
        own_outputs, own_inputs, own_upstream = example
        gradients = backward(
            own_outputs,
            [own_inputs.get(i, shared) for i, shared in enumerate(inputs)],
            list(map(own_upstream.get, range(len(upstream)))),
        )
        return {i: tf.convert_to_tensor(g) for i, g in enumerate(gradients) if g is not None}

    stacked = (
        list(outputs),
        {i: value for i, value in enumerate(inputs) if varies[i]},
        {i: value for i, value in enumerate(upstream) if value is not None},
    )
    found = tf.vectorized_map(one_example, stacked, warn=False)
    summed = {i: g if varies[i] else tf.reduce_sum(g, axis=0) for i, g in found.items()}
    return list(map(summed.get, range(len(inputs))))
