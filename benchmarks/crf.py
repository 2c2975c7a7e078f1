"""A CRF's likelihood and decoding, beside the textbook loops in stock ops and `pytorch-crf`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import torch
import torchcrf

from benchmarks.harness import Builders, Peer, Workload
from tf_plugin.addons import text

STEPS, TAGS = 100, 20


def _problem(batch: int) -> list[Any]:
    """Potentials, transitions, tags and lengths. No step is padding, which only ours would skip."""
    rng = np.random.default_rng(0)
    scores = [rng.standard_normal(x, np.float32) for x in ((batch, STEPS, TAGS), (TAGS, TAGS))]
    return [*scores, rng.integers(0, TAGS, (batch, STEPS)), np.full(batch, STEPS)]


def _later_steps(potentials: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    counted = tf.transpose(tf.sequence_mask(lengths, STEPS))[1:, :, None]
    return tf.transpose(potentials, [1, 0, 2])[1:], counted


def _stock_likelihood(potentials: Any, transitions: Any, tags: Any, lengths: Any) -> tf.Tensor:
    def step(scores: tf.Tensor, given: Any) -> tf.Tensor:
        moved = tf.reduce_logsumexp(scores[:, :, None] + transitions, 1)
        return tf.where(given[1], moved + given[0], scores)

    last = tf.scan(step, _later_steps(potentials, lengths), potentials[:, 0])[-1]
    counted = tf.sequence_mask(lengths, STEPS, tf.float32)
    unary = tf.reduce_sum(tf.one_hot(tags, TAGS) * potentials, 2) * counted
    binary = tf.gather_nd(transitions, tf.stack([tags[:, :-1], tags[:, 1:]], 2)) * counted[:, 1:]
    return tf.reduce_sum(unary, 1) + tf.reduce_sum(binary, 1) - tf.reduce_logsumexp(last, 1)


def _stock_decode(potentials: Any, transitions: Any, lengths: Any) -> tf.Tensor:
    def step(state: Any, given: Any) -> tuple[tf.Tensor, tf.Tensor]:
        moves = state[0][:, :, None] + transitions
        scores = tf.where(given[1], tf.reduce_max(moves, 1) + given[0], state[0])
        return scores, tf.where(given[1], tf.argmax(moves, 1, tf.int32), tf.range(TAGS))

    start = potentials[:, 0], tf.zeros_like(potentials[:, 0], tf.int32)
    scores, pointers = tf.scan(step, _later_steps(potentials, lengths), start)
    last = tf.argmax(scores[-1], 1, tf.int32)
    earlier = tf.scan(lambda tag, x: tf.gather(x, tag, batch_dims=1), pointers, last, reverse=True)
    return tf.transpose(tf.concat([earlier, last[None]], 0))


def _traced(function: Callable[..., Any], arrays: list[Any], **options: Any) -> Callable[[], Any]:
    return functools.partial(tf.function(function, **options), *map(tf.constant, arrays))


def _in_pytorch(transitions: Any) -> Any:
    crf = torchcrf.CRF(TAGS, batch_first=True)
    ends = dict.fromkeys(["start_transitions", "end_transitions"], torch.zeros(TAGS))
    crf.load_state_dict({"transitions": torch.from_numpy(transitions), **ends})
    return crf


def _workload(
    ours: Callable[..., Any], stock: Callable[..., Any], arrays: list[Any], pytorch: Any
) -> Workload:
    run = _traced(ours, arrays)
    peers = [
        Peer("Stock ops", _traced(stock, arrays), 10),
        Peer("Stock ops under XLA", _traced(stock, arrays, jit_compile=True)),
        Peer("pytorch-crf", pytorch, 5),
    ]
    for peer in peers:
        for own, theirs in zip(run(), peer.run(), strict=True):
            np.testing.assert_allclose(own, theirs, rtol=1e-3, atol=1e-2)
    return Workload(run, peers)


def _both_passes(batch: int) -> Workload:
    def differentiated(likelihood: Callable[..., tf.Tensor]) -> Callable[..., Any]:
        def run(*inputs: tf.Tensor) -> list[tf.Tensor]:
            with tf.GradientTape() as tape:
                tape.watch(inputs[:2])
                total = tf.reduce_sum(likelihood(*inputs))
            return [total, *tape.gradient(total, inputs[:2])]

        return run

    def ours(potentials: Any, transitions: Any, tags: Any, lengths: Any) -> tf.Tensor:
        return text.crf_log_likelihood(potentials, tags, lengths, transitions)[0]

    arrays = _problem(batch)
    crf, tags = _in_pytorch(arrays[1]), torch.from_numpy(arrays[2])
    potentials = torch.from_numpy(arrays[0]).requires_grad_()

    def pytorch() -> list[Any]:
        total = crf(potentials, tags, torch.ones_like(tags, dtype=torch.bool))
        return [total.detach(), *torch.autograd.grad(total, [potentials, crf.transitions])]

    return _workload(differentiated(ours), differentiated(_stock_likelihood), arrays, pytorch)


def _decoding(batch: int) -> Workload:
    potentials, transitions, _, lengths = _problem(batch)
    # Sums of these are exact, so that rounding cannot choose between nearly equal paths.
    potentials, transitions = (np.round(x * 2**14) / 2**14 for x in (potentials, transitions))
    crf, mask = _in_pytorch(transitions), torch.ones(batch, STEPS, dtype=torch.bool)

    def pytorch() -> list[list[int]]:
        with torch.no_grad():
            return crf.decode(torch.from_numpy(potentials), mask)

    arrays = [potentials, transitions, lengths]
    return _workload(lambda *x: text.crf_decode(*x)[0], _stock_decode, arrays, pytorch)


def builders(scale: int) -> Builders:
    size = f"{32 * scale}x{STEPS} steps, {TAGS} tags"
    return {
        f"CRF likelihood, both passes, {size}": functools.partial(_both_passes, 32 * scale),
        f"CRF decoding, {size}": functools.partial(_decoding, 32 * scale),
    }
