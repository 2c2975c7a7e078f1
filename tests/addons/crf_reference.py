"""A CRF in NumPy and float64: by listing every path, and for large sizes by the recurrences."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp


class Truth(NamedTuple):
    """Each has an axis for the batch. The last two are the gradients of the first."""

    log_norm: np.ndarray
    best_score: np.ndarray
    best_tags: np.ndarray
    marginals: np.ndarray
    move_counts: np.ndarray


def problem(seed, lengths, steps, classes, scale=1.0, dtype=np.float32):
    """Potentials, tags, lengths and transitions. Padding holds NaN and tags that do not exist."""
    rng, lengths = np.random.default_rng(seed), np.array(lengths, np.int64)
    counted = np.arange(steps) < lengths[:, None]
    potentials = scale * rng.normal(size=(*counted.shape, classes))
    potentials[~counted] = np.nan
    tags = np.where(counted, rng.integers(classes, size=counted.shape), rng.choice([-100, 999]))
    transitions = scale * rng.normal(size=(classes, classes))
    return potentials.astype(dtype), tags, lengths, transitions.astype(dtype)


def counts(path, classes):
    """How often a path takes each potential and each move."""
    moves = np.zeros((classes, classes))
    np.add.at(moves, (path[:-1], path[1:]), 1)
    return np.eye(classes)[path], moves


def path_score(potentials, path, transitions):
    return potentials[np.arange(len(path)), path].sum() + transitions[path[:-1], path[1:]].sum()


def _by_paths(potentials, transitions):
    steps, classes = potentials.shape
    paths = [np.array(path, int) for path in itertools.product(range(classes), repeat=steps)]
    scores = np.array([path_score(potentials, path, transitions) for path in paths])
    shares = np.exp(scores - logsumexp(scores))
    each = zip(*(counts(path, classes) for path in paths), strict=True)
    expected = [np.tensordot(shares, np.array(values), 1) for values in each]
    return logsumexp(scores), scores.max(), paths[scores.argmax()], *expected


def _by_recurrences(potentials, transitions):
    forward, best, backward = potentials.copy(), potentials.copy(), np.zeros_like(potentials)
    for t in range(1, len(potentials)):
        forward[t] += np.logaddexp.reduce(forward[t - 1, :, None] + transitions, 0)
        best[t] += (best[t - 1, :, None] + transitions).max(0)
    log_norm, path, moves = logsumexp(forward[-1]), [best[-1].argmax()], 0 * np.eye(len(best[0]))
    for t in range(len(potentials) - 1, 0, -1):
        onward = transitions + potentials[t] + backward[t]
        backward[t - 1] = np.logaddexp.reduce(onward, 1)
        moves += np.exp(forward[t - 1, :, None] + onward - log_norm)
        path.append((best[t - 1] + transitions[:, path[-1]]).argmax())
    return log_norm, best[-1].max(), path[::-1], np.exp(forward + backward - log_norm), moves


def _padded(values, steps):
    values = np.asarray(values)
    return np.concatenate(
        [values, np.zeros((steps - len(values), *values.shape[1:]), values.dtype)]
    )


def truth(potentials, lengths, transitions):
    steps, classes = potentials.shape[1:]
    rows = []
    for sequence, length in zip(np.float64(potentials), np.clip(lengths, 0, steps), strict=True):
        solve = _by_paths if classes ** int(length) <= 256 else _by_recurrences
        log_norm, best, path, marginals, moves = solve(sequence[:length], np.float64(transitions))
        rows.append((log_norm, best, _padded(path, steps), _padded(marginals, steps), moves))
    return Truth(*map(np.array, zip(*rows, strict=True)))


def of_paths(potentials, tags, lengths, transitions):
    """The score of each sequence's tags, and its gradients as in `Truth`."""
    steps, classes = potentials.shape[1:]
    rows = []
    for sequence, path, length in zip(np.float64(potentials), tags, lengths, strict=True):
        path = path[: max(length, 0)]
        taken, moves = counts(path, classes)
        score = path_score(sequence, path, np.float64(transitions))
        rows.append((score, _padded(taken, steps), moves))
    return list(map(np.array, zip(*rows, strict=True)))


def likelihood(potentials, tags, lengths, transitions, upstream):
    """The log likelihoods, and the gradients of their weighted sum."""
    every = truth(potentials, lengths, transitions)
    score, taken, moves = of_paths(potentials, tags, lengths, transitions)
    return (
        score - every.log_norm,
        upstream[:, None, None] * (taken - every.marginals),
        np.tensordot(upstream, moves - every.move_counts, 1),
    )
