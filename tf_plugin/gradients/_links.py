"""Carries gradients across booleans and integers, which TensorFlow will not do.

The rule of an op with such an output cannot be attached yet, so it waits as a `Link` on the output
tensor. The op that turns the tensor into a float runs the waiting rules after its own.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin._tf import graphs
from tf_plugin._tf.graphs import Op
from tf_plugin._tf.graphs.own_rules import sum_to_shape, trusted
from tf_plugin.gradients import _rule_calls
from tf_plugin.gradients._rule_calls import Rule, original

_WAITING = "_tf_plugin_link"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Link:
    op: Op  # The outputs are left out, because they would make a cycle of references.
    rule: Rule
    sources: Mapping[int, "Link"]  # The links that wait on the op's inputs, by input index.
    asked_for: bool  # Whether this link, or one that it leads back to, has a user's rule.
    on_reached: Callable[[], None] | None = None


def _backward(
    links: Sequence[Link],
    outputs: Sequence[tf.Tensor],
    tensors: Sequence[tf.Tensor],
    upstream: Sequence[Any],
) -> list[Any]:
    """Returns the gradient of each input of each link.

    `links` is ordered so that a link comes after all the links that use its result.
    """
    remaining, gradients = iter(tensors), []
    results, arrived = {links[0]: outputs}, {links[0]: upstream}
    for link in links:
        inputs = [next(remaining) for _ in link.op.inputs]
        own: list[Any] = [None] * len(inputs)
        if any(gradient is not None for gradient in arrived.get(link, ())):
            op = graphs.with_tensors(link.op, inputs, results[link])
            own = _rule_calls.run(link.rule, op, arrived[link], link.sources)
        gradients += [None if i in link.sources else gradient for i, gradient in enumerate(own)]
        for index, source in link.sources.items():
            if (gradient := own[index]) is None:
                continue
            earlier = arrived.get(source, [])
            floats = [x for x in (*source.op.inputs, *earlier) if x.dtype.is_floating]
            gradient = tf.cast(gradient, floats[0].dtype.base_dtype) if floats else gradient
            results[source] = [inputs[index]]
            arrived[source] = [earlier[0] + gradient if earlier else gradient]
    return gradients


def waiting_on(op: Op) -> dict[int, Link]:
    return {i: getattr(x, _WAITING) for i, x in enumerate(op.inputs) if hasattr(x, _WAITING)}


def connect(link: Link, outputs: Sequence[tf.Tensor], custom: bool) -> list[tf.Tensor] | None:
    """Returns the tensors that stand for `outputs`, or None if the link has to wait."""
    if not any(map(graphs.is_differentiable, outputs)):
        if len(outputs) == 1:
            setattr(outputs[0], _WAITING, link)
        return None
    links = graphs.in_order([link], lambda each: each.sources.values())[::-1]
    for reached in links:
        if reached.on_reached:
            reached.on_reached()
    return graphs.attach_gradient(
        link.op.type,
        outputs,
        [tensor for each in links for tensor in each.op.inputs],
        functools.partial(_backward, links),
        link.op if custom else None,
    )


def _comparison(sign: float) -> Rule:
    @trusted
    def pass_through(op: Op, upstream: tf.Tensor) -> list[tf.Tensor]:
        left, right = op.inputs
        return [sum_to_shape(sign * upstream, left), sum_to_shape(-sign * upstream, right)]

    return pass_through


@trusted
def _select(op: Op, upstream: tf.Tensor) -> list[Any]:
    """Differentiates a selection as if it were `condition * a + (1 - condition) * b`."""
    condition, a, b = op.inputs
    weighted = upstream * tf.cast(a - b, upstream.dtype)
    if op.type == "Select":  # Its condition matches the leading axes.
        slope = tf.reduce_sum(weighted, tf.range(tf.rank(condition), tf.rank(weighted)))
    else:
        slope = sum_to_shape(weighted, condition)
    return [slope, *(original(op, upstream)[1:] if a.dtype.is_floating else [None, None])]


@trusted
def _logical(op: Op, upstream: tf.Tensor) -> list[tf.Tensor]:
    """Differentiates `and` as if it were `a * b`, and `or` as if it were `a + b - a * b`."""
    others = (x if op.type == "LogicalAnd" else ~x for x in op.inputs[::-1])
    return [
        sum_to_shape(upstream * tf.cast(other, upstream.dtype), x)
        for x, other in zip(op.inputs, others, strict=True)
    ]


# The default rules of comparisons, for when only the op that uses the result has a rule.
COMPARISONS = {
    **dict.fromkeys(["Greater", "GreaterEqual"], _comparison(1.0)),
    **dict.fromkeys(["Less", "LessEqual"], _comparison(-1.0)),
}
USERS_OF_COMPARISONS = frozenset({"Cast", "Select", "SelectV2"})
# The default rules of the ops that may lie between a user's waiting rule and a float.
BRIDGES: dict[str, Rule] = {
    "Cast": trusted(lambda op, upstream: upstream),
    "LogicalNot": trusted(lambda op, upstream: -upstream),
    **dict.fromkeys(["Select", "SelectV2"], _select),
    **dict.fromkeys(["LogicalAnd", "LogicalOr"], _logical),
    **dict.fromkeys(
        [
            "BroadcastTo",
            "ExpandDims",
            "Identity",
            "Reshape",
            "Squeeze",
            "StridedSlice",
            "Transpose",
        ],
        trusted(lambda op, upstream: original(op, upstream)),
    ),
}
