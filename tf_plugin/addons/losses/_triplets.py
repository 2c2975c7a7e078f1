"""Losses that compare each embedding of a batch, the anchor, with all the others."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin._native import exports
from tf_plugin.addons.losses._base import FunctionLoss, like, serializable, widened


def _squared_distances(points: tf.Tensor) -> tf.Tensor:
    points -= tf.stop_gradient(tf.reduce_mean(points, 0))  # Far from zero, the terms would cancel.
    products = tf.matmul(points, points, transpose_b=True)
    squares = tf.linalg.diag_part(products)
    return tf.maximum(squares[:, None] + squares - 2 * products, 0)


def _distances(points: tf.Tensor) -> tf.Tensor:
    squares = _squared_distances(points)
    is_zero = tf.equal(squares, 0)  # There the root has no derivative.
    roots = tf.sqrt(tf.where(is_zero, tf.ones_like(squares), squares))
    return tf.where(is_zero, tf.zeros_like(squares), roots)


def _angular_distances(points: tf.Tensor) -> tf.Tensor:
    directions = tf.math.l2_normalize(points, 1)
    return tf.maximum(1 - tf.matmul(directions, directions, transpose_b=True), 0)


_METRICS = {"L2": _distances, "squared-L2": _squared_distances, "angular": _angular_distances}


def _metric(choice: Any) -> Callable[[tf.Tensor], tf.Tensor]:
    if callable(choice):
        return choice
    if not isinstance(choice, str) or choice not in _METRICS:
        raise TypeError(f"`distance_metric` must be a function or in {[*_METRICS]}; got {choice!r}")
    return _METRICS[choice]


def _same_label(y_true: Any) -> tf.Tensor:
    labels = tf.reshape(y_true, [-1])
    return tf.equal(labels[:, None], labels)


def _pairs(y_true: Any, y_pred: tf.Tensor, metric: Any) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The distances, and the masks of each anchor's positives and of its negatives."""
    same = _same_label(y_true)
    if not y_pred.shape.is_compatible_with([same.shape[0], None]):
        raise ValueError(
            "A triplet loss takes one label and one vector for each example; got "
            f"{same.shape[0]} labels, and embeddings of the shape {y_pred.shape}"
        )
    others = ~tf.eye(tf.shape(y_pred)[0], dtype=tf.bool)
    return _metric(metric)(y_pred), same & others, ~same


def _largest(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Of the values in each row that the mask has; if it has none, the row's smallest."""
    largest = tf.reduce_max(tf.where(mask, values, like(-np.inf, values)), 1)
    return exports.where(tf.reduce_any(mask, 1), largest, tf.reduce_min(values, 1))


def _hard_terms(y_true: Any, y_pred: Any, margin: Any, soft: bool, distance_metric: Any) -> Any:
    distances, positives, negatives = _pairs(y_true, y_pred, distance_metric)
    excess = _largest(distances, positives) + _largest(-distances, negatives)
    return tf.math.softplus(excess) if soft else tf.maximum(excess + like(margin, excess), 0)


def _semihard_terms(y_true: Any, y_pred: Any, margin: Any, distance_metric: Any) -> tf.Tensor:
    """A term for each anchor, scaled so that their mean is the mean over the positive pairs."""
    distances, positives, negatives = _pairs(y_true, y_pred, distance_metric)
    # A search among each anchor's sorted negatives needs no table of all triplets.
    fixed = tf.stop_gradient(distances)
    keys = tf.where(negatives, fixed, like(np.inf, fixed))
    order = tf.argsort(keys)
    places = tf.searchsorted(tf.gather(keys, order, batch_dims=1), fixed, side="right")
    count = tf.reduce_sum(tf.cast(negatives, tf.int32), 1, keepdims=True)
    chosen = tf.gather(order, tf.maximum(tf.minimum(places, count - 1), 0), batch_dims=1)
    nearest = tf.reduce_min(distances, 1, keepdims=True)
    to_negative = tf.where(count > 0, tf.gather(distances, chosen, batch_dims=1), nearest)
    weights = tf.cast(positives, distances.dtype)
    terms = weights * tf.maximum(distances - to_negative + like(margin, distances), 0)
    return tf.math.divide_no_nan(tf.reduce_sum(terms, 1), tf.reduce_mean(tf.reduce_sum(weights, 1)))


@serializable
def triplet_hard_loss(
    y_true: Any, y_pred: Any, margin: Any = 1.0, soft: bool = False, distance_metric: Any = "L2"
) -> tf.Tensor:
    """Asks that each anchor's furthest positive be nearer than any negative (Hermans et al. 2017).

    A positive is another example with the anchor's label, and a negative has a different label.

    Args:
        y_true: A label for each example.
        y_pred: The embeddings, `[batch, width]`.
        margin: How much nearer it should be.
        soft: Whether to take the softplus of the difference, with no margin.
        distance_metric: `"L2"`, `"squared-L2"`, `"angular"` for one minus the cosine, or a
            function from the embeddings to the matrix of their distances.

    Returns:
        The mean over the anchors.

    Examples:
        >>> points = [[0.0], [2.0], [2.5], [4.5]]
        >>> print(tf_plugin.addons.losses.triplet_hard_loss([0, 0, 1, 1], points).numpy())
        1.5
    """
    y_pred, dtype = widened(y_pred)
    terms = _hard_terms(y_true, y_pred, margin, soft, distance_metric)
    return tf.cast(tf.reduce_mean(terms), dtype)


@serializable
def triplet_semihard_loss(
    y_true: Any, y_pred: Any, margin: Any = 1.0, distance_metric: Any = "L2"
) -> tf.Tensor:
    """Compares each positive with the nearest negative beyond it (Schroff et al. 2015).

    If no negative lies beyond it, the furthest one serves.

    Args:
        y_true: A label for each example.
        y_pred: The embeddings, `[batch, width]`.
        margin: How much further from the anchor the negative should be.
        distance_metric: As for `triplet_hard_loss`.

    Returns:
        The mean over the pairs of an anchor and a positive, or 0 if there are none.

    Examples:
        >>> points = [[0.0], [2.0], [2.5], [4.5]]
        >>> print(tf_plugin.addons.losses.triplet_semihard_loss([0, 0, 1, 1], points).numpy())
        0.5
    """
    y_pred, dtype = widened(y_pred)
    return tf.cast(tf.reduce_mean(_semihard_terms(y_true, y_pred, margin, distance_metric)), dtype)


class _TripletLoss(FunctionLoss):
    def __init__(self, terms: Any, name: str | None, keywords: Any, **settings: Any) -> None:
        unknown = keywords.keys() - {"reduction", "dtype"}
        if unknown:
            raise TypeError(f"{type(self).__name__} has no arguments {sorted(unknown)}")
        _metric(settings["distance_metric"])
        super().__init__(terms, "auto", name, keywords.get("dtype"), **settings)

    def _targets(self, y_true: Any) -> tf.Tensor:
        # Keras casts labels to floats, in which large ones would merge.
        return tf.argmax(tf.cast(_same_label(y_true), tf.int32), 1)


@serializable
class TripletHardLoss(_TripletLoss):
    """`triplet_hard_loss` as a Keras loss. A sample weight applies to its example as an anchor.

    Args:
        margin: As for the function.
        soft: As for the function.
        distance_metric: As for the function.
        name: The loss's name.
        **kwargs: `dtype`, and `reduction`, which has no effect: the loss is one number.

    Examples:
        >>> loss = tf_plugin.addons.losses.TripletHardLoss()
        >>> print(loss([0, 0, 1, 1], [[0.0], [2.0], [2.5], [4.5]]).numpy())
        1.5
    """

    def __init__(
        self,
        margin: Any = 1.0,
        soft: bool = False,
        distance_metric: Any = "L2",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        settings = {"margin": margin, "soft": soft, "distance_metric": distance_metric}
        super().__init__(_hard_terms, name, kwargs, **settings)


@serializable
class TripletSemiHardLoss(_TripletLoss):
    """`triplet_semihard_loss` as a Keras loss. A sample weight applies to its example as an anchor.

    Args:
        margin: As for the function.
        distance_metric: As for the function.
        name: The loss's name.
        **kwargs: `dtype`, and `reduction`, which has no effect: the loss is one number.

    Examples:
        >>> loss = tf_plugin.addons.losses.TripletSemiHardLoss()
        >>> print(loss([0, 0, 1, 1], [[0.0], [2.0], [2.5], [4.5]]).numpy())
        0.5
    """

    def __init__(
        self,
        margin: Any = 1.0,
        distance_metric: Any = "L2",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        settings = {"margin": margin, "distance_metric": distance_metric}
        super().__init__(_semihard_terms, name, kwargs, **settings)
