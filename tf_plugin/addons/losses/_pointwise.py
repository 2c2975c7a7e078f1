"""Losses that compare each prediction with its own target."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin.addons._shapes import same_rank
from tf_plugin.addons.losses._base import FunctionLoss, like, serializable, widened


def _check_range(name: str, value: Any, most: float) -> None:
    """Of a number, or of an array whose values are known by now."""
    known = tf.get_static_value(value) if tf.is_tensor(value) else value
    if known is not None and not np.all((np.asarray(known) >= 0) & (np.asarray(known) <= most)):
        bounds = "not be negative" if most == np.inf else f"be from 0 to {most}"
        raise ValueError(f"`{name}` must {bounds}; got {known}")


def _is_on(setting: Any) -> bool:
    known = tf.get_static_value(setting) if tf.is_tensor(setting) else setting
    return setting is not None and (known is None or bool(np.any(known)))


@serializable
def sigmoid_focal_crossentropy(
    y_true: Any, y_pred: Any, alpha: Any = 0.25, gamma: Any = 2.0, from_logits: bool = False
) -> tf.Tensor:
    """Binary cross-entropy that pays less heed to easy examples (Lin et al. 2017).

    Args:
        y_true: The labels, from 0 to 1.
        y_pred: Probabilities or logits, of the same shape.
        alpha: The weight of positive labels; negative ones get the rest of 1. With None or 0, both
            get 1.
        gamma: Each term is multiplied by the probability of an error, to this power.
        from_logits: Whether `y_pred` holds logits.

    Returns:
        The sum over the last axis. Keras's focal loss takes the mean.

    Examples:
        >>> loss = tf_plugin.addons.losses.sigmoid_focal_crossentropy([[1], [1]], [[0.9], [0.1]])
        >>> print(loss.numpy().round(2))
        [0.   0.47]
    """
    _check_range("alpha", alpha, 1)
    _check_range("gamma", gamma, np.inf)
    # Keras's sigmoid keeps its input, which still tells apart probabilities that round to 1.
    logits = y_pred if from_logits else getattr(y_pred, "_keras_logits", None)
    y_pred, dtype = widened(y_pred if logits is None else logits)
    y_true, y_pred = same_rank(like(y_true, y_pred), y_pred)
    if logits is None:
        tiny = keras.config.epsilon()
        clipped = tf.clip_by_value(y_pred, tiny, 1 - tiny)
        costs = -tf.math.log(clipped + tiny), -tf.math.log(1 - clipped + tiny)
        yes, no = y_pred, 1 - y_pred
    else:
        costs = tf.math.softplus(-y_pred), tf.math.softplus(y_pred)
        yes, no = tf.sigmoid(y_pred), tf.sigmoid(-y_pred)
    terms = y_true * costs[0] + (1 - y_true) * costs[1]
    if _is_on(alpha):
        alpha = like(alpha, y_pred)
        terms *= y_true * alpha + (1 - y_true) * (1 - alpha)
    if _is_on(gamma):
        error = y_true * no + (1 - y_true) * yes
        is_right = tf.equal(error, 0)  # There a power below 1 has no derivative.
        power = tf.where(is_right, tf.ones_like(error), error) ** like(gamma, y_pred)
        terms *= tf.where(is_right, tf.zeros_like(error), power)
    return tf.cast(tf.reduce_sum(terms, -1), dtype)


@serializable
class SigmoidFocalCrossEntropy(FunctionLoss):
    """`sigmoid_focal_crossentropy` as a Keras loss.

    Args:
        from_logits: As for the function.
        alpha: As for the function.
        gamma: As for the function.
        reduction: A Keras reduction. With the default, `fit` trains on the sum over the batch
            and reports the mean, each plus any other losses. With `"auto"` both are the mean.
        name: The loss's name.
        dtype: The dtype of the result; by default that of the predictions.

    Examples:
        >>> loss = tf_plugin.addons.losses.SigmoidFocalCrossEntropy()
        >>> print(loss([[1.0], [1.0]], [[0.9], [0.1]]).numpy().round(2))
        [0.   0.47]
    """

    def __init__(
        self,
        from_logits: bool = False,
        alpha: Any = 0.25,
        gamma: Any = 2.0,
        reduction: str | None = "none",
        name: str | None = "sigmoid_focal_crossentropy",
        *,
        dtype: Any = None,
    ) -> None:
        _check_range("alpha", alpha, 1)
        _check_range("gamma", gamma, np.inf)
        settings = {"from_logits": from_logits, "alpha": alpha, "gamma": gamma}
        super().__init__(sigmoid_focal_crossentropy, reduction, name, dtype, **settings)


@serializable
def contrastive_loss(y_true: Any, y_pred: Any, margin: Any = 1.0) -> tf.Tensor:
    """Draws similar pairs together, and pushes others a margin apart (Hadsell et al. 2006).

    Args:
        y_true: 1 for each similar pair, and 0 for the others.
        y_pred: The distance within each pair.
        margin: The distance from which a dissimilar pair costs nothing.

    Returns:
        For each pair, the square of its distance or of what that lacks of the margin.

    Examples:
        >>> print(tf_plugin.addons.losses.contrastive_loss([1, 0], [2.0, 0.5]).numpy())
        [4.   0.25]
    """
    y_pred, dtype = widened(y_pred)
    y_true, y_pred = same_rank(like(y_true, y_pred), y_pred)
    lack = tf.maximum(like(margin, y_pred) - y_pred, 0)
    return tf.cast(y_true * tf.square(y_pred) + (1 - y_true) * tf.square(lack), dtype)


@serializable
class ContrastiveLoss(FunctionLoss):
    """`contrastive_loss` as a Keras loss.

    Args:
        margin: As for the function.
        reduction: A Keras reduction.
        name: The loss's name.
        dtype: The dtype of the result; by default that of the predictions.

    Examples:
        >>> print(tf_plugin.addons.losses.ContrastiveLoss()(tf.ones(1), 2 * tf.ones(1)).numpy())
        4.0
    """

    def __init__(
        self,
        margin: Any = 1.0,
        reduction: str | None = "sum_over_batch_size",
        name: str | None = "contrastive_loss",
        *,
        dtype: Any = None,
    ) -> None:
        _check_range("margin", margin, np.inf)
        super().__init__(contrastive_loss, reduction, name, dtype, margin=margin)


@serializable
def pinball_loss(y_true: Any, y_pred: Any, tau: Any = 0.5) -> tf.Tensor:
    """The loss whose best prediction is a quantile (Koenker and Bassett 1978).

    Args:
        y_true: The targets.
        y_pred: The predictions.
        tau: The level of the quantile, from 0 to 1, or one for each prediction of the last axis.

    Returns:
        The mean over the last axis of each error's size, times `tau` where the prediction is too
        low, and times 1 - `tau` where it is too high.

    Examples:
        >>> print(tf_plugin.addons.losses.pinball_loss([[4], [0]], [[0.0], [4.0]], 0.75).numpy())
        [3. 1.]
    """
    _check_range("tau", tau, 1)
    y_pred, dtype = widened(y_pred)
    y_true, y_pred = same_rank(like(y_true, y_pred), y_pred)
    error, tau = y_true - y_pred, like(tau, y_pred)
    terms = tf.maximum(tau * error, (tau - 1) * error)
    return tf.cast(terms if terms.shape.rank == 0 else tf.reduce_mean(terms, -1), dtype)


@serializable
class PinballLoss(FunctionLoss):
    """`pinball_loss` as a Keras loss.

    Args:
        tau: As for the function.
        reduction: A Keras reduction; `"auto"` is the mean.
        name: The loss's name.
        dtype: The dtype of the result; by default that of the predictions.

    Examples:
        >>> print(tf_plugin.addons.losses.PinballLoss(0.75)(tf.ones(1), tf.zeros(1)).numpy())
        0.75
    """

    def __init__(
        self,
        tau: Any = 0.5,
        reduction: str | None = "auto",
        name: str | None = "pinball_loss",
        *,
        dtype: Any = None,
    ) -> None:
        _check_range("tau", tau, 1)
        super().__init__(pinball_loss, reduction, name, dtype, tau=tau)
