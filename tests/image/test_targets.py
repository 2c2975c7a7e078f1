"""Each entry of RandomWarp's dict moves with the images, is known to stay, or is refused."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_plugin import image

PHOTO = np.zeros((10, 20, 3), np.float32)
SHIFT = {"shift": (0.1, 0.1)}  # By (2, 1) pixels.


def with_boxes(boxes, labels, photo=PHOTO):
    return {"images": photo, "bounding_boxes": {"boxes": boxes, "labels": labels}}


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("depth", {"depth": np.ones((10, 20))}),
        ("labels", {"labels": tf.ones([10, 20, 1]), "masks": np.ones((10, 20))}),
        ("bboxes", {"bboxes": [[1, 1, 2, 2]]}),
        ("head_bbox", {"head_bbox": np.float32([1, 1, 2, 2])}),
        ("face/Landmarks", {"face": {"Landmarks": [1, 1, 2, 2, 3, 3]}}),
        ("object/bbox/xmin", {"object/bbox/xmin": np.float32([0.1, 0.2])}),
        ("y_maxs", {"y_maxs": [3, 4]}),
        ("control_points", {"control_points": np.float32([1, 1, 2, 2])}),
        ("polygon", {"polygon": [1, 1, 2, 2, 3, 1]}),
        ("polygons", {"polygons": tf.ragged.constant([[1, 2], [3]])}),
        ("bounding_boxes", {"bounding_boxes": tf.ones([1, 4])}),
        ("bounding_boxes/boxes", {"bounding_boxes": {"boxes": np.ones((1, 4)), "classes": [1]}}),
        ("segmentation_masks/things", {"segmentation_masks": {"things": tf.ones([10, 20])}}),
        ("objects/mask", {"objects": {"id": 3, "mask": np.ones((10, 20))}}),
        ("annotations", {"annotations": [{"bbox": [1, 1, 2, 2]}]}),
    ],
)
def test_an_unknown_entry_that_could_have_to_move_is_refused_until_it_is_named(name, entry):
    with pytest.raises(ValueError, match=f"`{name}` could be a mask.*`targets`"):
        image.RandomWarp(**SHIFT)({"images": PHOTO, **entry})
    result = image.RandomWarp(**SHIFT, targets={name: None})({"images": PHOTO, **entry})
    key = name if name in entry else name.split("/")[0]
    for before, after in zip(*(tf.nest.flatten(x[key]) for x in (entry, result)), strict=True):
        assert tf.reduce_all(tf.equal(before, after))


def test_the_batch_axis_does_not_count():
    batch = {"images": PHOTO[None], "one_hot": np.eye(1, 5), "files": ["a"], "masks": None}
    result = image.RandomWarp(**SHIFT)(
        batch | {"num_keypoints": np.ones((1, 2)), "viewpoint": np.eye(1, 4)}
    )
    assert (result["files"], result["masks"], result["one_hot"].shape) == (["a"], None, (1, 5))
    with pytest.raises(ValueError, match="`depth` could be"):
        image.RandomWarp(**SHIFT)(batch | {"depth": PHOTO[None, ..., 0]})


@pytest.mark.parametrize("traced", [False, True])
def test_named_entries_move_as_their_kind(traced):
    ramp = np.float32(np.mgrid[:10, :20][1])
    targets = {"depth": "image", "parts": "mask", "a/joints": "keypoints", "faces": "boxes"}
    layer = image.RandomWarp(
        shift=(0.0125, 0.0125),
        mask_fill_value=9,
        targets=targets | {"bbox": "boxes", "boxes": None},
    )
    boxes = np.float32([[1, 1, 3, 3], [30, 1, 33, 3]])
    example = {
        "images": PHOTO, "depth": ramp, "parts": {"left": ramp}, "a": {"joints": boxes[:1, :2]},
        "faces": {"boxes": boxes, "labels": np.int32([4, 5])}, "bbox": boxes[:1], "boxes": boxes,
    }  # fmt: skip
    result = (tf.function(layer) if traced else layer)(example)
    np.testing.assert_allclose(result["depth"][1:, 1:], ramp[1:, 1:] - 0.25, atol=1e-5)
    np.testing.assert_array_equal(result["parts"]["left"], ramp)
    np.testing.assert_allclose(result["a"]["joints"], [[1.25, 1.125]])
    for moved in result["bbox"], result["faces"]["boxes"]:
        np.testing.assert_allclose(moved[0], [1.25, 1.125, 3.25, 3.125])
    assert result["faces"]["labels"].numpy().tolist() == [4, -1]
    np.testing.assert_array_equal(result["boxes"], boxes)


@pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")
def test_a_model_keeps_its_targets(tmp_path):
    inputs = {name: keras.Input((10, 20, 3)) for name in ("images", "depth", "table")}
    layer = image.RandomWarp(output_size=(2, 3), targets={"depth": "image", "table": None})
    keras.Model(inputs, layer(inputs)).save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    expected = {"images": (2, 3, 3), "depth": (2, 3, 3), "table": (10, 20, 3)}
    for result in loaded.output, loaded(dict.fromkeys(inputs, PHOTO[None]), training=True):
        assert {name: tuple(x.shape[1:]) for name, x in result.items()} == expected
    assert layer.compute_output_shape(dict.fromkeys(inputs, PHOTO.shape)) == expected


PEOPLE = [[[[3, 4, 2], [-1, -1, 0]], [[-1, 5, 1], [0, 0, 1]]], [[[-1, -1, 0], [7, 7, 2]]]]
MOVED = [[[[5, 5, 2], [-1, -1, 0]], [[1, 6, 1], [2, 1, 1]]], [[[-1, -1, 0], [9, 8, 2]]]]


@pytest.mark.parametrize(
    "layout",
    [
        lambda x: np.float32(x[0]),
        lambda x: np.float32(x[0][0]),
        lambda x: np.float32([x[0], x[0]]),
        lambda x: tf.ragged.constant(x, tf.float32),
        lambda x: tf.ragged.constant(x, tf.float32, ragged_rank=1),
        lambda x: tf.ragged.constant(x, tf.float32, ragged_rank=2),
        lambda x: np.zeros((0, 17, 3)),
    ],
)
def test_keypoints_keep_their_instances_and_their_padding(layout):
    points, expected = layout(PEOPLE), layout(MOVED)
    photos = np.stack([PHOTO] * 2) if len(points.shape) == 4 else PHOTO
    moved = image.RandomWarp(**SHIFT)({"images": photos, "keypoints": points})["keypoints"]
    assert moved.shape == expected.shape
    assert tf.reduce_all(tf.abs(moved - expected) < 1e-5)


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(("box_format", "box"), [("xyxy", [9, 2, 5, 5]), ("xywh", [9, 2, 5, -1])])
def test_a_box_that_ends_before_it_starts_is_refused_unless_it_is_padding(box_format, box, traced):
    layer = image.RandomWarp(bounding_box_format=box_format)
    call = tf.function(layer) if traced else layer
    boxes = np.float32([box, [-1] * 4, [-1, -1, -2, -2], [1, 1, 2, 2]])
    kept = call(with_boxes(boxes, np.int32([-1, 0, 0, 3])))["bounding_boxes"]
    assert kept["labels"].numpy().tolist() == [-1, -1, -1, 3]
    for example in with_boxes(boxes, np.int32([1, 0, 0, 3])), {"images": PHOTO, "boxes": boxes}:
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="before it starts"):
            call(example)


@pytest.mark.parametrize("traced_without_xla", [False, True])
def test_under_xla_such_a_box_is_nan_and_keeps_its_label(traced_without_xla):
    layer, labels = image.RandomWarp(**SHIFT), tf.constant([1, -1, 3])
    example = with_boxes(tf.constant([[9.0, 2, 5, 5], [9, 2, 5, 5], [1, 1, 2, 2]]), labels)
    example["images"] = tf.constant(PHOTO)
    call = tf.function(layer).get_concrete_function(example) if traced_without_xla else layer
    compiled = tf.function(lambda x: call(x), jit_compile=True, autograph=False)
    result = compiled(example)["bounding_boxes"]
    np.testing.assert_allclose(result["boxes"], [[np.nan] * 4, [9, 2, 5, 5], [3, 2, 4, 3]])
    np.testing.assert_array_equal(result["labels"], labels)


def test_a_fill_that_the_masks_cannot_hold_is_named():
    with pytest.raises(ValueError, match=r"`mask_fill_value` .* bool; got 255"):
        image.RandomWarp(mask_fill_value=255)({"images": PHOTO, "masks": PHOTO > 0})


@pytest.mark.parametrize("empty", [[], np.array([]), tf.constant([])])
def test_an_empty_list_or_an_array_made_from_one_holds_no_objects(empty):
    result = image.RandomWarp()(with_boxes(empty, empty) | {"keypoints": empty})
    assert (result["bounding_boxes"]["boxes"].shape, result["keypoints"].shape) == ((0, 4), (0, 2))


def test_so_does_such_a_row_of_a_batch():
    batch = with_boxes([[], []], [[], []], np.stack([PHOTO] * 2))
    result = image.RandomWarp()(batch | {"boxes": [tf.constant([]), tf.ones([1, 4])]})
    assert result["bounding_boxes"]["boxes"].shape == (2, 0, 4)
    assert result["boxes"].to_list() == [[], [[1] * 4]]


def test_rounding_takes_no_box_out_of_view_and_brings_none_in(form):
    rng = np.random.default_rng(0)
    for height, width in rng.integers(100, 3000, (8, 2)):
        corners = [[0, 0, 2, 2], [width - 2, height - 2, width, height], [0, 0, width, height]]
        boxes = np.float32([[*corners, [width, 0, width + 9, 9], [0, -9, 9, 0]]] * 4)
        photos = np.zeros((4, height, width, 0), np.uint8)
        for least in (0, 1):
            layer = image.RandomWarp(
                output_size=(7, 224), flip_horizontal=True, min_visibility=least, seed=0
            )
            result = layer(with_boxes(boxes, np.tile(np.arange(5), (4, 1)), photos))
            assert result["bounding_boxes"]["labels"].numpy().tolist() == [[0, 1, 2, -1, -1]] * 4
