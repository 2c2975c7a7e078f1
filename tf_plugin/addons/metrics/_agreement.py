"""Metrics of a confusion matrix that allow for agreement by chance."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._tf import graphs
from tf_plugin.addons._shapes import floats
from tf_plugin.addons.metrics._base import Metric, serializable, weights_for


def _without_last_one(values: tf.Tensor) -> tf.Tensor:
    return values[..., 0] if values.shape.rank > 1 and values.shape[-1] == 1 else values


class _Agreement(Metric):
    def __init__(self, num_classes: int, name: str, dtype: Any, **kwargs: Any) -> None:
        super().__init__(name=name, dtype=dtype, **kwargs)
        self.num_classes = num_classes
        self._size = max(num_classes, 2)
        self.conf_mtx = self._add_total("conf_mtx", [self._size] * 2)

    def _is_one_hot(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> bool:
        return y_true.shape.rank == y_pred.shape.rank > 1 and y_true.shape[-1] == self._size

    def _class_of(self, number: tf.Tensor) -> tf.Tensor:
        return number > 0.5 if self._size == 2 else number

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        truth, guess = floats(y_true, tf.float64), floats(y_pred, tf.float64)
        shapes = f"{truth.shape} and {guess.shape}"
        if self._is_one_hot(truth, guess):
            truth = tf.argmax(truth, -1)
        elif truth.shape.rank >= guess.shape.rank:
            truth = _without_last_one(truth)
        if guess.shape.rank > truth.shape.rank and guess.shape[-1] in (None, self._size):
            guess = tf.argmax(guess, -1)
        else:
            guess = guess if guess.shape.rank == truth.shape.rank else _without_last_one(guess)
            guess = self._class_of(guess)
        if not truth.shape.is_compatible_with(guess.shape):
            raise ValueError(
                f"Targets and predictions of the shapes {shapes} do not suit {self._size} classes"
            )
        weights = weights_for(truth, y_pred, sample_weight, self.dtype)
        labels = tf.cast(tf.stack([tf.cast(x, tf.float64) for x in (truth, guess)]), tf.int64)
        in_range = tf.reduce_all((labels >= 0) & (labels < self._size), 0)
        valid = in_range | tf.equal(weights, 0)
        checks = graphs.require(valid, f"A label is not from 0 to {self._size - 1}")
        # XLA cannot raise, so there a bad label makes the result NaN.
        weights = graphs.after(checks, tf.where(valid, weights, floats(np.nan, self.dtype)))
        cells = (labels[0] * self._size + labels[1]) * tf.cast(in_range, tf.int64)
        counts = tf.math.unsorted_segment_sum(weights, cells, self._size**2)
        self.conf_mtx.assign_add(tf.reshape(counts, self.conf_mtx.shape))

    def _shares(self) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The matrix as shares of its total, and the shares of the true and predicted classes."""
        counts = tf.cast(self.conf_mtx, tf.float64)
        parts = counts, tf.reduce_sum(counts, 1), tf.reduce_sum(counts, 0)
        joint, true, predicted = (tf.math.divide_no_nan(x, tf.reduce_sum(x)) for x in parts)
        return joint, true, predicted


@serializable
class CohenKappa(_Agreement):
    """How much of the disagreement that chance would give is absent (Cohen 1960, 1968).

    Predictions are a score for each class, or one number. That is the class, or with two classes
    the probability of the second.

    Args:
        num_classes: The number of classes, at least 2.
        name: The metric's name.
        weightage: With `"linear"` or `"quadratic"`, an error counts as the distance between the
            two classes, or as its square. With None all errors count alike.
        sparse_labels: Whether targets are integers, not one-hot. With two classes either serves.
        regression: Whether a predicted number is rounded to the nearest class.
        dtype: The dtype of the result.

    Examples:
        >>> metric = tf_plugin.addons.metrics.CohenKappa(3, sparse_labels=True)
        >>> print(metric([0, 1, 2], [0, 1, 1]).numpy())
        0.5
    """

    _settings = "num_classes", "weightage", "sparse_labels", "regression"

    def __init__(
        self,
        num_classes: int,
        name: str = "cohen_kappa",
        weightage: str | None = None,
        sparse_labels: bool = False,
        regression: bool = False,
        dtype: Any = None,
    ) -> None:
        super().__init__(_checks.integer("num_classes", num_classes, least=2), name, dtype)
        if weightage is not None:
            _checks.choice("weightage", weightage, ("linear", "quadratic"))
        self.weightage = weightage
        self.sparse_labels = _checks.flag("sparse_labels", sparse_labels)
        self.regression = _checks.flag("regression", regression)

    def _is_one_hot(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> bool:
        if self.sparse_labels:
            return False
        if self._size == 2:
            return super()._is_one_hot(y_true, y_pred)
        if y_true.shape.rank < 2 or y_true.shape[-1] not in (None, self._size):
            raise ValueError(
                f"Targets of the shape {y_true.shape} are not one-hot for {self._size} classes. "
                "For integers, pass `sparse_labels=True`."
            )
        return True

    def _class_of(self, number: tf.Tensor) -> tf.Tensor:
        if self.regression:
            return tf.clip_by_value(tf.round(number), 0, self._size - 1)
        return super()._class_of(number)

    def result(self) -> tf.Tensor:
        joint, true, predicted = self._shares()
        classes = tf.range(self._size, dtype=tf.float64)
        gaps = tf.abs(classes[:, None] - classes)
        costs = {None: tf.sign(gaps), "linear": gaps, "quadratic": gaps * gaps}[self.weightage]
        by_chance = tf.reduce_sum(costs * true[:, None] * predicted)
        kappa = 1 - tf.reduce_sum(costs * joint) / by_chance
        is_empty = tf.equal(tf.reduce_sum(joint), 0)
        return tf.cast(tf.where(is_empty, tf.zeros_like(kappa), kappa), self.dtype)


@serializable
class MatthewsCorrelationCoefficient(_Agreement):
    """The correlation between true and predicted classes (Matthews 1975, Gorodkin 2004).

    Targets are one-hot or integers. Predictions are a score for each class, or with two classes
    the probability of the second.

    Args:
        num_classes: The number of classes. 1 means the same as 2.
        name: The metric's name.
        dtype: The dtype of the result.
        **kwargs: Arguments of `keras.Metric`.

    Examples:
        >>> metric = tf_plugin.addons.metrics.MatthewsCorrelationCoefficient(2)
        >>> print(metric([[1, 0], [0, 1]], [[0.2, 0.8], [0.6, 0.4]]).numpy())
        -1.0
    """

    _settings = ("num_classes",)

    def __init__(
        self,
        num_classes: int,
        name: str = "MatthewsCorrelationCoefficient",
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(_checks.integer("num_classes", num_classes, 1), name, dtype, **kwargs)

    def result(self) -> tf.Tensor:
        joint, true, predicted = self._shares()
        covariance = tf.linalg.trace(joint) - tf.reduce_sum(true * predicted)
        variances = [tf.reduce_sum(shares * (1 - shares)) for shares in (true, predicted)]
        spread = tf.sqrt(variances[0] * variances[1])
        return tf.cast(tf.math.divide_no_nan(covariance, spread), self.dtype)
