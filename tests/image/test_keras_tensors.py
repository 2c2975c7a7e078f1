"""The functions on a `keras.Input`."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.image import reference
from tf_plugin import image

PIXELS = np.random.default_rng(0).random((2, 6, 6, 3), np.float32)
SQUARE = np.float32([[[1, 1], [1, 4], [4, 4], [4, 1]]] * 2)
CALLS = {
    "transform": lambda x, a: image.transform(
        x, np.float32([2, 0, 0, 0, 2, 0, 0, 0]), output_shape=(3, 2), antialias=True
    ),
    "rotate": lambda x, a: image.rotate(images=x, angles=a, interpolation="bilinear", name="turn"),
    "expand": lambda x, a: image.rotate(x, 0.5, expand=True),
    "translate": lambda x, a: image.translate(x, [1, 0], fill_value=[1, 2, 3]),
    "translate_xy": lambda x, a: image.translate_xy(x, tf.constant([1, 2]), 0),
    "shear": lambda x, a: image.shear_x(image.shear_y(x, a, 0), 0.2, 1),
    "resampler": lambda x, a: image.resampler(x, x[..., :2] * 5),
    "interpolate_bilinear": lambda x, a: image.interpolate_bilinear(x, x[:, 0, :, :2] * 5),
    "dense_image_warp": lambda x, a: image.dense_image_warp(x, x[..., :2]),
    "sparse_image_warp": lambda x, a: image.sparse_image_warp(x, SQUARE, SQUARE + 0.5)[0],
    "geometry": lambda x, a: image.transform_points(
        SQUARE,
        image.compose_transforms(
            [image.angles_to_projective_transforms(a, 6, 6), reference.identity_but(t2=1)]
        ),
    ),
}


def test_a_model_gives_what_the_functions_do_and_reloads(tmp_path):
    inputs, values = [keras.Input((6, 6, 3)), keras.Input(())], [PIXELS, np.float32([0.3, -1])]
    model = keras.Model(inputs, {name: call(*inputs) for name, call in CALLS.items()})
    model.save(tmp_path / "model.keras")
    results = keras.saving.load_model(tmp_path / "model.keras").predict(values, verbose=0)
    for name, call in CALLS.items():
        expected = call(*map(tf.constant, values))
        assert expected.shape.is_compatible_with(model.output[name].shape)
        assert model.output[name].shape[1:] == expected.shape[1:]
        np.testing.assert_allclose(results[name], expected, atol=1e-5, err_msg=name)


def test_a_layer_learns_an_angle_under_xla():
    ramp = np.float32(np.mgrid[:9, :9][1])[None, ..., None] / 8
    inputs = keras.Input((None, None, 1))
    head = keras.layers.Dense(1, kernel_initializer="zeros")
    angles = head(0 * keras.layers.GlobalAveragePooling2D()(inputs))[:, 0]
    model = keras.Model(inputs, image.rotate(inputs, angles, "bilinear", "nearest"))
    model.compile(keras.optimizers.SGD(3.0), "mse", jit_compile=True)
    target = reference.warp(ramp, reference.rotation(0.3, 9, 9), "bilinear", "nearest").data
    model.fit(ramp.repeat(40, 0), target.repeat(40, 0), batch_size=1, verbose=0)
    np.testing.assert_allclose(head.bias, [0.3], atol=1e-3)


def test_mistakes_are_named_when_the_model_is_built():
    inputs = keras.Input((6, 6, 3))
    with pytest.raises(ValueError, match="`interpolation` must be"):
        image.rotate(inputs, 0.1, "cubik")
    with pytest.raises(TypeError, match="neither train nor save"):
        image.rotate(inputs, tf.Variable(0.1))
