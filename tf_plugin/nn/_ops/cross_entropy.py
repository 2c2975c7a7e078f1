"""The cross-entropy of logits and integer labels."""

from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin.nn._ops import common


def _portable(logits: tf.Tensor, labels: tf.Tensor, counted: tf.Tensor) -> list[tf.Tensor]:
    if common.is_given(counted):
        logits = tf.where(counted[..., None], logits, 0.0)
    largest = tf.stop_gradient(tf.reduce_max(logits, -1))
    shifted = logits - largest[..., None]
    total = tf.reduce_sum(tf.exp(shifted), -1)
    is_label = labels[..., None] == tf.range(tf.shape(logits, tf.int64)[-1])
    losses = tf.math.log(total) - tf.reduce_sum(tf.where(is_label, shifted, 0.0), -1)
    return [losses, tf.stop_gradient(tf.stack([largest, total], -1))]


def portable_backward(
    logits: tf.Tensor, labels: tf.Tensor, counted: tf.Tensor, _: tf.Tensor, upstream: tf.Tensor
) -> tf.Tensor:
    return common.pull_back(lambda x: _portable(x, labels, counted)[0], [logits], upstream)[0]


def _gradient(op: Any, upstream: Any, _: Any) -> list[tf.Tensor | None]:
    upstream = common.dense_upstream(upstream, op.outputs[0])
    return [BACKWARD(*common.inputs_of(op), op.outputs[1], upstream), None, None]


BACKWARD = common.gradient_op("FastCrossEntropyGrad", portable_backward)
CROSS_ENTROPY = _native.NativeOp("FastCrossEntropy", _portable, _gradient)
