"""Finds the ops of a traced function that a custom gradient hides from the backward pass."""

from typing import Any

import tensorflow as tf

from tf_plugin._tf.graphs import markers
from tf_plugin._tf.graphs.interceptor import Interceptor
from tf_plugin._tf.graphs.op_view import has_own_gradient, recomputes
from tf_plugin._tf.graphs.order import in_order

# A tally's keys are (scope, (event, op type)), and these are the events.
MATCHED, REACHED, HIDDEN = "matched", "reached", "hidden"


def count_as_hidden(active: Interceptor, before: Any) -> None:
    """Takes back the matches since the tally `before`, because a custom gradient wins."""
    for (scope, (event, op_type)), count in (active.tally() - before).items():
        if event != HIDDEN:
            active.credit({(scope, (event, op_type)): -count})
        if event == MATCHED:
            active.credit({(scope, (HIDDEN, op_type)): count})


def hidden_ops(graph: Any) -> set[tf.Operation]:
    """A custom gradient is an `IdentityN` of its results and arguments. Only results are used."""
    nodes = [
        node
        for node in graph.get_operations()
        if node.type == "IdentityN"
        and has_own_gradient(node)
        and not recomputes(node)
        and markers.marker_of(node.node_def.attr) is None
    ]
    results, arguments = [], {}
    for node in nodes:
        pairs = list(zip(node.inputs, node.outputs, strict=True))
        count = max((i + 1 for i, (_, output) in enumerate(pairs) if output.consumers()), default=0)
        results += node.inputs[:count]
        arguments[node] = node.inputs[count:]
    if not results:
        return set()
    ends = [x.op for x in graph.outputs]
    live = in_order(ends, lambda op: [x.op for x in arguments.get(op, op.inputs)])
    behind = in_order([x.op for x in results], lambda op: [x.op for x in op.inputs])
    return set(behind) - set(live)
