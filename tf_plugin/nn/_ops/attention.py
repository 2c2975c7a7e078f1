"""The op of attention. Its portable form holds all the scores."""

from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._native import exports
from tf_plugin._tf import graphs
from tf_plugin._tf.graphs.own_rules import sum_to_shape
from tf_plugin.nn._ops import common, passes
from tf_plugin.nn._ops.common import absent, is_given


def _portable(
    *inputs: tf.Tensor,
    scale: float,
    is_causal: bool = False,
    blind_queries_average: bool = True,
    rate: float = 0.0,
    gain: float = 1.0,
) -> list[tf.Tensor]:
    query, key, value, bias, mask, seed = inputs
    scores = exports.unquantized(tf.einsum("bqhd,bkhd->bhqk", query, key) * scale)
    if is_given(bias):
        scores += tf.cast(bias, scores.dtype)
    seen = mask if is_given(mask) else tf.constant([[True]])
    if is_causal:
        seen &= tf.range(tf.shape(query)[1])[:, None] >= tf.range(tf.shape(key)[1])
    is_blind = ~tf.reduce_any(seen, -1, keepdims=True)
    scores = exports.where(
        seen, scores, tf.where(is_blind, tf.zeros([], scores.dtype), scores.dtype.min)
    )
    largest = tf.stop_gradient(tf.reduce_max(scores, -1, keepdims=True))
    terms = tf.exp(scores - largest)
    total = tf.reduce_sum(terms, -1, keepdims=True)
    weights = terms / total
    dropped = passes.drop(weights, seed, rate, gain) if is_given(seed) else weights
    weights = tf.where(is_blind, weights * float(blind_queries_average), dropped)
    statistics = tf.concat([largest, tf.where(is_blind, tf.zeros_like(total), total)], -1)
    return [tf.einsum("bhqk,bkhd->bqhd", weights, value), tf.stop_gradient(statistics)]


def _backward(*inputs: tf.Tensor, for_bias: bool = False, **options: Any) -> list[tf.Tensor]:
    query, key, value, bias, mask, seed, _, statistics, upstream = inputs
    if for_bias:
        bias = tf.broadcast_to(bias, tf.concat([tf.shape(statistics)[:3], tf.shape(key)[1:2]], 0))
    *gradients, of_bias = common.pull_back(
        lambda *given: _portable(*given, mask, seed, **options)[0],
        [query, key, value, bias],
        upstream,
    )
    return [*gradients, of_bias if for_bias else absent()]


def _gradient(op: Any, upstream: Any, _: Any) -> list[tf.Tensor | None]:
    inputs, upstream = common.inputs_of(op), common.dense_upstream(upstream, op.outputs[0])
    for_bias = is_given(inputs[3]) and graphs.needs_gradient(op, 3)
    options = {"for_bias": for_bias, **_native.attributes_of(op)}
    *gradients, of_scores = _BACKWARD(*inputs, *op.outputs, upstream, **options)
    return [*gradients, sum_to_shape(of_scores, inputs[3]) if for_bias else None, None, None]


def attend(
    query: tf.Tensor,
    key: tf.Tensor,
    value: tf.Tensor,
    bias: tf.Tensor | None = None,
    mask: tf.Tensor | None = None,
    seed: tf.Tensor | None = None,
    rate: float = 0.0,
    **options: Any,
) -> tf.Tensor:
    """`key` and `value` may have fewer heads, and `bias` and `mask` fewer axes."""

    def with_all_heads(x: tf.Tensor) -> tf.Tensor:
        if x.shape[2] is not None and x.shape[2] == query.shape[2]:
            return x
        heads = tf.shape(query)[2]
        return tf.gather(x, tf.range(heads) // (heads // tf.shape(x)[2]), axis=2)

    def of_rank_four(x: tf.Tensor | None, dtype: tf.DType) -> tf.Tensor:
        if x is None:
            return absent(dtype)
        return x if x.shape.rank == 4 else x[(None,) * (4 - x.shape.rank)]

    optional = of_rank_four(bias, tf.float32), of_rank_four(mask, tf.bool)
    inputs = query, *map(with_all_heads, (key, value)), *optional, common.or_absent(seed, tf.int32)
    return ATTENTION(*inputs, rate=rate, gain=1 / (1 - rate), **options)[0]


_BACKWARD = common.gradient_op("FastAttentionGrad", _backward)
ATTENTION = _native.NativeOp(
    "FastAttention",
    _portable,
    _gradient,
    must_be_portable=lambda query, *_, **__: query.dtype != tf.float32,
)
