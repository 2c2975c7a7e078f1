"""Attention for people's own layers."""

import numbers
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._tf import private
from tf_plugin.nn._ops.attention import attend


@tf.autograph.experimental.do_not_convert
def attention(
    query: Any,
    key: Any,
    value: Any,
    *,
    mask: Any = None,
    bias: Any = None,
    scale: Any = None,
    is_causal: bool = False,
    dropout: float = 0.0,
    seed: Any = None,
) -> tf.Tensor:
    """Computes softmax(query key * scale + bias) value, in memory that is linear in the length.

    It takes the shapes of `keras.ops.dot_product_attention`, and gives its results. The native
    kernel computes in float32 on the CPU. Anywhere else, and in float64, stock ops hold all scores.

    Args:
        query: Shape `[batch, queries, heads, size]`.
        key: Shape `[batch, keys, key heads, size]`. The key heads must divide the heads.
        value: Shape `[batch, keys, key heads, value size]`.
        mask: Bools that broadcast to `[batch, heads, queries, keys]`: true where a query may see
            a key. As in Keras's layers, a query that may see none gets the mean of all values, or
            zeros if there is dropout.
        bias: Numbers that broadcast to the same shape, and are added to the scores.
        scale: Multiplies the scores. The default is one over the root of `size`.
        is_causal: Whether query i sees only keys 0 to i.
        dropout: The share of the weights to drop. Pass 0 when the model is not training.
        seed: As for `keras.random.dropout`, whose numbers it draws: an integer, a
            `keras.random.SeedGenerator` or `None`.

    Returns:
        A tensor of shape `[batch, queries, heads, value size]`, with the dtype of `query`.

    Raises:
        ValueError: If the shapes do not fit together, or `dropout` is not in [0, 1).
        TypeError: If a dtype is wrong.

    Examples:
        >>> keys = tf.zeros([1, 3, 1, 4])
        >>> values = tf.reshape([3.0, 6.0, 12.0], [1, 3, 1, 1])
        >>> tf_plugin.nn.attention(keys, keys, values, is_causal=True).numpy().ravel().round(3)
        array([3. , 4.5, 7. ], dtype=float32)
    """
    if any(isinstance(x, keras.KerasTensor) for x in (query, key, value, mask, bias)):
        raise TypeError("`attention` takes tensors. In a Functional model, call it from a layer.")
    dropout = _checks.proper_fraction("dropout", dropout)
    query, key, value = map(tf.convert_to_tensor, (query, key, value))
    dtype = query.dtype
    if not dtype.is_floating or {key.dtype, value.dtype} != {dtype}:
        dtypes = ", ".join(x.dtype.name for x in (query, key, value))
        raise TypeError(f"`query`, `key` and `value` must have one float dtype; got {dtypes}")
    wide = tf.float64 if dtype == tf.float64 else tf.float32
    query, key, value = (tf.cast(x, wide) for x in (query, key, value))
    bias = None if bias is None else tf.cast(tf.convert_to_tensor(bias, dtype_hint=wide), wide)
    mask = None if mask is None else tf.convert_to_tensor(mask)
    if mask is not None and mask.dtype != tf.bool:
        raise TypeError(f"`mask` must hold bools; got {mask.dtype.name}. Numbers go in `bias`.")
    _check_shapes(query, key, value, mask=mask, bias=bias)
    if scale is None:
        size = query.shape[3]
        scale = size**-0.5 if size else tf.math.rsqrt(tf.cast(tf.shape(query)[3], wide))
    if not isinstance(scale, numbers.Real):
        query, scale = query * tf.cast(scale, wide), 1.0
    draws = private.keras_random
    result = attend(
        *(query, key, value, bias, mask),
        seed=draws._cast_seed(draws.draw_seed(seed)) if dropout else None,
        rate=dropout,
        scale=float(scale),
        is_causal=_checks.flag("is_causal", is_causal),
        blind_queries_average=not dropout,
    )
    return tf.cast(result, dtype)


def _check_shapes(query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, **others: Any) -> None:
    shapes = f"got shapes {query.shape}, {key.shape} and {value.shape}"
    if any(x.shape.rank != 4 for x in (query, key, value)):
        raise ValueError(f"`query`, `key` and `value` must have rank 4; {shapes}")
    batch, queries, heads, size = query.shape
    divides = None in (heads, key.shape[2]) or (key.shape[2] and heads % key.shape[2] == 0)
    fits = key.shape.is_compatible_with([batch, *value.shape[1:3], size])
    if not (divides and fits and value.shape[:1].is_compatible_with([batch])):
        raise ValueError(
            "`key` must have the batch and the size of `query`, a number of heads that divides "
            f"its heads, and the first three sizes of `value`; {shapes}"
        )
    scores = [batch, heads, queries, key.shape[1]]
    for name, x in others.items():
        sizes = zip(() if x is None else x.shape[::-1], scores[::-1], strict=False)
        if x is not None and (
            len(x.shape) > 4 or any(b and a not in (1, b, None) for a, b in sizes)
        ):
            raise ValueError(f"`{name}` must broadcast to {scores}; got shape {x.shape}")
