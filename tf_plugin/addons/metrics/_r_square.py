"""The coefficient of determination."""

from typing import Any

import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.addons.metrics._base import Metric, of_one_shape, serializable, weights_for

# Below this share of the targets' sum of squares, their variation is an error of rounding.
_NOISE = 1e-14


@serializable
class RSquare(Metric):
    """The share of the targets' variance that the predictions explain.

    Each place after the batch axis is an output with a score of its own. An output whose targets
    do not vary scores 1 if it is exact, and otherwise 0.

    Args:
        name: The metric's name.
        dtype: The dtype of the result.
        multioutput: `"raw_values"` for those scores, `"uniform_average"` for their mean, or
            `"variance_weighted"` for their mean by the targets' variances.
        num_regressors: The number of inputs, for the adjusted score. That needs two more examples
            than inputs; with fewer the result is the plain score.
        **kwargs: Arguments of `keras.Metric`.

    Examples:
        >>> print(tf_plugin.addons.metrics.RSquare()([1, 2, 3], [1.0, 2.0, 4.0]).numpy())
        0.5
    """

    _settings = "multioutput", "num_regressors"

    def __init__(
        self,
        name: str = "r_square",
        dtype: Any = None,
        multioutput: str = "uniform_average",
        num_regressors: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, dtype=dtype, **kwargs)
        choices = "raw_values", "uniform_average", "variance_weighted"
        self.multioutput = _checks.choice("multioutput", multioutput, choices)
        self.num_regressors = _checks.integer("num_regressors", num_regressors, least=0)
        self.num_samples = self._add_total("num_samples", (), "float64")

    def _build(self, shape: tf.TensorShape) -> None:
        if not shape.is_fully_defined():
            raise ValueError(f"RSquare needs a fixed shape for each example; got {shape}")
        # In float32, the variance of targets far from zero would cancel out.
        with tf.init_scope():
            self.squared_sum, self.sum, self.res, self.count = (
                self._add_total(name, shape, "float64")
                for name in ("squared_sum", "sum", "residual", "count")
            )

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        truth, guess = of_one_shape(y_true, y_pred, tf.float64)
        if not hasattr(self, "count"):
            self._build(truth.shape[1:])
        if not truth.shape[1:].is_compatible_with(self.count.shape):
            raise ValueError(
                f"Earlier examples had the shape {self.count.shape}; got {truth.shape[1:]}"
            )
        weights = weights_for(truth, y_pred, sample_weight, tf.float64)
        for total, terms in (
            (self.squared_sum, tf.square(truth)),
            (self.sum, truth),
            (self.res, tf.square(truth - guess)),
            (self.count, tf.ones_like(truth)),
        ):
            total.assign_add(tf.reduce_sum(tf.math.multiply_no_nan(terms, weights), 0))
        counts = tf.reduce_any(weights != 0, list(range(1, truth.shape.rank)))
        self.num_samples.assign_add(tf.reduce_sum(tf.cast(counts, tf.float64)))

    def result(self) -> tf.Tensor:
        if not hasattr(self, "count"):
            return tf.zeros([], self.dtype)
        totals = self.squared_sum, self.sum, self.res, self.count, self.num_samples
        squares, sums, errors, count, samples = map(tf.convert_to_tensor, totals)
        variation = squares - sums * tf.math.divide_no_nan(sums, count)
        is_flat, is_seen = variation <= _NOISE * squares, tf.cast(count != 0, tf.float64)
        scores = is_seen * (1 - tf.where(is_flat, tf.sign(errors), errors / variation))
        if self.multioutput != "raw_values":
            weights = is_seen
            if self.multioutput == "variance_weighted":
                varying = tf.where(is_flat, tf.zeros_like(variation), variation)
                weights = tf.where(tf.reduce_all(is_flat), is_seen, varying)
            scores = tf.math.divide_no_nan(tf.reduce_sum(weights * scores), tf.reduce_sum(weights))
        if self.num_regressors:
            freedom = samples - self.num_regressors - 1
            scores = tf.where(freedom > 0, 1 - (1 - scores) * (samples - 1) / freedom, scores)
        return tf.cast(scores, self.dtype)
