"""Registers the sampling ops with `tf.vectorized_map`: the loop's axis joins the batch."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_plugin import _compat
from tf_plugin._compat import Batched
from tf_plugin.image import _ops
from tf_plugin.image._arguments import dimensions
from tf_plugin.image._fill import cast_fill


class _Folder:
    def __init__(self, images: Batched, iterations: tf.Tensor) -> None:
        self._iterations = iterations
        self._batch, *_, self._channels = dimensions(images.value)[-4:]

    def fold(self, operand: Batched) -> tf.Tensor:
        """For an operand whose own first axis is the batch's, or 1."""
        rest = dimensions(operand.value)[1 + operand.varies :]
        spread = tf.broadcast_to(operand.value, [self._iterations, self._batch, *rest])
        return tf.reshape(spread, [self._iterations * self._batch, *rest])

    def fold_fill(self, fill: Batched) -> tf.Tensor:
        value = fill.value if fill.varies else fill.value[None]
        while value.shape.rank < 3:
            value = value[:, None]
        return self.fold(
            Batched(tf.broadcast_to(value, [*dimensions(value)[:2], self._channels]), True)
        )

    def unfold(self, result: tf.Tensor) -> list[tf.Tensor]:
        return [tf.reshape(result, [self._iterations, self._batch, *dimensions(result)[1:]])]


def vectorize_warp(op: Any, inputs: Sequence[Batched], iterations: tf.Tensor) -> list[tf.Tensor]:
    """For the stock op too, whose fill is always float32."""
    images, transforms, output_shape, fill = inputs
    if output_shape.varies:
        raise ValueError("`output_shape` must be the same in every iteration of vectorized_map")
    folder = _Folder(images, iterations)
    fill = fill._replace(value=cast_fill(fill.value, images.value.dtype))
    operands = (
        folder.fold(images),
        folder.fold(transforms),
        output_shape.value,
        folder.fold_fill(fill),
    )
    return folder.unfold(_ops.warp(*operands, _ops.sampling_of(op)))


def _vectorize_resample(
    op: Any, inputs: Sequence[Batched], iterations: tf.Tensor
) -> list[tf.Tensor]:
    images, coordinates, fill = inputs
    folder = _Folder(images, iterations)
    operands = folder.fold(images), folder.fold(coordinates), folder.fold_fill(fill)
    return folder.unfold(_ops.resample(*operands, _ops.sampling_of(op)))


def _vectorize_gradient(
    op: Any, inputs: Sequence[Batched], iterations: tf.Tensor
) -> list[tf.Tensor]:
    images, positions, fill, upstream = inputs
    folder = _Folder(images, iterations)
    operands = (
        folder.fold(images),
        folder.fold(positions),
        folder.fold_fill(fill),
        folder.fold(upstream),
    )
    target = op.get_attr("with_respect_to").decode()
    return folder.unfold(_ops.gradient(*operands, target, _ops.sampling_of(op)))


_compat.register_vectorizer("ProjectiveWarp", vectorize_warp)
_compat.register_vectorizer("Resample", _vectorize_resample)
_compat.register_vectorizer("ProjectiveWarpGrad", _vectorize_gradient)
_compat.register_vectorizer("ResampleGrad", _vectorize_gradient)
