"""The sampling ops under `tf.vectorized_map`: the loop's axis joins the batch."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin._native import Batched, NativeOp, attributes_of
from tf_plugin.image._arguments import as_sampling, dimensions
from tf_plugin.image._fill import cast_fill


def _as_one_batch(
    run: Callable[..., tf.Tensor], inputs: Sequence[Batched], iterations: tf.Tensor
) -> list[tf.Tensor]:
    """`inputs` are the images, the positions, the fill and any upstream gradient."""
    images, positions, fill, *upstream = inputs
    batch, *_, channels = dimensions(images.value)[-4:]

    def folded(operand: Batched) -> tf.Tensor:
        """For an operand whose own first axis is the batch's, or 1."""
        rest = dimensions(operand.value)[1 + operand.varies :]
        spread = tf.broadcast_to(operand.value, [iterations, batch, *rest])
        return tf.reshape(spread, [iterations * batch, *rest])

    fills = cast_fill(fill.value if fill.varies else fill.value[None], images.value.dtype)
    while fills.shape.rank < 3:
        fills = fills[:, None]
    fill = Batched(tf.broadcast_to(fills, [*dimensions(fills)[:2], channels]), True)
    result = run(*map(folded, (images, positions, fill, *upstream)))
    return [tf.reshape(result, [iterations, batch, *dimensions(result)[1:]])]


def warp(run: NativeOp, op: Any, inputs: Sequence[Batched], iterations: tf.Tensor) -> Any:
    """Also for the stock op, whose fill is always float32 and whose attributes are in capitals."""
    size, attributes = inputs[2], as_sampling(**attributes_of(op))._asdict()
    if size.varies:
        raise ValueError("`output_shape` must be the same in every iteration of vectorized_map")

    def run_at_size(images: tf.Tensor, transforms: tf.Tensor, fill: tf.Tensor) -> tf.Tensor:
        return run(images, transforms, size.value, fill, shift=None, **attributes)

    return _as_one_batch(run_at_size, [*inputs[:2], inputs[3]], iterations)


def resample(run: NativeOp, op: Any, inputs: Sequence[Batched], iterations: tf.Tensor) -> Any:
    return _as_one_batch(lambda *x: run(*x, **attributes_of(op)), inputs, iterations)


def gradient(run: NativeOp, op: Any, inputs: Sequence[Batched], iterations: tf.Tensor) -> Any:
    return _as_one_batch(lambda *x: run(*x, shift=None, **attributes_of(op)), inputs, iterations)
