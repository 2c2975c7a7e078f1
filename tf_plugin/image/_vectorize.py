"""The sampling ops under `tf.vectorized_map`: the loop's axis joins the batch."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_plugin._native import Batched, NativeOp, attributes_of
from tf_plugin.image._arguments import as_sampling, dimensions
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


def warp(run: NativeOp, op: Any, inputs: Sequence[Batched], iterations: tf.Tensor) -> Any:
    """Also for the stock op, whose fill is always float32 and whose attributes are in capitals."""
    images, transforms, output_shape, fill = inputs
    if output_shape.varies:
        raise ValueError("`output_shape` must be the same in every iteration of vectorized_map")
    folder = _Folder(images, iterations)
    fill = folder.fold_fill(fill._replace(value=cast_fill(fill.value, images.value.dtype)))
    operands = folder.fold(images), folder.fold(transforms), output_shape.value, fill
    sampling = as_sampling(**attributes_of(op))
    return folder.unfold(run(*operands, shift=None, **sampling._asdict()))


def resample(run: NativeOp, op: Any, inputs: Sequence[Batched], iterations: tf.Tensor) -> Any:
    images, coordinates, fill = inputs
    folder = _Folder(images, iterations)
    operands = folder.fold(images), folder.fold(coordinates), folder.fold_fill(fill)
    return folder.unfold(run(*operands, **attributes_of(op)))


def gradient(run: NativeOp, op: Any, inputs: Sequence[Batched], iterations: tf.Tensor) -> Any:
    images, positions, fill, upstream = inputs
    folder = _Folder(images, iterations)
    operands = folder.fold(images), folder.fold(positions), folder.fold_fill(fill)
    return folder.unfold(run(*operands, folder.fold(upstream), shift=None, **attributes_of(op)))
