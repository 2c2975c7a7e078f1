"""Gives an op a rule for `tf.vectorized_map`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_plugin._tf import private


class Batched(NamedTuple):
    """An op's input under `tf.vectorized_map`. If it varies, its first axis is the loop's."""

    value: tf.Tensor
    varies: bool


# Takes the op in the loop's body, its inputs and the iteration count. Returns the stacked outputs.
Vectorizer = Callable[[tf.Operation, Sequence[Batched], tf.Tensor], Sequence[tf.Tensor]]


def converter_of(rule: Vectorizer) -> Callable[[Any], list[Any]]:
    """Wraps the rule for TensorFlow's table of converters."""

    def convert(call: Any) -> list[Any]:
        inputs = [Batched(x.t, x.is_stacked) for x in call.inputs]
        outputs = rule(call.op, inputs, call.pfor.loop_len_vector[0])
        return [private.pfor.wrap(output, True) for output in outputs]

    return convert
