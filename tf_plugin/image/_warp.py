"""The projective warp op: the choice of form, and its rule for `tf.vectorized_map`."""

from collections.abc import Sequence

import tensorflow as tf

from tf_plugin import _compat, _native
from tf_plugin.image import _portable


def warp(
    images: tf.Tensor,
    transforms: tf.Tensor,
    output_shape: tf.Tensor,
    fill: tf.Tensor,
    interpolation: str,
    fill_mode: str,
) -> tf.Tensor:
    """Takes the inputs and attributes of `ProjectiveWarp`."""
    native = _native.use_native() and _native.use_native(images.device)
    form = _native.ops.projective_warp if native else _portable.projective_warp
    return form(images, transforms, output_shape, fill, interpolation, fill_mode)


@_compat.register_vectorizer("ProjectiveWarp")
def _vectorize(
    op: tf.Operation, inputs: Sequence[_compat.Batched], iterations: tf.Tensor
) -> list[tf.Tensor]:
    """Folds the loop's axis into the batch."""
    images, transforms, output_shape, fill = inputs
    if output_shape.varies:
        raise ValueError("`output_shape` must be the same in every iteration of vectorized_map")
    options = op.get_attr("interpolation").decode(), op.get_attr("fill_mode").decode()
    batch, height, width, channels = tf.unstack(tf.shape(images.value)[-4:], 4)
    all_images = tf.broadcast_to(images.value, [iterations, batch, height, width, channels])
    all_transforms = tf.broadcast_to(transforms.value, [iterations, batch, 8])
    warped = warp(
        tf.reshape(all_images, [iterations * batch, height, width, channels]),
        tf.reshape(all_transforms, [iterations * batch, 8]),
        output_shape.value,
        _fill_for_each_image(fill, iterations, batch, channels),
        *options,
    )
    return [tf.reshape(warped, tf.concat([[iterations, batch], tf.shape(warped)[1:]], axis=0))]


def _fill_for_each_image(
    fill: _compat.Batched, iterations: tf.Tensor, batch: tf.Tensor, channels: tf.Tensor
) -> tf.Tensor:
    value = fill.value if fill.varies else fill.value[None]
    while value.shape.rank < 3:
        value = value[:, None]
    value = tf.broadcast_to(value, [iterations, batch, channels])
    return tf.reshape(value, [iterations * batch, channels])
