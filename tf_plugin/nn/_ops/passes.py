"""What lies between products: pooling, batch normalisation and dropout."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin.nn._ops import common
from tf_plugin.nn._ops.common import absent, is_given


def _pool(
    x: tf.Tensor,
    window: Sequence[int],
    strides: Sequence[int],
    same: bool = False,
    largest: bool = True,
) -> tf.Tensor:
    pool = tf.nn.max_pool2d if largest else tf.nn.avg_pool2d
    return pool(x, list(window), list(strides), "SAME" if same else "VALID")


def _pool_backward(x: tf.Tensor, _: tf.Tensor, upstream: tf.Tensor, **options: Any) -> tf.Tensor:
    return common.pull_back(lambda x: _pool(x, **options), [x], upstream)[0]


def _pool_gradient(op: Any, upstream: Any) -> tf.Tensor:
    given = *common.inputs_of(op), op.outputs[0], tf.convert_to_tensor(upstream)
    return _POOL_BACKWARD(*given, **_native.attributes_of(op))


def _normalise(
    x: tf.Tensor,
    scale: tf.Tensor,
    bias: tf.Tensor,
    residual: tf.Tensor,
    epsilon: float,
    activation: str = "none",
) -> list[tf.Tensor]:
    # As in Keras. Under TensorFlow 2.21 its second derivative holds the mean constant.
    mean, variance = tf.nn.moments(x, list(range(x.shape.rank - 1)))
    y = (x - mean) * (scale * tf.math.rsqrt(variance + epsilon)) + bias
    return [
        common.ACTIVATIONS[activation](y + residual if is_given(residual) else y),
        mean,
        variance,
    ]


def _normalise_backward(*inputs: tf.Tensor, epsilon: float, activation: str = "none") -> Any:
    x, scale, bias, y, _, _, upstream, *of_statistics = inputs
    if had_residual := is_given(y):
        upstream, activation = common.before_activation(upstream, y, activation), "none"
    gradients = common.pull_back(
        lambda x, scale, bias: _normalise(x, scale, bias, absent(), epsilon, activation),
        [x, scale, bias],
        [upstream, *of_statistics],
    )
    return [*gradients, upstream if had_residual else absent()]


def _normalise_gradient(op: Any, *upstream: Any) -> list[tf.Tensor | None]:
    (x, scale, bias, residual), (y, mean, variance) = common.inputs_of(op), op.outputs
    upstreams, options = (
        [*map(common.dense_upstream, upstream, op.outputs)],
        _native.attributes_of(op),
    )
    # A sum with no activation after it hands its gradient on as it is.
    reads_y = is_given(residual) and options["activation"] != "none"
    *gradients, of_residual = _BATCH_NORM_BACKWARD(
        x, scale, bias, y if reads_y else absent(), mean, variance, *upstreams, **options
    )
    return [*gradients, of_residual if reads_y else upstreams[0] if is_given(residual) else None]


def drop(x: tf.Tensor, seed: tf.Tensor, rate: float, gain: float) -> tf.Tensor:
    # From the bits, which are the same under XLA.
    bits = tf.random.stateless_uniform(tf.shape(x), seed, None, None, tf.uint32, alg="philox")
    uniform = tf.cast(tf.bitwise.bitwise_and(bits, 2**23 - 1), tf.float32) / 2**23
    return tf.where(uniform >= rate, x * gain, 0.0)


def _drop_gradient(op: Any, upstream: Any) -> list[tf.Tensor | None]:
    upstream = tf.convert_to_tensor(upstream)
    return [DROPOUT(upstream, op.inputs[1], **_native.attributes_of(op)), None]


_POOL_BACKWARD = common.gradient_op("FastPoolGrad", _pool_backward)
_BATCH_NORM_BACKWARD = common.gradient_op("FastBatchNormGrad", _normalise_backward)
POOL = _native.NativeOp("FastPool", _pool, _pool_gradient)
BATCH_NORM = _native.NativeOp("FastBatchNorm", _normalise, _normalise_gradient)
DROPOUT = _native.NativeOp("FastDropout", drop, _drop_gradient)
