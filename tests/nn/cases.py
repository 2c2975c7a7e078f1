"""Seeded random calls of each op. `sizes` are those that a case draws from."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tests.nn import reference
from tf_plugin._native import DECLARED

ABSENT = np.float32([])
SMALL = 2, 3, 4
# Around the widths of vectors and of tiles.
TAILS = 1, 2, 3, 5, 7, 8, 13, 16, 17, 24, 33, 64, 70


@dataclasses.dataclass
class Case:
    name: str
    function: Callable
    inputs: list
    options: dict

    def reference(self, *inputs):
        return self.function(*inputs, **self.options)

    @functools.cached_property
    def expected(self):
        return self.reference(*reference.widened(self.inputs))

    def run(self, *inputs):
        outputs = DECLARED[self.name](*inputs, **self.options)
        return [*outputs][: len(self.expected)] if isinstance(outputs, list | tuple) else [outputs]


def normal(rng, *shape):
    return np.array(rng.standard_normal(shape), np.float32)


def maybe(rng, array):
    return array if rng.random() < 0.6 else np.array([], array.dtype)


def pick(rng, choices, count=None):
    return rng.choice(choices, count).tolist() if count else choices[rng.integers(len(choices))]


def _finished(rng, case):
    """Adds a scale, a bias, a residual and an activation to a product."""
    shape = case.reference(*reference.widened(case.inputs))[0].shape
    case.inputs[2:5] = [
        maybe(rng, normal(rng, *own) * 3) for own in (shape[-1:], shape[-1:], shape)
    ]
    case.options["activation"] = pick(rng, list(reference.ACTIVATIONS))
    return case


def dense(rng, sizes=TAILS, shape=None):
    *rows, inputs, units = shape or pick(rng, sizes, rng.integers(2, 5))
    weights, transposed = (
        normal(rng, inputs, units) / np.float32(inputs + 1) ** 0.5,
        pick(rng, [False, True]),
    )
    given = [normal(rng, *rows, inputs), weights.T.copy() if transposed else weights, *[ABSENT] * 3]
    return _finished(rng, Case("FastDense", reference.dense, given, {"transposed": transposed}))


def convolution(rng, sizes=TAILS, shape=None, **fixed):
    groups = fixed.setdefault("groups", pick(rng, [1, 1, 1, 2, pick(rng, sizes)]))
    channels = pick(rng, sizes, 2) if groups < 3 else [1, 1]
    batch, *image, inputs, outputs = shape or [
        rng.integers(1, 4),
        *pick(rng, sizes[:9], 2),
        *channels,
    ]
    taps, same = fixed.pop("taps", pick(rng, [1, 1, 2, 3, 3, 5], 2)), pick(rng, [False, True])
    movement = {"strides": pick(rng, [1, 1, 2, 3], 2), "dilations": pick(rng, [1, 1, 1, 2, 7], 2)}
    movement |= {name: fixed[name] for name in movement.keys() & fixed.keys()}
    spans = (np.array(taps) - 1) * movement["dilations"] + 1
    movement["same"] = same = fixed.get("same", same) or any(spans > image)
    movement["padding"] = [0] * 4 if same else pick(rng, [0, 0, 1, 3], 4)
    weights = (
        normal(rng, *taps, inputs, groups * outputs) / np.float32(inputs * np.prod(taps)) ** 0.5
    )
    x, size = normal(rng, batch, *image, groups * inputs), np.int32([])
    if transposed := fixed.get("transposed", rng.random() < 0.3):
        result = map(len, reference.selections(image, taps, **movement))
        x, size = normal(rng, batch, *result, groups * outputs), np.int32(image)
    options = {"transposed": transposed, "groups": groups, **movement}
    return _finished(
        rng, Case("FastConv", reference.convolution, [x, weights, *[ABSENT] * 3, size], options)
    )


def pooling(rng, sizes=TAILS, batch=2):
    x, window = (
        normal(rng, batch, *pick(rng, sizes[:9], 2), pick(rng, sizes)),
        pick(rng, [1, 2, 3], 2),
    )
    same = pick(rng, [False, True]) or any(np.greater(window, x.shape[1:3]))
    options = {"window": window, "strides": pick(rng, [1, 2, 3], 2), "same": same}
    return Case(
        "FastPool", reference.pooling, [x], {**options, "largest": pick(rng, [False, True])}
    )


def batch_norm(rng, sizes=TAILS, shape=None):
    shape = shape or [3, *pick(rng, sizes, rng.integers(1, 4))]
    x, channels = normal(rng, *shape) + 3, shape[-1]
    inputs = [x, 3 * normal(rng, channels), normal(rng, channels), maybe(rng, normal(rng, *shape))]
    options = {"epsilon": 0.125, "activation": pick(rng, list(reference.ACTIVATIONS))}
    return Case("FastBatchNorm", reference.batch_norm, inputs, options)


def _seed(rng):
    return rng.integers(-(2**31), 2**31, 2).astype(np.int32)


def dropout(rng, sizes=TAILS):
    inputs = [normal(rng, *pick(rng, sizes, rng.integers(1, 4))), _seed(rng)]
    return Case("FastDropout", reference.dropout, inputs, {"rate": rng.random(), "gain": 1.5})


def cross_entropy(rng, sizes=TAILS, shape=None):
    *rows, classes = shape or pick(rng, sizes, rng.integers(2, 4))
    inputs = [5 * normal(rng, *rows, classes), rng.integers(0, classes, rows)]
    counted = maybe(rng, rng.random(rows) < 0.7)
    return Case("FastCrossEntropy", reference.cross_entropy, [*inputs, counted], {})


class _DenseEntropy(Case):
    def run(self, x, weights, labels):
        logits = DECLARED["FastDense"](x, weights, *[tf.constant(ABSENT)] * 3)
        return DECLARED[self.name](logits, labels, tf.constant([], tf.bool))[:1]


def dense_entropy(rng):
    def function(x, weights, labels):
        return reference.cross_entropy(x @ weights, labels, ABSENT)

    inputs = [normal(rng, 4, 3), normal(rng, 3, 5), rng.integers(0, 5, 4)]
    return _DenseEntropy("FastCrossEntropy", function, inputs, {})


def attention(rng, sizes=TAILS, shape=None):
    batch, heads, queries, keys, size, value_size = shape or [
        2,
        *pick(rng, [1, 3], 1),
        *pick(rng, sizes, 4),
    ]
    inputs = [normal(rng, batch, queries, heads, size), normal(rng, batch, keys, heads, size)]
    bias_shape, mask_shape = (
        np.where(rng.random(4) < 0.7, [batch, heads, queries, keys], 1) for _ in range(2)
    )
    # Some queries see no key, and the last keys are padding.
    mask = (rng.random(mask_shape) < 0.8) & (rng.random([*mask_shape[:3], 1]) < 0.8)
    mask[..., rng.integers(1, keys + 1) :] = False
    inputs += [normal(rng, batch, keys, heads, value_size), maybe(rng, normal(rng, *bias_shape))]
    inputs += [maybe(rng, mask), maybe(rng, _seed(rng))]
    flags = {name: pick(rng, [False, True]) for name in ("is_causal", "blind_queries_average")}
    options = {"scale": 0.25, "rate": 0.25, "gain": 1.5, **flags}
    return Case("FastAttention", reference.attention, inputs, options)


def recurrence(rng, sizes=TAILS, shape=None):
    batch, steps, units = shape or [pick(rng, sizes), pick(rng, sizes[:5]), pick(rng, sizes)]
    cell = pick(rng, ["lstm", "gru_reset_after", "gru_reset_before"])
    width, states = units * (4 if cell == "lstm" else 3), normal(rng, 2, batch, units)
    inputs = [
        normal(rng, batch, steps, width),
        normal(rng, units, width) / np.float32(units) ** 0.5,
    ]
    inputs += [maybe(rng, normal(rng, width)) if cell == "gru_reset_after" else ABSENT, states[0]]
    inputs += [
        states[1] if cell == "lstm" else ABSENT,
        maybe(rng, rng.random((batch, steps)) < 0.7),
    ]
    options = {"cell": cell, "backwards": pick(rng, [False, True])}
    return Case("FastRecurrence", reference.recurrence, inputs, options)


ALL = dense, convolution, pooling, batch_norm, dropout, cross_entropy, attention, recurrence
