"""Metrics of a yes or a no for each class."""

from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.addons.metrics._base import Metric, of_one_shape, serializable, weights_for


def _decided(scores: tf.Tensor, threshold: float | None) -> tf.Tensor:
    if threshold is None and scores.shape[-1] != 1:
        # A row of zeros has no winner.
        chosen = (scores >= tf.reduce_max(scores, -1, keepdims=True)) & (tf.abs(scores) > 1e-12)
    else:
        chosen = scores > (0.5 if threshold is None else threshold)
    return tf.cast(chosen, scores.dtype)


def _float(name: str, value: Any) -> float:
    if not isinstance(value, float):
        raise TypeError(f"`{name}` must be a float; got {value!r}")
    return _checks.positive(name, value)


@serializable
class FBetaScore(Metric):
    """The harmonic mean of precision and recall, in which recall counts `beta` squared times.

    Targets are one-hot or multi-hot, on the last axis.

    Args:
        num_classes: The length of that axis.
        average: None for a score of each class, `"macro"` for their mean, `"weighted"` for their
            mean by the classes' frequencies, or `"micro"` for one score of all decisions.
        beta: A positive float.
        threshold: A class is predicted if its score is above this. By default the class with the
            highest score is, or an only class if its score is above 0.5.
        name: The metric's name.
        dtype: The dtype of the result.
        **kwargs: Arguments of `keras.Metric`.

    Examples:
        >>> metric = tf_plugin.addons.metrics.FBetaScore(1, beta=2.0, threshold=0.5)
        >>> print(metric([[1], [0]], [[0.9], [0.8]]).numpy().round(3))
        [0.833]
    """

    _settings: tuple[str, ...] = "num_classes", "average", "beta", "threshold"

    def __init__(
        self,
        num_classes: int,
        average: str | None = None,
        beta: float = 1.0,
        threshold: float | None = None,
        name: str = "fbeta_score",
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, dtype=dtype, **kwargs)
        self.num_classes = _checks.integer("num_classes", num_classes, least=1)
        averages = "micro", "macro", "weighted"
        self.average = None if average is None else _checks.choice("average", average, averages)
        self.beta, self.threshold = _float("beta", beta), threshold
        if threshold is not None:
            self.threshold = _checks.fraction("threshold", _float("threshold", threshold))
        self.axis = None if average == "micro" else 0
        self.init_shape = [] if average == "micro" else [self.num_classes]
        self.true_positives = self._add_total("true_positives", self.init_shape)
        self.false_positives = self._add_total("false_positives", self.init_shape)
        self.false_negatives = self._add_total("false_negatives", self.init_shape)
        self.weights_intermediate = self._add_total("weights_intermediate", self.init_shape)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        truth, scores = of_one_shape(y_true, y_pred, self.dtype)
        if scores.shape.rank == 1 and self.num_classes == 1:
            truth, scores = truth[:, None], scores[:, None]
        if self.average != "micro" and scores.shape[-1] not in (None, self.num_classes):
            raise ValueError(
                f"`num_classes` is {self.num_classes}, but the shape is {scores.shape}"
            )
        chosen = _decided(scores, self.threshold)
        weights = weights_for(scores, y_pred, sample_weight, self.dtype)
        axes = None if self.average == "micro" else list(range(scores.shape.rank - 1))
        for total, terms in (
            (self.true_positives, chosen * truth),
            (self.false_positives, chosen * (1 - truth)),
            (self.false_negatives, (1 - chosen) * truth),
            (self.weights_intermediate, truth),
        ):
            total.assign_add(tf.reduce_sum(terms * weights, axes))

    def result(self) -> tf.Tensor:
        hits = (1 + self.beta**2) * self.true_positives
        errors = self.beta**2 * self.false_negatives + self.false_positives
        scores = tf.math.divide_no_nan(hits, hits + errors)
        if self.average == "weighted":
            counts = tf.convert_to_tensor(self.weights_intermediate)
            return tf.math.divide_no_nan(tf.reduce_sum(scores * counts), tf.reduce_sum(counts))
        return scores if self.average is None else tf.reduce_mean(scores)


@serializable
class F1Score(FBetaScore):
    """The harmonic mean of precision and recall.

    Args:
        num_classes: As for `FBetaScore`.
        average: As for `FBetaScore`.
        threshold: As for `FBetaScore`.
        name: The metric's name.
        dtype: The dtype of the result.

    Examples:
        >>> metric = tf_plugin.addons.metrics.F1Score(2)
        >>> print(metric([[1, 0], [0, 1]], [[0.9, 0.1], [0.8, 0.2]]).numpy().round(3))
        [0.667 0.   ]
    """

    _settings = "num_classes", "average", "threshold"

    def __init__(
        self,
        num_classes: int,
        average: str | None = None,
        threshold: float | None = None,
        name: str = "f1_score",
        dtype: Any = None,
    ) -> None:
        super().__init__(num_classes, average, 1.0, threshold, name, dtype)


@serializable
class HammingLoss(Metric, keras.metrics.Mean):
    """The share of wrong labels. Targets are one-hot or multi-hot, on the last axis.

    Args:
        mode: With `"multilabel"` each class of an example is a label. With `"multiclass"` an
            example has one label, which is wrong unless its class is predicted.
        name: The metric's name.
        threshold: As for `FBetaScore`.
        dtype: The dtype of the result.
        **kwargs: Arguments of `keras.Metric`.

    Examples:
        >>> metric = tf_plugin.addons.metrics.HammingLoss("multilabel", threshold=0.5)
        >>> print(metric([[1, 0, 0, 1]], [[0.9, 0.1, 0.7, 0.8]]).numpy())
        0.25
    """

    _settings = "mode", "threshold"
    _direction = "down"

    def __init__(
        self,
        mode: str,
        name: str = "hamming_loss",
        threshold: float | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, dtype=dtype, **kwargs)
        if mode not in ("multiclass", "multilabel"):
            raise TypeError(f"`mode` must be 'multiclass' or 'multilabel'; got {mode!r}")
        self.mode = mode
        self.threshold = None if threshold is None else _checks.finite("threshold", threshold)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        truth, scores = of_one_shape(y_true, y_pred, self.dtype)
        is_true, is_chosen = truth >= 1, _decided(scores, self.threshold) > 0
        if self.mode == "multiclass":
            wrong = tf.cast(~tf.reduce_any(is_true & is_chosen, -1), self.dtype)
        else:
            wrong = tf.reduce_mean(tf.cast(is_true ^ is_chosen, self.dtype), -1)
        weights = weights_for(wrong, y_pred, sample_weight, self.dtype)
        super().update_state(tf.reshape(wrong, [-1]), tf.reshape(weights, [-1]))
