"""Reports invalid `parents` from stock ops: by an error, or under XLA by NaN."""

from collections.abc import Mapping

import tensorflow as tf

from tf_plugin._tf import graphs
from tf_plugin.trees._data._forest import PADDING


def refuse(
    faults: Mapping[str, tf.Tensor], width: tf.Tensor | None, noun: str = "node"
) -> tf.Tensor:
    """Raises an error that names the first fault. For XLA, also returns whether there is none."""
    checks: list[tf.Operation] = []
    for cause, fault in ({} if graphs.tracing_for_xla() else faults).items():
        first = tf.argmax(tf.concat([tf.cast(fault, tf.int32), [0]], 0), output_type=tf.int32)
        place, numbers = f"{noun} {{}}", [first]
        if width is not None:
            row = first // tf.maximum(width, 1)
            place, numbers = f"{place} of row {{}}", [first - row * width, row]
        with tf.control_dependencies(checks):
            checks = graphs.require(~fault, tf.strings.format(f"{place} {cause}", numbers))
    return graphs.after(checks, ~tf.reduce_any([tf.reduce_any(x) for x in faults.values()]))


def poisoned(values: tf.Tensor, parents: tf.Tensor, levels: tf.Tensor) -> tf.Tensor:
    """`values`, or NaN throughout if `parents` is invalid and XLA could not say so."""
    if not graphs.tracing_for_xla():
        return values
    invalid = tf.reduce_any((levels < 0) & (parents != PADDING))
    return values * tf.cast(tf.where(invalid, float("nan"), 1.0), values.dtype)
