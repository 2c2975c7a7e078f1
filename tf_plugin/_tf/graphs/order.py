"""Orders a graph's ops, since taking a loop's gradient upsets the graph's own order."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import tensorflow as tf

T = TypeVar("T")


def in_order(ops: Sequence[T], needs: Callable[[T], Iterable[T]]) -> list[T]:
    """`ops` and all that they need, each after what it needs."""
    ordered: dict[T, None] = {}
    pending, started = list(reversed(ops)), set()
    while pending:
        if (op := pending[-1]) in started:
            ordered.setdefault(pending.pop())
        else:
            started.add(op)
            pending += [other for other in needs(op) if other not in started]
    return list(ordered)


def sources_of(ops: Sequence[tf.Operation]) -> dict[tf.Operation, list[tf.Operation]]:
    """The ops that each must wait for. `ops` are in the order in which they were traced.

    When a trace ends, TensorFlow also orders the ops that use one variable, or have other effects.
    """
    sources = {op: [*(x.op for x in op.inputs), *op.control_inputs] for op in ops}
    since_writing: dict[Any, list[tf.Operation]] = {}  # The latest writer, and then the readers.
    for op in ops:
        handles = [x.name for x in op.inputs if x.dtype == tf.resource]
        for key in dict.fromkeys(handles or [None] * op.op_def.is_stateful):
            earlier = since_writing.setdefault(key, [])
            if op.type == "ReadVariableOp":
                sources[op] += [x for x in earlier[:1] if x.type != op.type]
                earlier.append(op)
            else:
                sources[op] += earlier
                since_writing[key] = [op]
    return sources
