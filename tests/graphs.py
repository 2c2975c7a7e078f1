"""Looks into traced functions."""

import tensorflow as tf


def op_types(function, *arguments):
    """The type of every op in a trace of `function`, nested functions included."""
    if not hasattr(function, "get_concrete_function"):
        function = tf.function(function)
    graph = function.get_concrete_function(*arguments).graph.as_graph_def()
    nested = [node for called in graph.library.function for node in called.node_def]
    return [node.op for node in [*graph.node, *nested]]
