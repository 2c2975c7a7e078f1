"""Carries gradients across booleans and integers, which TensorFlow will not do.

An op with such an output waits, as a link on its tensor. The op that turns it into a float again
runs the waiting rules after its own.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin import _compat
from tf_plugin._compat import Op
from tf_plugin.gradients import _rules
from tf_plugin.gradients._rules import Rule, original, sum_to_shape, trusted

_WAITING = "_tf_plugin_link"


@dataclasses.dataclass(frozen=True)
class Link:
    op: Op  # Without its outputs, which would make a cycle of references.
    rule: Rule
    sources: Mapping[int, "Link"]  # Those that wait on its inputs.
    asked_for: bool  # Whether a user's rule is at or behind it.
    on_reached: Callable[[], None] | None = None

    def walk(self) -> Iterator["Link"]:
        yield self
        for source in self.sources.values():
            yield from source.walk()

    def backward(
        self, outputs: Sequence[tf.Tensor], tensors: Iterator[tf.Tensor], upstream: Sequence[Any]
    ) -> list[Any]:
        """The gradient of each input of each link, in the order of `walk`."""
        inputs = [next(tensors) for _ in self.op.inputs]
        if any(gradient is not None for gradient in upstream):
            own = _rules.run(
                self.rule, _compat.with_tensors(self.op, inputs, outputs), upstream, self.sources
            )
        else:
            own = [None] * len(inputs)
        gradients = [None if i in self.sources else gradient for i, gradient in enumerate(own)]
        for index, source in self.sources.items():
            gradient = own[index]
            dtypes = [x.dtype.base_dtype for x in source.op.inputs if x.dtype.is_floating]
            if gradient is not None and dtypes:
                gradient = tf.cast(gradient, dtypes[0])
            gradients += source.backward([inputs[index]], tensors, [gradient])
        return gradients


def waiting_on(op: Op) -> dict[int, Link]:
    return {i: getattr(x, _WAITING) for i, x in enumerate(op.inputs) if hasattr(x, _WAITING)}


def connect(link: Link, outputs: Sequence[tf.Tensor], custom: bool) -> list[tf.Tensor] | None:
    """Returns the tensors that stand for `outputs`, or None if the link has to wait."""
    if not any(map(_compat.is_differentiable, outputs)):
        if len(outputs) == 1:
            setattr(outputs[0], _WAITING, link)
        return None
    links = list(link.walk())
    for reached in links:
        if reached.on_reached:
            reached.on_reached()
    return _compat.attach_gradient(
        link.op.type,
        outputs,
        [tensor for each in links for tensor in each.op.inputs],
        lambda outputs, tensors, upstream: link.backward(outputs, iter(tensors), upstream),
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
    """As for `condition * a + (1 - condition) * b`."""
    condition, a, b = op.inputs
    weighted = upstream * tf.cast(a - b, upstream.dtype)
    if op.type == "Select":  # Its condition matches the leading axes.
        slope = tf.reduce_sum(weighted, tf.range(tf.rank(condition), tf.rank(weighted)))
    else:
        slope = sum_to_shape(weighted, condition)
    return [slope, *(original(op, upstream)[1:] if a.dtype.is_floating else [None, None])]


@trusted
def _logical(op: Op, upstream: tf.Tensor) -> list[tf.Tensor]:
    """As for `a * b`, or for `a + b - a * b`."""
    others = (x if op.type == "LogicalAnd" else ~x for x in op.inputs[::-1])
    return [
        sum_to_shape(upstream * tf.cast(other, upstream.dtype), x)
        for x, other in zip(op.inputs, others, strict=True)
    ]


# What comparisons do when only the op that uses them has a rule.
COMPARISONS = {
    **dict.fromkeys(["Greater", "GreaterEqual"], _comparison(1.0)),
    **dict.fromkeys(["Less", "LessEqual"], _comparison(-1.0)),
}
USERS_OF_COMPARISONS = frozenset({"Cast", "Select", "SelectV2"})
# What ops without a rule do when a user's rule waits on their input.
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
