"""The change of coordinates that takes the place of a step size. See docs/bayes.md.

A chain moves in `z`, where the position is `origin + factor @ z`. The warm-up adjusts the factor
until the gradient changes as much from step to step as `z` does. A normal posterior is then
standard in `z`, and noisy gradients get short steps.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin.bayes._likelihoods import Array

_MOST_GROWTH, _MOST_DENSE_GROWTH, _MOST_SHRINKING = 2, 10, 100


class Diagonal:
    """One scale for each weight."""

    @staticmethod
    def factor(scales: Array) -> Array:
        return scales

    @staticmethod
    def times(factor: Any, z: Any) -> Any:
        return factor * z

    transposed_times = times

    @staticmethod
    def empty_tally(steps: int, size: int, dtype: tf.DType) -> tf.Tensor:
        return tf.zeros([2, size], dtype)

    @staticmethod
    def tally(so_far: tf.Tensor, step: tf.Tensor, changes: tf.Tensor) -> tf.Tensor:
        """`changes` has two rows, for `z` and for its gradient."""
        return so_far + tf.square(changes)

    @staticmethod
    def moments(tally: Array) -> Array:
        return tally.astype(np.float64)

    @staticmethod
    def adjusted(factor: Array, moments: Array, early: bool) -> Array:
        return factor * _scaling(*moments)


class Dense:
    """A full matrix, which also removes correlations."""

    @staticmethod
    def factor(scales: Array) -> Array:
        return np.diag(scales)

    @staticmethod
    def times(factor: Any, z: Any) -> Any:
        return tf.reduce_sum(factor * z, axis=1)

    @staticmethod
    def transposed_times(factor: Any, gradient: Any) -> Any:
        return tf.linalg.matmul(gradient[None], factor)[0]

    @staticmethod
    def empty_tally(steps: int, size: int, dtype: tf.DType) -> tf.Tensor:
        return tf.zeros([steps, 2, size], dtype)

    @staticmethod
    def tally(so_far: tf.Tensor, step: tf.Tensor, changes: tf.Tensor) -> tf.Tensor:
        return tf.tensor_scatter_nd_update(so_far, [[step]], changes[None])

    @staticmethod
    def moments(tally: Array) -> Array:
        changes = tally.astype(np.float64).transpose(1, 0, 2)
        return changes.transpose(0, 2, 1) @ changes

    @staticmethod
    def adjusted(factor: Array, moments: Array, early: bool) -> Array:
        """Early windows are too short to show correlations."""
        scaling = _scaling(*(np.diag(each) for each in moments))
        if early:
            return factor * scaling
        # The curvature H solves H @ moves @ H = pulls. The ridge leaves unseen directions alone.
        ridge = 1e-6 * np.trace(moments[0]) / len(factor) * np.eye(len(factor))
        moves, pulls = moments + ridge
        root, inverse_root = _power(moves, 0.5), _power(moves, -0.5)
        values, axes = np.linalg.eigh(
            inverse_root @ _power(root @ pulls @ root, 0.5) @ inverse_root
        )
        values = np.clip(values, _MOST_DENSE_GROWTH**-2, _MOST_SHRINKING**2)
        return factor @ (axes * values**-0.5) @ axes.T


def _scaling(moves: Array, pulls: Array) -> Array:
    ratio = moves / np.maximum(pulls, 1e-30)
    return np.clip(ratio**0.25, 1 / _MOST_SHRINKING, _MOST_GROWTH)


def _power(matrix: Array, exponent: float) -> Array:
    values, axes = np.linalg.eigh(matrix)
    return (axes * np.maximum(values, 1e-16 * values[-1]) ** exponent) @ axes.T


Metric = type[Diagonal] | type[Dense]
