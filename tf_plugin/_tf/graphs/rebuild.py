"""Copies a traced function op by op, to replace some ops or to show them to an interceptor."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from tf_plugin._tf import private
from tf_plugin._tf.graphs import hidden, interceptor, markers, section, state
from tf_plugin._tf.graphs.op_view import (
    GRADIENT_ATTRIBUTE,
    Op,
    graph_op,
    is_differentiable,
    recomputes,
    registered_gradient,
    with_tensors,
)
from tf_plugin._tf.graphs.order import in_order
from tf_plugin._tf.graphs.section import Replacement, Rewriter

ConcreteFunction: TypeAlias = tf.types.experimental.ConcreteFunction

CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
CONTROL_FLOW = frozenset(
    prefix + name for prefix in ("", "Stateless") for name in ("If", "Case", "While")
)
_BACKWARD_SCOPES = {"gradient_tape", "gradients"}


class CannotCopyError(ValueError):
    pass


def nodes_in(graph: Any) -> Iterator[Any]:
    """The `NodeDef`s of a graph, and of the functions that it calls."""
    yield from (op.node_def for op in graph.get_operations())
    for callee in graph._functions.values():
        yield from callee.cached_definition.node_def


def affected(function: ConcreteFunction, active: interceptor.Interceptor) -> bool:
    """Whether the function, or one that it calls, has an op with a rule or its own gradient."""
    nodes = list(nodes_in(function.graph))
    wanted = [op_type for op_type in {node.op for node in nodes} if active.wants(op_type)]
    return any(map(active.has_rule, wanted)) or any(
        node.op == "IdentityN" and GRADIENT_ATTRIBUTE in node.attr for node in nodes
    )


def rebuild(function: ConcreteFunction, input_count: int) -> ConcreteFunction:
    """Copies a function. The copy takes its flat inputs and captures, `input_count` in all."""
    # Taking a gradient adds outputs to the graph.
    output_count = function._delayed_rewrite_functions._num_inference_outputs
    copier = _Copier(function.graph, None, None)
    graph = copier.copy(input_count, output_count)
    if copier.gave_a_rule and copier.met_a_backward_pass:
        raise CannotCopyError(
            f"{function.graph.name!r} takes gradients inside itself, and those were fixed when it "
            "was traced. To override them, call the `tf.function` that it came from."
        )
    graph.structured_outputs = function.graph.structured_outputs
    return private.concrete_function.ConcreteFunction.from_func_graph(
        graph, function.function_type, function._attrs
    )


class _Copier:
    def __init__(
        self,
        source: tf.Graph,
        caller: "tuple[_Copier | None, tf.Operation] | None",
        rewriter: Rewriter | None,
    ) -> None:
        self._caller, self._rewriter = caller, rewriter
        outer = caller[0] if caller else None
        self._root: _Copier = outer._root if outer else self
        self.gave_a_rule = self.met_a_backward_pass = False  # The root keeps these for all.
        self._prefix: str = f"{outer._prefix if outer else ''}{caller[1].name}/" if caller else ""
        if caller and caller[1].type in CONTROL_FLOW:
            self._prefix += f"{source.name}/"
        replacements = rewriter(section.whole(source), self._prefix) if rewriter else ()
        self._replaced = {op for replacement in replacements for op in replacement.ops}
        self._replacements = {x.op: each for each in replacements for x in each.outputs}
        self._source = source
        self._target = private.func_graph.FuncGraph(f"{source.name}_rebuilt")
        self._tensors: dict[str, tf.Tensor] = {}
        self._nodes: dict[str, tf.Operation] = {}
        self._intercepted: set[str] = set()

    def copy(self, input_count: int, output_count: int) -> tf.Graph:
        source, target = self._source, self._target
        with target.as_default(), private.record.stop_recording():
            # An op inside a replacement is copied only if a custom gradient turns out to read it.
            inner = self._replaced - self._replacements.keys()
            self._copy_nodes([node for node in source.get_operations() if node not in inner])
        target.inputs = [self._tensors[x.name] for x in source.inputs[:input_count]]
        target.outputs = [self._tensors[x.name] for x in source.outputs[:output_count]]
        target.structured_outputs = list(target.outputs)
        target.control_outputs = [self._nodes[node.name] for node in source.control_outputs]
        target.variables = source.variables
        if not source.saveable:
            target.mark_as_unsaveable(source.saving_errors)
        self._root.met_a_backward_pass |= any(map(_is_backward, source.get_operations()))
        return target

    def _copy_nodes(self, nodes: Sequence[tf.Operation]) -> None:
        for node in in_order(nodes, self._needs):
            if node.name in self._nodes:
                continue
            if replacement := self._replacements.get(node):
                self._replace(replacement)
            else:
                self._copy_node(node)

    def _needs(self, node: tf.Operation) -> list[tf.Operation]:
        if node.type == "NextIteration":
            raise CannotCopyError(
                f"{self._source.name!r} has a TensorFlow 1 loop, which cannot be rewritten. "
                "Trace it again after `tf.compat.v1.enable_control_flow_v2()`."
            )
        inputs = (self._replacements.get(node) or node).inputs
        return [*(x.op for x in inputs), *node.control_inputs]

    def _replace(self, replacement: Replacement) -> None:
        outputs = replacement.emit([self._tensors[x.name] for x in replacement.inputs])
        for old, new in zip(replacement.outputs, outputs, strict=True):
            new.set_shape(old.shape)
            self._tensors[old.name], self._nodes[old.op.name] = new, new.op

    def _copy_node(self, node: tf.Operation) -> None:
        inputs = [self._tensors[x.name] for x in node.inputs]
        controls = [self._nodes[control.name] for control in node.control_inputs]
        with tf.control_dependencies(controls), tf.device(node.device):
            outputs = self._with_own_gradient(node, inputs) if node.type == "IdentityN" else None
            if outputs is not None:
                copied = tf.group(outputs)
            else:
                copied = self._create(node, inputs)
                outputs = self._intercept(node, graph_op(copied)) or copied.outputs
        self._nodes[node.name] = copied
        self._tensors.update(zip((x.name for x in node.outputs), outputs, strict=True))

    @functools.cached_property
    def _hidden(self) -> set[tf.Operation]:
        return hidden.hidden_ops(self._source)

    def _intercept(self, node: tf.Operation, op: Op) -> list[tf.Tensor] | None:
        active = interceptor.current()
        if active is None or _is_backward(node) or not active.wants(op.type):
            return None
        before = active.tally()
        outputs = active.on_op(op)
        if active.has_rule(op.type) and node in self._hidden:
            hidden.count_as_hidden(active, before)
        if outputs is not None:
            self._intercepted.add(node.name)
            self._root.gave_a_rule = True
        return outputs

    def _create(self, node: tf.Operation, inputs: Sequence[tf.Tensor]) -> tf.Operation:
        attributes = node.node_def.attr
        callee = copy_callees(node, attributes, self._target, self, self._rewriter)
        if node.type in CALLS:
            attributes.pop(GRADIENT_ATTRIBUTE, None)  # That gradient belongs to the old callee.
        attributes.pop("_class", None)  # Colocation names ops, which may be renamed.
        dtypes = [x.dtype for x in node.outputs]
        copied = self._target._create_op_internal(
            node.type, list(inputs), dtypes, name=node.name, attrs=dict(attributes)
        )
        if node.type in CALLS:
            copied._gradient_function = callee._get_gradient_function()
        for old, new in zip(node.outputs, copied.outputs, strict=True):
            new.set_shape(old.shape)
            private.handle_data_util.copy_handle_data(old, new)
        return copied

    def _in_source(self, tensor: tf.Tensor) -> tf.Tensor:
        """Finds the tensor of the source graph that stands for `tensor`.

        A SavedModel's gradients may read a caller's tensor instead of the argument that it was
        passed as.
        """
        if tensor.graph is self._source:
            return tensor
        if self._caller is not None:
            outer, call = self._caller
            outer_tensor = outer._in_source(tensor) if outer else tensor
            arguments = call.inputs[-len(self._source.inputs) :]
            for argument, parameter in zip(arguments, self._source.inputs, strict=False):
                if argument is outer_tensor:
                    return parameter
        raise CannotCopyError(
            f"{self._source.name!r} cannot be rewritten: a `tf.custom_gradient` in it reads "
            f"{tensor.name!r}, which belongs to another function"
        )

    def _with_own_gradient(self, node: tf.Operation, inputs: list[tf.Tensor]) -> Any:
        attributes = node.node_def.attr
        if marker := markers.marker_of(attributes):
            outputs, rest = inputs[: marker.output_count], inputs[marker.output_count :]
            replaced = None
            if marker.custom_op is not None:
                replaced = self._intercept(node, with_tensors(marker.custom_op, rest, outputs))
            elif node.inputs[0].op.name in self._intercepted:
                replaced = outputs  # The new rule wins over the one it was traced with.
            if replaced is None:
                replaced = markers.attach_gradient(
                    marker.name, outputs, rest, marker.backward, marker.custom_op
                )
            return replaced + rest
        if GRADIENT_ATTRIBUTE in attributes:
            return self._with_custom_gradient(node, inputs)
        return None

    def _with_custom_gradient(self, node: tf.Operation, inputs: list[tf.Tensor]) -> Any:
        """Copies a `tf.custom_gradient`, whose function is traced to swap in the copied tensors."""
        try:
            stock = registered_gradient(node.get_attr(GRADIENT_ATTRIBUTE).decode())
        except LookupError:  # The gradient was not saved, so the copy fails as the original does.
            return None
        carriers = [i for i, x in enumerate(node.outputs) if is_differentiable(x)]

        def of_carriers(*upstream: tf.Tensor) -> Any:
            assert stock is not None
            given = dict(zip(carriers, upstream, strict=True))
            return stock(node, *map(given.get, range(len(node.outputs))))

        specs = [tf.TensorSpec.from_tensor(node.outputs[i], f"upstream_{i}") for i in carriers]
        # The ops of a backward pass are not the user's, unless it runs the forward pass again.
        seen_by = interceptor.current() if recomputes(node) else None
        with interceptor.Period(seen_by), state.recording():
            traced = tf.function(of_carriers, autograph=False).get_concrete_function(*specs)
        captures = traced.captured_inputs
        held = {
            i: self._in_source(x)
            for i, x in enumerate(captures)
            if tf.is_symbolic_tensor(x) and x.graph.building_function
        }

        def backward(_: Any, tensors: Sequence[tf.Tensor], upstream: Sequence[Any]) -> list[Any]:
            swapped = dict(zip(held, tensors[len(inputs) :], strict=True))
            gradients = traced._call_flat(
                [upstream[i] for i in carriers],
                [swapped.get(i, capture) for i, capture in enumerate(captures)],
            )
            return [*gradients, *[None] * len(held)]

        self._copy_nodes([x.op for x in held.values()])
        extra = [self._tensors[x.name] for x in held.values()]
        return markers.attach_gradient(node.name, inputs, inputs + extra, backward)


def copy_callees(
    node: tf.Operation,
    attributes: Any,
    target: Any,
    outer: _Copier | None,
    rewriter: Rewriter | None,
) -> Any:
    """Gives `target` the functions that the node's attributes name, and returns the last copy.

    Those of calls, branches and loops are copied, and `attributes` then names the copies.
    """
    callee, compiled = None, "_XlaMustCompile" in attributes and attributes["_XlaMustCompile"].b
    for value in attributes.values():
        for reference in [value.func] if value.HasField("func") else value.list.func:
            function = _find_function(node.graph, reference.name)
            if node.type in CALLS | CONTROL_FLOW:
                callee = _rebuild_callee(function, (outer, node), None if compiled else rewriter)
                callee.graph.is_control_flow_graph = node.type in CONTROL_FLOW
                callee.add_to_graph(target)
                reference.name = callee.name
            elif function is not None:
                target._add_function_recursive(function)
    return callee


def _rebuild_callee(
    function: Any, caller: tuple[_Copier | None, tf.Operation], rewriter: Rewriter | None
) -> ConcreteFunction:
    definition = function.cached_definition
    counts = len(definition.signature.input_arg), len(definition.signature.output_arg)
    graph = _Copier(function.graph, caller, rewriter).copy(*counts)
    dropped = ("_input_shapes", "backward_function_name", "forward_function_name")
    attributes = {name: value for name, value in definition.attr.items() if name not in dropped}
    return private.concrete_function.ConcreteFunction.from_func_graph(graph, None, attributes)


def called_graph(op: tf.Operation, attribute: str) -> Any:
    """The graph of the function that an attribute of a call or a branch names."""
    return _find_function(op.graph, op.get_attr(attribute).name).graph


def _find_function(graph: Any, name: str) -> Any:
    found = (each._get_function(name) for each in state.enclosing_graphs(graph))
    return next(filter(None, found), None)


def _is_backward(node: tf.Operation) -> bool:
    return not _BACKWARD_SCOPES.isdisjoint(node.name.split("/")[:-1])
