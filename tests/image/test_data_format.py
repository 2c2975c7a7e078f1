import keras
import numpy as np
import pytest

from tf_plugin import image

PIXELS = np.random.default_rng(0).random((2, 6, 8, 3), np.float32)
OPTIONS = {
    "rotation": 1.0,
    "shift": 0.2,
    "flip_horizontal": True,
    "fill_value": [1, 2, 3],
    "seed": 1,
}


def first(array):
    return np.moveaxis(array, -1, -3)


@pytest.fixture
def channels_first():
    keras.config.set_image_data_format("channels_first")
    yield
    keras.config.set_image_data_format("channels_last")


@pytest.mark.usefixtures("channels_first")
def test_channels_stay_apart():
    planes = np.ones((2, 3, 6, 8), np.float32) * np.float32([10, 20, 30])[:, None, None]
    warped = image.RandomWarp(rotation=1.0, fill_mode="nearest", seed=0)(planes)
    np.testing.assert_array_equal(warped, planes)


@pytest.mark.parametrize("part", [slice(None), 0], ids=["batch", "single"])
@pytest.mark.parametrize("flat_masks", [False, True])
@pytest.mark.usefixtures("channels_first")
def test_random_warp_gives_the_same_in_either_format(part, flat_masks):
    masks = np.int32(PIXELS * 9)
    inputs = {
        "images": PIXELS[part],
        "masks": masks[part, ..., 0] if flat_masks else masks[part, ..., :2],
        "boxes": np.float32([[[1, 1, 7, 4]]] * 2)[part],
    }
    with_channels = ["images"] if flat_masks else ["images", "masks"]
    expected = image.RandomWarp(**OPTIONS, data_format="channels_last")(inputs)
    result = image.RandomWarp(**OPTIONS)(
        inputs | {key: first(inputs[key]) for key in with_channels}
    )
    for key, value in expected.items():
        np.testing.assert_array_equal(result[key], first(value) if key in with_channels else value)


def test_a_spatial_transformer_is_saved_with_its_format(tmp_path):
    inputs = [keras.Input((3, 6, 8)), keras.Input((6,))]
    layer = image.SpatialTransformer((3, 4), data_format="channels_first")
    keras.Model(inputs, layer(inputs)).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    top_right = np.float32([[0.5, 0, 0.5, 0, 0.5, -0.5]] * 2)
    assert model.output_shape == (None, 3, 3, 4)
    np.testing.assert_allclose(
        model([first(PIXELS), top_right]), first(PIXELS[:, :3, 4:]), atol=1e-5
    )


@pytest.mark.parametrize("layer", [image.RandomWarp, image.SpatialTransformer])
@pytest.mark.usefixtures("channels_first")
def test_a_config_without_a_format_has_its_channels_last(layer):
    config = layer().get_config()
    assert config.pop("data_format") == "channels_first"
    assert layer.from_config(config).data_format == "channels_last"
    with pytest.raises(ValueError, match="`data_format` must be one of"):
        layer(data_format="NCHW")
