import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from tf_plugin import image

EVERYTHING = {
    "rotation": 0.5, "shift": 0.05, "zoom": 0.2, "shear": 0.1, "perspective": 0.1,
    "flip_horizontal": True, "flip_vertical": True, "seed": 0,
}  # fmt: skip


def scene(count=8):
    """A rectangle, which the box encloses and the keypoint marks the middle of."""
    masks = np.zeros((count, 64, 80), np.int32)
    masks[:, 22:32, 42:56] = 7
    return {
        "images": np.uint8(masks[..., None] * 30),
        "masks": masks,
        "boxes": np.float32([[[42, 22, 56, 32], [-1, -1, -1, -1]]] * count),
        "keypoints": np.float32([[[48.5, 26.5, 2]]] * count),
        "labels": np.arange(count),
    }


@pytest.mark.parametrize("how", ["eager", "xla", "tf.data"])
def test_random_warp_moves_everything_alike_with_a_draw_for_each_image(how):
    layer, inputs = image.RandomWarp(**EVERYTHING), scene()
    if how == "tf.data":
        result = tf.data.Dataset.from_tensor_slices(inputs).map(layer).batch(8).get_single_element()
    else:
        result = tf.function(layer, jit_compile=True)(inputs) if how == "xla" else layer(inputs)
    result = {key: np.asarray(value) for key, value in result.items()}
    assert result["images"].dtype == np.uint8
    assert np.unique(result["masks"]).tolist() == [0, 7]
    assert np.mean((result["images"][..., 0] > 105) != (result["masks"] > 0)) < 0.002
    assert len(np.unique(result["keypoints"][:, 0, 0])) == 8
    for mask, boxes, (keypoint,) in zip(
        result["masks"], result["boxes"], result["keypoints"], strict=True
    ):
        rows, columns = ndimage.find_objects(mask)[-1]
        np.testing.assert_allclose(
            boxes[0], [columns.start, rows.start, columns.stop, rows.stop], atol=1.3
        )
        np.testing.assert_allclose(keypoint, [*ndimage.center_of_mass(mask)[::-1], 2], atol=0.5)
        assert boxes[1].tolist() == [-1] * 4
    np.testing.assert_array_equal(result["labels"], inputs["labels"])


def test_random_warp_flips_exactly_and_rests_when_not_training():
    x = np.random.default_rng(0).random((64, 5, 6, 1), np.float32)
    layer = image.RandomWarp(flip_horizontal=True, seed=0)
    result = layer(x).numpy()
    flipped = (result == x[:, :, ::-1]).all(axis=(1, 2, 3))
    assert 16 < flipped.sum() < 48
    np.testing.assert_array_equal(result[~flipped], x[~flipped])
    assert (layer(x).numpy() != result).any()
    np.testing.assert_array_equal(layer(x, training=False), x)


def test_spatial_transformer_identity_resizes_and_a_half_scale_crops():
    x = np.random.default_rng(0).random((2, 8, 12, 3), np.float32)
    identity = np.float32([[1, 0, 0, 0, 1, 0]] * 2)
    resized = image.SpatialTransformer((5, 20), fill_mode="nearest")([x, identity])
    np.testing.assert_allclose(resized, tf.image.resize(x, (5, 20)), atol=1e-5)
    top_right = np.float32([[[0.5, 0, 0.5], [0, 0.5, -0.5]]] * 2)
    np.testing.assert_allclose(
        image.SpatialTransformer((4, 6))([x, top_right]), x[:, :4, 6:], atol=1e-5
    )


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_model_learns_a_shift_and_reloads(jit_compile, tmp_path):
    rows, columns = np.mgrid[:16, :16]
    blob = np.float32(np.exp(-((rows - 7) ** 2 + (columns - 9) ** 2) / 18))[None, ..., None]
    inputs = keras.Input([16, 16, 1])
    identity = keras.initializers.Constant([1, 0, 0, 0, 1, 0])
    theta = keras.layers.Dense(6, kernel_initializer="zeros", bias_initializer=identity)(
        keras.layers.GlobalAveragePooling2D()(inputs)
    )
    augmented = image.RandomWarp(rotation=1e-3, fill_value=[0], seed=1)(inputs)
    model = keras.Model(
        inputs, image.SpatialTransformer((16, 16), fill_mode="nearest")([augmented, theta])
    )
    model.compile(
        keras.optimizers.Adam(0.02), "mse", jit_compile=jit_compile, steps_per_execution=10
    )
    target = np.roll(blob, -2, axis=2)
    model.fit(np.repeat(blob, 100, 0), np.repeat(target, 100, 0), batch_size=1, verbose=0)
    prediction = model.predict(blob, verbose=0)
    assert np.abs(prediction - target)[:, :, :12].max() < 0.05

    if jit_compile:  # What is saved is the same.
        return
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded(blob, training=False), prediction, atol=1e-5)
    assert [x.rotation for x in loaded.layers if isinstance(x, image.RandomWarp)] == [1e-3]


def test_pickles_find_the_layers_where_they_were():
    places = {"_random_warp": "RandomWarp", "_spatial_transformer": "SpatialTransformer"}
    for module, name in places.items():
        assert pickle.loads(f"ctf_plugin.image.{module}\n{name}\n.".encode()) is getattr(
            image, name
        )


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("`output_size` must", lambda: image.SpatialTransformer((0, 3))),
        (
            "`theta` must",
            lambda: image.SpatialTransformer()([np.zeros((1, 2, 2, 1)), np.zeros((1, 7))]),
        ),
    ],
)
def test_bad_arguments_are_named(message, call):
    with pytest.raises(ValueError, match=message):
        call()
