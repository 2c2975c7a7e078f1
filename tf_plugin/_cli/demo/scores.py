"""How right, and how honest about its doubt, a classifier is."""

from typing import NamedTuple

import numpy as np
from sklearn import metrics

from tf_plugin._cli.demo.data import CLASSES, Array

_BINS = 10


class Scores(NamedTuple):
    error: float
    log_loss: float
    calibration: float  # The mean gap between confidence and accuracy, over ten equal bins.


def rotated_log_loss(probabilities: Array, labels: Array) -> float:
    """`probabilities` has all digits at each angle in turn, and the first angle is upright."""
    turned = probabilities[len(labels) :]
    return score(turned, np.resize(labels, len(turned))).log_loss


def score(probabilities: Array, labels: Array) -> Scores:
    right = probabilities.argmax(axis=1) == labels
    confidence = probabilities.max(axis=1)
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    gaps = np.bincount(bins, weights=confidence - right)
    return Scores(
        error=1 - right.mean(),
        log_loss=metrics.log_loss(labels, probabilities, labels=range(CLASSES)),
        calibration=np.abs(gaps).sum() / len(labels),
    )
