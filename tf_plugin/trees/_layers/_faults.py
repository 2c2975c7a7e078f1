"""Reports invalid `parents` from stock ops: by an error, or under XLA by NaN."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_plugin import _graph
from tf_plugin.trees._data._forest import PADDING


def refuse(
    faults: Mapping[str, tf.Tensor], width: tf.Tensor | None, noun: str = "node"
) -> tf.Tensor:
    """Raises an error at run time if any entry of a fault is true.

    XLA cannot raise errors, so this also returns a boolean tensor that is true if there is no
    fault.
    """
    checks: list[Any] = []
    valid = tf.constant(True)
    for cause, fault in faults.items():
        clear = ~tf.reduce_any(fault)
        if not _graph.tracing_for_xla():
            first = tf.argmax(tf.concat([tf.cast(fault, tf.int32), [0]], 0), output_type=tf.int32)
            place, numbers = f"{noun} {{}}", [first]
            if width is not None:
                row = first // tf.maximum(width, 1)
                place, numbers = f"{place} of row {{}}", [first - row * width, row]
            with tf.control_dependencies(checks):
                checks = [
                    tf.debugging.Assert(clear, [tf.strings.format(f"{place} {cause}", numbers)])
                ]
        valid &= clear
    with tf.control_dependencies(checks):
        return tf.identity(valid)


def poisoned(values: tf.Tensor, parents: tf.Tensor, levels: tf.Tensor) -> tf.Tensor:
    """`values`, or NaN throughout if `parents` is invalid and XLA could not say so."""
    if not _graph.tracing_for_xla():
        return values
    invalid = tf.reduce_any((levels < 0) & (parents != PADDING))
    return values * tf.cast(tf.where(invalid, float("nan"), 1.0), values.dtype)
