"""What a rewriter is shown of a graph, and what it answers."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import tensorflow as tf


class Section(NamedTuple):
    """The ops of one call, or of one whole function."""

    ops: Sequence[tf.Operation]
    arguments: Sequence[tf.Tensor]
    results: Sequence[tf.Tensor]
    # Whether the caller can ask for the gradient of one result with respect to another.
    inlined: bool = False
    # The ops that must stay, because Python looks at them later.
    held: Collection[tf.Operation] = ()


def whole(graph: Any) -> Section:
    arguments = [x for x in graph.inputs if x.dtype != tf.resource]
    # TensorFlow ends each result with an `Identity`.
    ends = {x.op for x in graph.outputs if x.op.type == "Identity"}
    return Section(
        graph.get_operations(), arguments, graph.outputs, held={*ends, *graph.control_outputs}
    )


class Replacement(NamedTuple):
    """Ops to replace. `emit` takes `inputs` or their copies, and makes new `outputs`."""

    ops: Sequence[tf.Operation]
    inputs: Sequence[tf.Tensor]
    outputs: Sequence[tf.Tensor]
    emit: Callable[[list[tf.Tensor]], list[tf.Tensor]]
    # Whether `emit` makes just one op, whose outputs may have nothing to do with each other.
    independent_outputs: bool = True


# Takes a section, and the names of the calls that lead to it as a prefix for the names in it.
Rewriter = Callable[[Section, str], Sequence[Replacement]]
