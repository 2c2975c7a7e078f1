"""Shows the current thread's interceptor every op that runs or is traced.

The hooks are in place only while some thread has an interceptor, so TensorFlow is otherwise
untouched. They go where TensorFlow looks a name up on every call.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf

from tf_plugin._native import DECLARED
from tf_plugin._regions.program import decode
from tf_plugin._regions.table import NAME_OF_RAW_OP
from tf_plugin._tf import private
from tf_plugin._tf.graphs import hidden, interceptor, rebuild
from tf_plugin._tf.graphs.interceptor import Interceptor
from tf_plugin._tf.graphs.op_view import Op, eager_op, graph_op, with_tensors
from tf_plugin._tf.patches import Overlay, SharedPatches
from tf_plugin.gradients._interception import _activations, _trace_limit

ConcreteFunction: TypeAlias = tf.types.experimental.ConcreteFunction

Function = Callable[..., Any]
_RECORDED = "_tf_plugin_recorded"


class Interception(interceptor.Period):
    """A period with an interceptor, in which the hooks that it needs are in place."""

    def __init__(self, active: Interceptor) -> None:
        super().__init__(active)
        self._patches = [_hooks]
        if any(map(active.has_rule, _activations.OP_TYPES)):
            self._patches.append(_activations.PATCHES)

    def __enter__(self) -> None:
        try:
            for patches in self._patches:
                patches.hold(self)
            super().__enter__()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception: Any) -> None:
        super().__exit__()
        for patches in self._patches:
            patches.release(self)


def _hook(replacement: Function) -> Callable[[Function], Function]:
    """Calls `replacement(interceptor, stock, ...)` on threads that have an interceptor."""

    def replace(stock: Function) -> Function:
        def hooked(*arguments: Any, **keywords: Any) -> Any:
            active = interceptor.current()
            if active is None:
                return stock(*arguments, **keywords)
            return replacement(active, stock, *arguments, **keywords)

        return hooked

    return replace


def _show(active: Interceptor, op: Op) -> list[tf.Tensor]:
    outputs = active.on_op(op)
    if outputs is None:
        return op.outputs
    setattr(outputs[0], _RECORDED, True)
    return outputs


def _fast_path(active: Interceptor, stock: Function, context: Any, op_type: str, *rest: Any) -> Any:
    # The fast path records gradients and reads variables in C, where no hook would see them.
    if active.wants(op_type) or active.has_rule("ReadVariableOp"):
        raise private.eager_core._FallbackException
    return stock(context, op_type, *rest)


def _eager_op(
    active: Interceptor,
    stock: Function,
    op_name: Any,
    num_outputs: int,
    inputs: Any,
    attrs: Any,
    ctx: Any,
    name: str | None = None,
) -> Any:
    outputs, op_type = (
        stock(op_name, num_outputs, inputs, attrs, ctx, name),
        tf.compat.as_str(op_name),
    )
    if not (outputs and active.wants(op_type)):
        return outputs
    return _show(active, eager_op(op_type, name, inputs, outputs, attrs))


def _graph_op(active: Interceptor, stock: Function, *arguments: Any, **keywords: Any) -> Any:
    structure, stateful, node, outputs = stock(*arguments, **keywords)
    if outputs and active.wants(node.type):
        outputs = _show(active, with_tensors(graph_op(node), node.inputs, outputs))
    return structure, stateful, node, outputs


def _record_gradient(
    _: Interceptor, stock: Function, op_name: str, inputs: Any, attrs: Any, outputs: Any
) -> None:
    if not (outputs and hasattr(outputs[0], _RECORDED)):
        with interceptor.suspended():
            stock(op_name, inputs, attrs, outputs)


def _record_operation(
    _: Interceptor, stock: Function, op_type: str, output_tensors: Any, *rest: Any, **keywords: Any
) -> None:
    # A variable records its read a second time.
    if not (op_type == "ReadVariableOp" and hasattr(output_tensors[0], _RECORDED)):
        stock(op_type, output_tensors, *rest, **keywords)


def _around_stop_gradient(active: Interceptor, stock: Function) -> Any:
    return contextlib.nullcontext() if active.has_rule("StopGradient") else stock()


def _unseen(_: Interceptor, stock: Function, *arguments: Any, **keywords: Any) -> Any:
    """Hides the ops of backward passes and of vectorising, which are not the user's own."""
    with interceptor.suspended():
        return stock(*arguments, **keywords)


def _replica_thread(
    active: Interceptor, stock: Function, thread: Any, *rest: Any, **kw: Any
) -> None:
    stock(thread, *rest, **kw)
    interceptor.hand_to(thread, active)


def _custom_gradient(active: Interceptor, stock: Function, f: Function, *rest: Any) -> Any:
    recomputes = getattr(f, "__qualname__", "").startswith("recompute_grad.")

    @functools.wraps(f)
    def forward(*arguments: Any, **keywords: Any) -> Any:
        before = active.tally()
        result, gradient = f(*arguments, **keywords)
        if not recomputes:
            hidden.count_as_hidden(active, before)
            return result, gradient

        def recompute(*upstream: Any, **variables: Any) -> Any:
            with Interception(active):
                return gradient(*upstream, **variables)

        return result, private.tf_decorator.make_decorator(gradient, recompute)

    return stock(forward, *rest)


@dataclasses.dataclass
class _ScopedTrace:
    """What a function's graph remembers of the interceptor that it was made under."""

    key: Any
    counts: dict[Any, int]
    credited: bool = True  # Tracing has already counted the ops, so the first call must not.


def _cache_key(active: Interceptor, stock: Function, *arguments: Any) -> Any:
    key = stock(*arguments)
    return key._replace(context=_trace_limit.ScopedContext(key.context, active.key))


def _trace(active: Interceptor, stock: Function, *arguments: Any) -> ConcreteFunction:
    before = active.tally()
    function = stock(*arguments)
    function.graph._tf_plugin_trace = _ScopedTrace(active.key, active.tally() - before)
    return function


def _new_trace(active: Interceptor, stock: Function, *arguments: Any) -> ConcreteFunction:
    options = arguments[-1]
    if options.function_cache is not None:
        _trace_limit.make_room_in_cache(options.function_cache, active.key, options.name)
    return _trace(active, stock, *arguments)


def _call(
    active: Interceptor, stock: Function, function: Any, tensor_inputs: Any, captured_inputs: Any
) -> Any:
    trace = getattr(function.graph, "_tf_plugin_trace", None)
    if trace is None or trace.key != active.key:
        copies = vars(function).setdefault("_tf_plugin_copies", {})
        if active.key not in copies:
            count, copy = len(tensor_inputs) + len(captured_inputs), None
            _check_regions(active, function)
            if rebuild.affected(function, active):
                copy = _trace(active, rebuild.rebuild, function, count)
            copies[active.key] = copy
            _trace_limit.make_room(copies, tf.compat.as_str(function.name))
        copy = copies[active.key]
        function, trace = (function, None) if copy is None else (copy, copy.graph._tf_plugin_trace)
    if trace is not None:
        if not trace.credited:
            active.credit(trace.counts)
        trace.credited = False
    with interceptor.suspended():
        return stock(function, tensor_inputs, captured_inputs)


def _check_regions(active: Interceptor, function: ConcreteFunction) -> None:
    ruled = {name: op_type for op_type, name in NAME_OF_RAW_OP.items() if active.has_rule(op_type)}
    for node in rebuild.nodes_in(function.graph):
        if node.op in DECLARED and node.op.startswith("Fast") and node.op != "FastAttention":
            raise rebuild.CannotCopyError(
                f"Rules cannot apply to {function.graph.name!r}, which was traced from an "
                "accelerated model. Call the model or function that it came from."
            )
        if ruled and node.op == "FusedElementwise":
            for step in decode(node.attr["region"].s.decode()).program.nodes:
                if step.op in ruled:
                    raise rebuild.CannotCopyError(
                        f"Gradients cannot be overridden or guided in {function.graph.name!r}, "
                        f"because its ops, such as {ruled[step.op]}, are already fused. Use the "
                        "model or function that it came from, or export that inside "
                        "`tf_plugin.portable()`."
                    )


def _without_stop(record: Any) -> Overlay:
    return Overlay(record, stop_recording=_hook(_around_stop_gradient)(record.stop_recording))


HOOKS = {
    "pywrap_tfe.TFE_Py_FastPathExecute": _hook(_fast_path),
    "execute.execute": _hook(_eager_op),
    "op_def_library._apply_op_helper": _hook(_graph_op),
    "execute.record_gradient": _hook(_record_gradient),
    "record.record_operation": _hook(_record_operation),
    "array_ops.record": _without_stop,
    "imperative_grad.imperative_grad": _hook(_unseen),
    "gradients_util._GradientsHelper": _hook(_unseen),
    "pfor.PFor.convert": _hook(_unseen),
    "mirrored_run._MirroredReplicaThread.__init__": _hook(_replica_thread),
    "custom_gradient._eager_mode_decorator": _hook(_custom_gradient),
    "custom_gradient._graph_mode_decorator": _hook(_custom_gradient),
    "function_context.make_function_context": _hook(_cache_key),
    "tracing_compilation._create_concrete_function": _hook(_new_trace),
    "concrete_function.ConcreteFunction._call_flat": _hook(_call),
}
_hooks = SharedPatches(lambda: HOOKS)
