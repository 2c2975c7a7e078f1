"""Looks into traced functions."""

import tensorflow as tf

from tf_plugin._tf import graphs


def op_types(function, *arguments):
    """The type of every op that a trace of `function` runs, nested functions included."""
    if not hasattr(function, "get_concrete_function"):
        function = tf.function(function)
    return _types_in(function.get_concrete_function(*arguments).graph)


def _types_in(graph):
    ends = [*(x.op for x in graph.outputs), *graph.control_outputs]
    ends += [op for op in graph.get_operations() if op.op_def.is_stateful]
    types = []
    for op in graphs.in_order(ends, lambda op: [*(x.op for x in op.inputs), *op.control_inputs]):
        types.append(op.type)
        for value in op.node_def.attr.values():
            for called in [value.func] if value.HasField("func") else value.list.func:
                types += _types_in(_function_named(called.name, graph).graph)
    return types


def _function_named(name, graph):
    return graph._get_function(name) or _function_named(name, graph.outer_graph)
