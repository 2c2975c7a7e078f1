"""Likelihoods of class labels."""

import dataclasses
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy import special

from tf_plugin import _checks
from tf_plugin.bayes._likelihoods._base import LEAST_PROBABILITY, Array, Linked, Output


@dataclasses.dataclass(frozen=True)
class Categorical(Linked):
    """One of several classes, along the output's last axis. Its name is `"categorical"`.

    `y` holds integers from 0, or one-hot rows.

    Args:
        from_logits: Whether the output is logits, and not the probabilities of a softmax.
        ignore_class: A label that does not count, such as -1 or 255 for padding.

    Examples:
        >>> tf_plugin.bayes.Categorical(from_logits=True, ignore_class=-1)
        Categorical(from_logits=True, ignore_class=-1)
    """

    from_logits: bool = False
    ignore_class: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        ignored = _checks.optional_integer("ignore_class", self.ignore_class, least=-(2**63))
        object.__setattr__(self, "ignore_class", ignored)

    def _check_output(self, output: Output) -> None:
        if output.value.ndim < 2 or output.value.shape[-1] < 2:
            raise ValueError('has one unit, so use the likelihood "bernoulli".')
        super()._check_output(output)
        if self.from_logits and not self._unmet_range(output.value):
            raise ValueError("is probabilities already. Leave out `from_logits=True`.")

    def _unmet_range(self, value: Array) -> str | None:
        # The slack admits bfloat16.
        valid = (value >= 0).all() and (abs(value.sum(axis=-1) - 1) < 0.02).all()
        return None if valid else "probabilities that sum to 1"

    def _ignored(self, y: Array, output: Output) -> Array | None:
        if self.ignore_class is None:
            return None
        is_one_hot = y.shape[1:] == output.value.shape[1:]
        return np.asarray((y.argmax(axis=-1) if is_one_hot else y) == self.ignore_class)

    def _targets(self, y: Array, output: Output) -> Array:
        *shape, classes = output.value.shape[1:]
        if y.shape[1:] == (*shape, classes):
            if not np.isin(y, (0, 1)).all() or (y.sum(axis=-1) != 1).any():
                raise ValueError("needs labels, or one-hot rows with a single 1 each.")
            y = y.argmax(axis=-1)
        elif y.shape[1:] not in (tuple(shape), (*shape, 1)):
            raise ValueError(
                f"has shape {[*shape, classes]} for each example, so `y` needs {shape} for labels, "
                f"or the same for one-hot rows; got {list(y.shape[1:])}."
            )
        if len(wrong := y[~np.isin(y, range(classes))]):
            raise ValueError(
                f"has {classes} classes, so labels must be from 0 to {classes - 1}; got "
                f"{wrong[0]}. If that marks padding, use `bayes.Categorical(ignore_class=...)`."
            )
        return y.reshape(len(y), *shape).astype(np.int32)

    def _log_density(self, y: tf.Tensor, output: Output, noise: Any) -> tf.Tensor:
        logits = output.value if self.from_logits else output.logits
        if logits is None:
            logits = tf.math.log(tf.maximum(output.value, LEAST_PROBABILITY))
        return -tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits)

    def _mean(self, value: Any) -> Any:
        if not self.from_logits:
            return value
        is_array = isinstance(value, np.ndarray)
        return special.softmax(value, axis=-1) if is_array else keras.ops.softmax(value)


@dataclasses.dataclass(frozen=True)
class Bernoulli(Linked):
    """A 0 or a 1 for each unit of the output, independently. Its name is `"bernoulli"`.

    Args:
        from_logits: Whether the output is logits, and not the probabilities of a sigmoid.

    Examples:
        >>> tf_plugin.bayes.Bernoulli(from_logits=True)
        Bernoulli(from_logits=True)
    """

    from_logits: bool = False

    def _check_output(self, output: Output) -> None:
        super()._check_output(output)
        if output.logits is not None and not np.allclose(
            output.value, tf.sigmoid(output.logits), atol=0.02
        ):
            raise ValueError('ends in a softmax, so use the likelihood "categorical".')

    def _unmet_range(self, value: Array) -> str | None:
        return None if ((value >= 0) & (value <= 1)).all() else "from 0 to 1"

    def _targets(self, y: Array, output: Output) -> Array:
        if len(wrong := y[~np.isin(y, (0, 1))]):
            raise ValueError(f"has a Bernoulli likelihood, so `y` must be 0 or 1; got {wrong[0]}.")
        return super()._targets(y, output)

    def _log_density(self, y: tf.Tensor, output: Output, noise: Any) -> tf.Tensor:
        logits = output.value if self.from_logits else output.logits
        if logits is not None:
            return -tf.nn.sigmoid_cross_entropy_with_logits(y, logits)
        chosen = y * output.value + (1 - y) * (1 - output.value)
        return tf.math.log(tf.maximum(chosen, LEAST_PROBABILITY))

    def _mean(self, value: Any) -> Any:
        if not self.from_logits:
            return value
        return special.expit(value) if isinstance(value, np.ndarray) else keras.ops.sigmoid(value)
