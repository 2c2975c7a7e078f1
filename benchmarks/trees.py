"""A binary Tree-LSTM on the Stanford Sentiment Treebank, and reading that treebank."""

import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import nltk
import numpy as np
import tensorflow as tf
import torch

from benchmarks.harness import Builders, Peer, Workload
from tf_plugin import trees

FEATURES, UNITS = 300, 150
_BATCHES = 4  # Each timed call runs this many different batches.


class Levels(NamedTuple):
    """A peer's schedule, made beforehand and not timed. States lie in the order of `order`."""

    order: Any
    leaves: Any
    children: Any  # For each level above the leaves, [nodes, 2] places among the states.


def _levels(parents: Any) -> Levels:
    plan = trees.schedule(parents)
    order, levels = plan.order.numpy(), plan.levels.numpy()
    children, linked = np.zeros((len(parents), 2), np.int64), parents >= 0
    children[parents[linked], plan.positions.numpy()[linked]] = np.argsort(order)[linked]
    leaves, *above = np.split(order, np.cumsum(np.bincount(levels))[:-1])
    return Levels(order, leaves.astype(np.int64), [children[nodes] for nodes in above])


def _level_batched(xp: Any, x: Any, levels: Levels, weights: Sequence[Any]) -> Any:
    """The same few lines serve TensorFlow and PyTorch."""
    kernel, recurrent, bias = weights
    n = UNITS
    bias_of_inner = xp.concat([bias, bias[3 * n :]], 0)
    split = tf.split if xp is tf else torch.chunk
    gather = tf.gather if xp is tf else lambda matrix, rows: matrix.index_select(0, rows)

    def add_level(children: Any, h: Any, c: Any) -> tuple[Any, Any]:
        below = xp.reshape(children, [-1])
        h_below, c_below = (xp.reshape(gather(state, below), [-1, 2 * n]) for state in (h, c))
        i, o, u, left, right = split(h_below @ recurrent + bias_of_inner, 5, 1)
        c_left, c_right = split(c_below, 2, 1)
        new = xp.sigmoid(i) * xp.tanh(u) + xp.sigmoid(left) * c_left + xp.sigmoid(right) * c_right
        return xp.concat([h, xp.sigmoid(o) * xp.tanh(new)], 0), xp.concat([c, new], 0)

    i, o, u = split(gather(x, levels.leaves) @ kernel[:, : 3 * n] + bias[: 3 * n], 3, 1)
    c = xp.sigmoid(i) * xp.tanh(u)
    h = xp.sigmoid(o) * xp.tanh(c)
    if isinstance(levels.children, tf.RaggedTensor):
        return tf.while_loop(
            lambda level, *_: level < levels.children.nrows(tf.int32),
            lambda level, h, c: (level + 1, *add_level(levels.children[level], h, c)),
            (0, h, c),
            (tf.TensorShape([]), tf.TensorShape([None, n]), tf.TensorShape([None, n])),
        )[1]
    for children in levels.children:
        h, c = add_level(children, h, c)
    return h


def _tensorflow_step(states: Callable[..., Any], weights: Sequence[Any]) -> Callable[..., Any]:
    def step(x: tf.Tensor, structure: Any) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.nn.l2_loss(states(x, structure))
        return [tf.convert_to_tensor(g) for g in tape.gradient(loss, [x, *weights])]

    return tf.function(step)


def _multiplications(forest: trees.Forest) -> int:
    inner = (forest.num_nodes - len(forest)) // 2
    return 3 * UNITS * ((forest.num_nodes - inner) * FEATURES * 3 + inner * 2 * UNITS * 5)


def _tree_lstm(path: Path, batch_size: int, scale: int) -> Workload:
    forest, rng = trees.read(path), np.random.default_rng(0)
    batches = [forest[rng.choice(len(forest), batch_size * scale, False)] for _ in range(_BATCHES)]
    inputs = [rng.normal(size=(batch.num_nodes, FEATURES)).astype(np.float32) for batch in batches]
    schedules = [_levels(batch.parents) for batch in batches]
    layer = trees.NaryTreeLSTM(UNITS, leaf_inputs_only=True)
    layer.build((None, FEATURES))
    variables = [weight.value for weight in layer.weights]
    parameters = [torch.tensor(weight, requires_grad=True) for weight in layer.get_weights()]

    def pytorch_step(x: Any, levels: Levels) -> Any:
        h = _level_batched(torch, x, levels, parameters)
        return torch.autograd.grad((h * h).sum() / 2, [x, *parameters])

    def over_batches(step: Any, convert: Any, xs: list[Any], structures: list[Any]) -> Any:
        arguments = list(zip(xs, tf.nest.map_structure(convert, structures), strict=True))
        return lambda: [step(*pair) for pair in arguments]

    xs = [tf.constant(x) for x in inputs]
    ours = over_batches(
        _tensorflow_step(layer, variables), tf.constant, xs, [b.parents for b in batches]
    )
    stock_step = _tensorflow_step(lambda x, s: _level_batched(tf, x, s, variables), variables)
    stock = over_batches(stock_step, tf.constant, xs, schedules)
    ragged = [s._replace(children=tf.ragged.stack(s.children)) for s in schedules]
    looped = over_batches(stock_step, lambda value: value, xs, ragged)
    leaves = [torch.tensor(x, requires_grad=True) for x in inputs]
    pytorch = over_batches(pytorch_step, torch.tensor, leaves, schedules)
    for peer in (stock, looped, pytorch):
        for mine, theirs in zip(*map(itertools.chain.from_iterable, (ours(), peer())), strict=True):
            np.testing.assert_allclose(mine, theirs, atol=1e-4 * np.abs(mine).max())

    side = round(sum(map(_multiplications, batches)) ** (1 / 3))
    square, torch_square = tf.ones([side, side]), torch.ones(side, side)
    small = batch_size == 25
    return Workload(
        ours,
        [
            Peer("stock ops, in a loop", looped, 3 if small else None),
            # No model trains so, since each new batch would be traced, but it is their best.
            Peer("stock ops, unrolled", stock, 3 if small else None),
            Peer("PyTorch", pytorch, 2 if small else None),
            Peer("equal tf.matmul", lambda: square @ square, 0.7 if small else 0.6),
            Peer("equal torch.matmul", lambda: torch_square @ torch_square, None if small else 0.6),
        ],
    )


def _reading(path: Path, scale: int) -> Workload:
    def with_nltk() -> list[Any]:
        lines = [line for _ in range(scale) for line in path.read_text("utf-8").splitlines()]
        return [nltk.Tree.fromstring(line) for line in lines]

    ours = functools.partial(trees.read, [path] * scale)
    labels = [node.label() for tree in with_nltk() for node in tree.subtrees()]
    assert ours().labels.tolist() == labels
    return Workload(ours, [Peer("NLTK", with_nltk, 20)])


def _decoding(path: Path, scale: int) -> Workload:
    lines = path.read_text("utf-8").splitlines() * scale
    strings = tf.constant(lines)

    def with_nltk() -> list[Any]:
        return [nltk.Tree.fromstring(line) for line in lines]

    ours = functools.partial(trees.decode, strings)
    labels = [node.label().encode() for tree in with_nltk() for node in tree.subtrees()]
    assert ours()["labels"].flat_values.numpy().tolist() == labels
    return Workload(ours, [Peer("NLTK", with_nltk, 20)])


def builders(scale: int, sst: Path) -> Builders:
    return {
        **{
            f"trees: Tree-LSTM, {_BATCHES} batches of {size * scale}": functools.partial(
                _tree_lstm, sst, size, scale
            )
            for size in (25, 256)
        },
        "trees: reading SST": functools.partial(_reading, sst, scale),
        "trees: decoding SST": functools.partial(_decoding, sst, scale),
    }
