"""Reads TensorFlow's reductions, and the ops that are made of them."""

import tensorflow as tf

from tf_plugin._regions.program import Value

_PLAIN = {"Sum": "reduce_sum", "Mean": "reduce_sum", "Max": "reduce_max", "Min": "reduce_min"}
# Op types, and their names in TensorFlow's Python API.
NAMES = _PLAIN | {
    "Mean": "reduce_mean",
    "L2Loss": "l2_loss",
    "Softmax": "softmax",
    "LogSoftmax": "log_softmax",
}
SOFTMAXES = "Softmax", "LogSoftmax"
_LAST_AXIS, _MOST_AXES = 1, 63


def axes_of(op: tf.Operation) -> int | None:
    """The mask of the axes that the op reduces, or None if they are not known before it runs."""
    rank = op.inputs[0].shape.rank
    if op.type in SOFTMAXES:
        return None if rank == 0 else _LAST_AXIS
    if rank is None or rank > _MOST_AXES:
        return None
    if op.type == "L2Loss":
        return (1 << rank) - 1
    axes = tf.get_static_value(op.inputs[1])
    if axes is None:
        return None
    bits = {rank - 1 - int(axis) % rank for axis in axes.flat if -rank <= axis < rank}
    # The stock op refuses an axis that is repeated or out of range.
    return sum(1 << bit for bit in bits) if len(bits) == axes.size else None


def translate(op: tf.Operation, x: Value, axes: int | None = None) -> Value:
    """`axes` replaces the op's own."""
    axes = axes_of(op) if axes is None else axes
    assert axes is not None
    if op.type in SOFTMAXES:
        shifted = x - x("stop_gradient").along("reduce_max", axes)
        total = shifted("exp").along("reduce_sum", axes)
        if op.type == "LogSoftmax":
            return shifted - total("log")
        return shifted("exp") * total("reciprocal")
    if op.type == "L2Loss":
        return x("square").along("reduce_sum", axes).along("drop_axes", axes) * 0.5
    result = x.along(_PLAIN[op.type], axes)
    if op.type == "Mean":
        result /= x.along("axes_size", axes)
    return result if op.get_attr("keep_dims") else result.along("drop_axes", axes)
