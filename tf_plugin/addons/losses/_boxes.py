"""A loss for bounding boxes."""

from typing import Any

import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.addons.losses._base import FunctionLoss, like, serializable, widened

_MODES = "giou", "iou"


def _area(starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
    sides = tf.maximum(tf.zeros([], ends.dtype), ends - starts)
    return sides[..., 0] * sides[..., 1]


def _loss_of_each_box(y_true: Any, y_pred: Any, mode: str) -> tf.Tensor:
    y_pred, dtype = widened(y_pred)
    y_true = like(y_true, y_pred)
    for boxes in (y_true, y_pred):
        if not boxes.shape[-1:].is_compatible_with([4]):
            raise ValueError(f"A box is [y_min, x_min, y_max, x_max]; got the shape {boxes.shape}")
    (starts, ends), (our_starts, our_ends) = (tf.split(x, [2, 2], -1) for x in (y_true, y_pred))
    common = _area(tf.maximum(our_starts, starts), tf.minimum(our_ends, ends))
    union = _area(starts, ends) + _area(our_starts, our_ends) - common
    score = tf.math.divide_no_nan(common, union)
    if mode == "giou":
        hull = _area(tf.minimum(our_starts, starts), tf.maximum(our_ends, ends))
        score -= tf.math.divide_no_nan(hull - union, hull)
    return tf.cast(1 - score, dtype)


@serializable
def giou_loss(y_true: Any, y_pred: Any, mode: str = "giou") -> tf.Tensor:
    """One minus the generalised intersection over union of boxes (Rezatofighi et al. 2019).

    Args:
        y_true: Boxes, each `[y_min, x_min, y_max, x_max]` on the last axis.
        y_pred: The predicted boxes. The two shapes broadcast.
        mode: `"giou"`, which also grows with the gap between two boxes, or `"iou"`.

    Returns:
        The loss of each box, without axes of length 1.

    Examples:
        >>> print(tf_plugin.addons.losses.giou_loss([0, 0, 1, 1], [0.0, 0.0, 2.0, 2.0]).numpy())
        0.75
    """
    losses = _loss_of_each_box(y_true, y_pred, _checks.choice("mode", mode, _MODES))
    ones = [axis for axis, length in enumerate(losses.shape or ()) if length == 1]
    return tf.squeeze(losses, ones) if ones else losses


@serializable
class GIoULoss(FunctionLoss):
    """`giou_loss` as a Keras loss.

    Args:
        mode: As for the function.
        reduction: A Keras reduction; `"auto"` is the mean.
        name: The loss's name.
        dtype: The dtype of the result; by default that of the predictions.

    Examples:
        >>> print(tf_plugin.addons.losses.GIoULoss()([[0, 0, 1, 1]], [[0, 0, 2, 2]]).numpy())
        0.75
    """

    def __init__(
        self,
        mode: str = "giou",
        reduction: str | None = "auto",
        name: str | None = "giou_loss",
        *,
        dtype: Any = None,
    ) -> None:
        mode = _checks.choice("mode", mode, _MODES)
        super().__init__(_loss_of_each_box, reduction, name, dtype, mode=mode)
