"""Makes a traced op again, in another graph and on other inputs."""

from collections.abc import Callable, Hashable, Sequence

import tensorflow as tf


def has_effects(op: tf.Operation) -> bool:
    """Whether running it twice may differ from running it once, or it calls functions."""
    attributes = op.node_def.attr.values()
    return op.op_def.is_stateful or any(x.HasField("func") or x.list.func for x in attributes)


def recipe_of(
    op: tf.Operation,
) -> tuple[Hashable, Callable[[Sequence[tf.Tensor]], list[tf.Tensor]]]:
    """A key that is equal for ops that compute the same, and a function that makes such an op."""
    op_type, dtypes = op.type, [output.dtype for output in op.outputs]
    attributes = {name: value for name, value in op.node_def.attr.items() if name[0] != "_"}

    def create(inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        graph = tf.compat.v1.get_default_graph()
        return graph._create_op_internal(op_type, list(inputs), dtypes, attrs=attributes).outputs

    described = sorted((name, value.SerializeToString()) for name, value in attributes.items())
    return (op_type, *described), create
