"""RandomWarp's letterbox, flow, pairs of keypoints and probability, alone and all together."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

import tf_plugin
from tests.image import reference
from tf_plugin import image

RNG = np.random.default_rng(0)


def ramps(count, height, width):
    """Each pixel holds its own (x, y)."""
    return np.tile(np.float32(np.stack(np.indices((height, width))[::-1], -1)), (count, 1, 1, 1))


@pytest.mark.kernel
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    ("size", "resized", "start"),
    [((10, 15), (20, 30), (5, 0)), ((90, 36), (30, 12), (0, 9)), ((23, 30), (23, 30), (3, 0))],
)
def test_a_letterbox_is_a_resize_within_bars(size, resized, start, training, form):
    photo = RNG.random((*size, 3), np.float32)
    layer = image.RandomWarp(
        output_size=(30, 30), letterbox=True, fill_value=0.5, mask_fill_value=9
    )
    example = {"images": photo, "masks": np.ones(size, np.uint8), "boxes": [[0, 0, *size[::-1]]]}
    result, transform = layer(example, training=training, return_transforms=True)
    (top, left), (bottom, right) = start, np.add(start, resized)
    expected, mask = np.full((30, 30, 3), 0.5), np.full((30, 30), 9)
    expected[top:bottom, left:right] = tf.image.resize(photo, resized)
    mask[top:bottom, left:right] = 1
    np.testing.assert_allclose(result["images"], expected, atol=1e-5)
    np.testing.assert_array_equal(result["masks"], mask)
    np.testing.assert_allclose(result["boxes"], [[left, top, right, bottom]], atol=1e-4)
    back = image.transform_boxes(result["boxes"], image.invert_transforms(transform))
    np.testing.assert_allclose(back, example["boxes"], atol=1e-4)


def test_a_letterbox_keeps_the_ratio_of_a_crop_and_follows_the_fill_mode(form):
    options = {"output_size": (8, 8), "letterbox": True}
    layer = image.RandomWarp(**options, crop_area=(0.2, 1), crop_ratio=(0.5, 2), rotation=1)
    t = layer(np.zeros((9, 20, 30, 1)), return_transforms=True)[1].numpy().T
    np.testing.assert_allclose([t[0], t[1]], [t[4], -t[3]], rtol=1e-5)
    photo = RNG.random((4, 8, 1), np.float32)
    result = image.RandomWarp(**options, fill_mode="reflect")(photo)
    np.testing.assert_array_equal(result, np.pad(photo, [(2, 2), (0, 0), (0, 0)], "symmetric"))


@pytest.mark.parametrize("options", [{}, {"letterbox": True}, {"fill_mode": "wrap"}])
def test_an_example_that_is_not_chosen_comes_out_as_at_inference(options):
    layer = image.RandomWarp(
        **options, output_size=(5, 14), antialias=True, rotation=(0.2, 1), elastic=(1, 2),
        flip_horizontal=True, keypoint_pairs=[(0, 1)], brightness=(0.5, 0.6),
        normalize=(0.5, 0.5), probability=0.3, seed=0,
    )  # fmt: skip
    batch = {"images": RNG.integers(0, 256, (500, 9, 8, 1), np.uint8)}
    batch |= {"masks": batch["images"], "keypoints": RNG.uniform(0, 7, (500, 2, 2))}
    drawn, plain = layer(batch), layer(batch, training=False)
    same = [np.isclose(drawn[x], plain[x]).reshape(500, -1).all(axis=1) for x in batch]
    np.testing.assert_array_equal(same, [same[0]] * 3)
    assert abs(same[0].mean() - 0.7) < 0.06


@pytest.mark.parametrize("elastic", [(2, 4), (12, 5)])
def test_a_flow_is_smooth_bounded_and_never_folds(elastic):
    photos = ramps(8, 90, 80)
    shown = image.RandomWarp(elastic=elastic, seed=0)(photos).numpy()
    moves = (shown - photos)[:, 13:-13, 13:-13]
    assert np.abs(moves).max() <= elastic[0]
    assert 0.2 < moves.std() / elastic[0] < 0.4
    assert np.abs(moves[0] - moves[1]).mean() > elastic[0] / 8
    assert np.corrcoef(moves[:, 1:].ravel(), moves[:, :-1].ravel())[0, 1] > 0.95
    slopes = np.stack(np.gradient(shown[:, 13:-13, 13:-13], axis=(2, 1)), -1)
    assert np.linalg.det(slopes).min() > 0


@pytest.mark.parametrize(("elastic", "ragged"), [((3, 6), False), ((9, 6), True)])
def test_masks_boxes_and_keypoints_follow_the_flow(elastic, ragged):
    masks = np.zeros((4, 60, 70), np.int64)
    masks[:, 20:40, 22:50] = 2**60 + 1
    points = np.float32(RNG.uniform(22, 40, (4, 5, 2)))
    boxes = np.float32([[[22 / 70, 20 / 60, 28 / 70, 20 / 60], [0, 0, 0, 0]]] * 4)
    batch = {"images": ramps(4, 60, 70), "masks": masks, "keypoints": points, "boxes": boxes}
    if ragged:
        batch["keypoints"] = tf.RaggedTensor.from_tensor(points, [5, 0, 2, 4])
        batch["boxes"] = tf.RaggedTensor.from_tensor(boxes, [2, 1, 1, 2])
    options = {"rotation": 0.1, "perspective": 0.1, "bounding_box_format": "rel_xywh", "seed": 0}
    result = image.RandomWarp(output_size=(100, 90), elastic=elastic, **options)(batch)
    assert np.unique(result["masks"]).tolist() == [0, 2**60 + 1]
    assert result["boxes"][0][1].numpy().tolist() == [0] * 4
    for i, mask in enumerate(result["masks"].numpy() > 0):
        x, y = result["keypoints"][i].numpy().T[:, None]
        found = reference.sample(result["images"].numpy()[i, None], x, y, "bilinear", "nearest")
        np.testing.assert_allclose(found[0], batch["keypoints"][i], atol=0.02)
        ((rows, columns),) = ndimage.find_objects(np.int32(mask))
        edges = [columns.start, rows.start, columns.stop, rows.stop]
        start, sides = result["boxes"][i][0].numpy().reshape(2, 2) * [90, 100]
        np.testing.assert_allclose([*start, *start + sides], edges, atol=1)


# A nose, a left eye and a right eye, in an image that is 10 wide and 6 high.
FACE = [[4, 3, 2], [6, 1, 1], [-1, -1, 0]]
# Each by the signs of the transform's diagonal.
FLIPPED = {
    (1, 1): FACE,
    (-1, 1): [[5, 3, 2], [-1, -1, 0], [3, 1, 1]],
    (1, -1): [[4, 2, 2], [-1, -1, 0], [6, 4, 1]],
    (-1, -1): [[5, 2, 2], [3, 4, 1], [-1, -1, 0]],
}


@pytest.mark.parametrize(
    "layout",
    [
        np.float32,
        lambda faces: np.float32([[face] * 2 for face in faces])[..., :2],
        lambda faces: tf.ragged.constant(
            [face * (i > 0) for i, face in enumerate(faces)], tf.float32
        ),
        lambda faces: tf.ragged.constant([[x] * (i % 3) for i, x in enumerate(faces)], tf.float32),
        lambda faces: tf.ragged.constant(
            [[face] * (i % 3) for i, face in enumerate(faces)], tf.float32, ragged_rank=1
        ),
        lambda faces: np.zeros((len(faces), 0, 2)),
    ],
)
def test_one_flip_swaps_left_and_right_and_two_do_not(layout):
    layer = image.RandomWarp(
        flip_horizontal=True, flip_vertical=True, keypoint_pairs=[(1, 2)], seed=0
    )
    batch = {"images": np.zeros((24, 6, 10, 1)), "keypoints": layout([FACE] * 24)}
    result, transforms = layer(batch, return_transforms=True)
    flips = [tuple(signs) for signs in transforms.numpy()[:, [0, 4]]]
    assert len(set(flips)) == 4
    assert tf.reduce_all(tf.equal(result["keypoints"], layout([FLIPPED[x] for x in flips])))


@pytest.mark.parametrize(
    ("pairs", "visibility"), [([], [2, 0, 0, 1, -1]), (None, [2, 2, 1, 1, -1])]
)
def test_with_pairs_a_keypoint_that_leaves_the_frame_is_hidden(pairs, visibility):
    points = [[4.4, 0, 2], [4.6, 0, 2], [0, 7.1, 1], [-5.4, 6.9, 1], [-1, -1, -1]]
    layer = image.RandomWarp(shift=(0.5, 0.5), keypoint_pairs=pairs)
    moved = layer({"images": np.zeros((15, 10, 1)), "keypoints": points})["keypoints"].numpy()
    assert moved[:, 2].tolist() == visibility
    np.testing.assert_allclose(moved[1, :2], [9.6, 7.5])


@pytest.mark.parametrize(
    ("message", "points"),
    [
        ("all of the points that `keypoint_pairs` names", {"keypoints": np.zeros((2, 2))}),
        ("at most a visibility", {"keypoints": np.zeros((3, 4))}),
        (
            "equally many points",
            {"keypoints": tf.ragged.constant([FACE, FACE * 2])},
        ),
        ("cannot tell which", {"keypoints": np.zeros((3, 2)), "hand": np.zeros((5, 2))}),
    ],
)
def test_keypoints_that_do_not_suit_the_pairs_are_refused(message, points):
    layer = image.RandomWarp(keypoint_pairs=[(1, 2)], targets={"hand": "keypoints"})
    with pytest.raises(ValueError, match=message):
        layer({"images": np.zeros((2, 2, 1)), **points})


ALL = {
    "output_size": (12, 14), "letterbox": True, "rotation": 0.3, "perspective": 0.2,
    "flip_horizontal": True, "elastic": (2, 3), "brightness": 0.3, "contrast": 0.3,
    "saturation": 0.3, "hue": 0.1, "grayscale": 0.3, "probability": 0.7, "value_range": (0, 255),
    "normalize": ((0.4, 0.5, 0.6), 0.5), "keypoint_pairs": [(1, 2)], "fill_value": 114,
}  # fmt: skip
BATCH = {
    "images": RNG.integers(0, 256, (6, 20, 30, 3)).astype(np.float32),
    "masks": RNG.random((6, 20, 30, 2)) < 0.5,
    "boxes": np.float32([[[3, 4, 20, 15]]] * 6),
    "keypoints": np.float32([[FACE] * 2] * 6),
}


def of_unknown_sizes(layer, batch, **options):
    spec = {name: tf.TensorSpec([None] * x.ndim, x.dtype) for name, x in batch.items()}
    return tf.function(lambda x: layer(x, seed=3), [spec], autograph=False, **options)(batch)


def portably(layer, batch):
    with tf_plugin.portable():
        return layer(batch, seed=3)


def ragged_in_a_pipeline(layer, batch):
    ragged = {name: tf.RaggedTensor.from_tensor(x) for name, x in batch.items()}
    result = (
        tf.data.Dataset.from_tensors(ragged).map(lambda x: layer(x, seed=3)).get_single_element()
    )
    return {name: x if isinstance(x, tf.Tensor) else x.to_tensor() for name, x in result.items()}


def channels_first_in_mixed_precision(_, batch):
    def transposed(batch, order):
        return batch | {name: tf.transpose(batch[name], order) for name in ("images", "masks")}

    layer = image.RandomWarp(**ALL, data_format="channels_first", dtype="mixed_bfloat16")
    return transposed(layer(transposed(batch, [0, 3, 1, 2]), seed=3), [0, 2, 3, 1])


def assert_alike(result, expected):
    for name, value in expected.items():
        assert result[name].dtype == value.dtype
        np.testing.assert_allclose(np.float32(result[name]), np.float32(value), atol=1e-3)


@pytest.mark.parametrize(
    "way",
    [
        of_unknown_sizes,
        pytest.param(lambda *x: of_unknown_sizes(*x, jit_compile=True), marks=pytest.mark.slow),
        portably,
        ragged_in_a_pipeline,
        channels_first_in_mixed_precision,
    ],
)
def test_all_arguments_together_give_the_same_however_they_run(way):
    layer = image.RandomWarp(**ALL)
    assert_alike(way(layer, BATCH), layer(BATCH, seed=3))


def test_both_forms_antialias_a_flow_alike():
    layer, batch = image.RandomWarp(**ALL, antialias=True), {"images": BATCH["images"]}
    assert_alike(portably(layer, batch), layer(batch, seed=3))


def test_a_model_keeps_all_arguments(tmp_path):
    layer, inputs = image.RandomWarp(**ALL), keras.Input((None, None, 3), dtype="uint8")
    keras.Model(inputs, layer(inputs, training=True, seed=3)).save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.layers[-1].get_config() == layer.get_config()
    assert (loaded.output.shape, loaded.output.dtype) == ((None, 12, 14, 3), "float32")
    photos = np.uint8(BATCH["images"])
    np.testing.assert_array_equal(loaded(photos), layer(photos, seed=3))


@pytest.mark.parametrize("interpolation", ["nearest", "bicubic"])
def test_dense_image_warp_takes_an_interpolation(interpolation, form):
    photos, flow = RNG.random((2, 9, 8, 2)), RNG.normal(size=(2, 9, 8, 2))
    v, u = np.moveaxis(np.stack(np.indices((9, 8)), -1) - flow, -1, 0)
    expected = reference.sample(photos, u, v, interpolation, "nearest")
    result = image.dense_image_warp(photos, flow, interpolation=interpolation)
    reference.assert_matches(result, expected, 1e-9)
