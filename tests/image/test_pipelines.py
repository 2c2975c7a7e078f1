"""RandomWarp from photos of any size to a batch."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage, stats

from tests.graphs import op_types
from tf_plugin import image

SIZES = [(60, 90), (120, 70), (48, 48)]
OPTIONS = {
    "output_size": (40, 56), "crop_area": (0.6, 1), "crop_ratio": (0.75, 1.33), "rotation": 0.4,
    "flip_horizontal": True, "seed": 0,
}  # fmt: skip
FORMATS = [
    *("xyxy", "yxyx", "xywh", "center_xywh", "center_yxhw"),
    *("rel_xyxy", "rel_yxyx", "rel_xywh", "rel_center_xywh"),
]


def scene(i):
    """A rectangle in the middle, with its box given i + 1 times."""
    height, width = SIZES[i]
    left, top, right, bottom = width // 2 - 9, height // 2 - 6, width // 2 + 5, height // 2 + 8
    mask = np.zeros((height, width, 1), np.uint8)
    mask[top:bottom, left:right] = 1
    boxes = np.float32([[left, top, right, bottom]] * (i + 1))
    return {
        "images": mask.repeat(3, 2) * 200,
        "segmentation_masks": mask,
        "bounding_boxes": {"boxes": boxes, "labels": np.arange(i + 1)},
        "keypoints": (boxes[:, :2] + boxes[:, 2:] - 1) / 2,
    }


def photos():
    def spec(x):
        return tf.TensorSpec([None] * max(x.ndim - 1, 1) + list(x.shape[1:][-1:]), x.dtype)

    signature = tf.nest.map_structure(spec, scene(0))
    return tf.data.Dataset.from_generator(lambda: map(scene, range(3)), output_signature=signature)


def in_lists():
    return tf.nest.map_structure(lambda *x: list(x), *map(scene, range(3)))


def fully_ragged():
    batch = tf.nest.map_structure(lambda *x: tf.ragged.stack(x), *map(scene, range(3)))
    boxes = batch["bounding_boxes"]
    boxes["boxes"] = tf.ragged.constant(boxes["boxes"].to_list())
    return batch


WAYS = {
    "map, then pad": lambda layer: next(iter(photos().map(layer).padded_batch(3))),
    "ragged, then map": lambda layer: next(iter(photos().ragged_batch(3).map(layer))),
    "ragged, eagerly": lambda layer: layer(next(iter(photos().ragged_batch(3)))),
    "ragged in every axis": lambda layer: layer(fully_ragged()),
    "lists": lambda layer: layer(in_lists()),
}


@pytest.mark.parametrize(
    ("way", "form"),
    [
        *(pytest.param(way, "native", marks=[pytest.mark.slow] * ("map" in way)) for way in WAYS),
        pytest.param("ragged, then map", "portable", marks=pytest.mark.slow),
        ("lists", "portable"),
    ],
    indirect=["form"],
)
def test_photos_of_any_size_become_one_batch(way, form):
    batch = WAYS[way](image.RandomWarp(**OPTIONS, antialias=form == "native"))
    images, masks = batch["images"].numpy(), batch["segmentation_masks"].numpy()
    assert (images.shape, images.dtype, masks.shape) == ((3, 40, 56, 3), "uint8", (3, 40, 56, 1))
    assert np.mean((images > 100) != masks) < 0.005
    for i, mask in enumerate(masks[..., 0]):
        ((rows, columns),) = ndimage.find_objects(mask)
        boxes, labels = (batch["bounding_boxes"][key][i] for key in ("boxes", "labels"))
        edges = [columns.start, rows.start, columns.stop, rows.stop]
        np.testing.assert_allclose(boxes[i], edges, atol=1.3)
        centre = ndimage.center_of_mass(mask)[::-1]
        np.testing.assert_allclose(batch["keypoints"][i][i], centre, atol=0.6)
        assert labels.numpy().tolist()[: i + 1] == list(range(i + 1))


def test_one_op_draws_one_resamples_and_one_moves_the_boxes():
    example = {key: scene(0)[key] for key in ("images", "bounding_boxes")}
    further = dict.fromkeys(["shift", "zoom", "shear", "perspective"], 0.1)
    ops = op_types(image.RandomWarp(**OPTIONS, **further, flip_vertical=True), example)
    assert [ops.count(x) for x in ("RandomTransforms", "ProjectiveWarp", "WarpBoxes")] == [1] * 3
    assert not {"Cos", "Mul", "Sum"} & set(ops)


@pytest.mark.parametrize("box_format", FORMATS)
def test_box_formats_are_those_of_keras(box_format, form):
    def converted(boxes, height, width):
        convert = keras.utils.bounding_boxes.convert_format
        return convert(np.float32([boxes]), "xyxy", box_format, height, width)

    layer = image.RandomWarp(output_size=(10, 80), shift=(0.1, 0.1), bounding_box_format=box_format)
    boxes = {"boxes": converted([[4, 2, 10, 8], [30, 10, 40, 20]], 20, 40), "labels": [[5, 6]]}
    result = layer({"images": np.zeros((1, 20, 40, 1)), "bounding_boxes": boxes})["bounding_boxes"]
    expected = converted([[16, 2, 28, 5], [68, 6, 80, 10]], 10, 80)
    np.testing.assert_allclose(result["boxes"], expected, atol=1e-4)
    assert result["labels"].numpy().tolist() == [[5, 6]]


@pytest.mark.parametrize(
    ("least", "labels"), [(0, [1, 2, 3, -1, -1]), (0.5, [1, 2, -1, -1, -1]), (1, [1] + [-1] * 4)]
)
def test_boxes_that_leave_the_frame_lose_their_labels(least, labels, form):
    boxes = np.float32([[0, 0, 5, 5], [3, 0, 7, 2], [4, 0, 8, 2], [6, 0, 9, 2], [-1] * 4])
    inputs = {"images": np.zeros((10, 10, 1)), "boxes": boxes, "labels": np.int32(7)}
    inputs["bounding_boxes"] = {"boxes": boxes, "labels": np.arange(1, 6), "scores": boxes[:, 0]}
    result = image.RandomWarp(shift=(0.5, 0.5), min_visibility=least)(inputs)
    moved = result["bounding_boxes"]
    assert moved["labels"].numpy().tolist() == labels
    expected = [[5, 5, 10, 10], [8, 5, 10, 7], [9, 5, 10, 7], [10, 5, 10, 7], [-1] * 4]
    np.testing.assert_allclose(moved["boxes"], expected, atol=1e-5)
    np.testing.assert_array_equal(moved["scores"], boxes[:, 0])
    has_area = np.all(result["boxes"][:, 2:] > result["boxes"][:, :2], axis=1)
    assert has_area.tolist() == [label > 0 for label in labels]
    assert result["labels"] == 7


def test_python_values_pass_through():
    example = scene(0) | {"file": "a.jpg", "meta": {"id": 3}}
    example["bounding_boxes"]["names"] = ["cat"]
    layer = image.RandomWarp(**OPTIONS)
    for result in layer(example), layer(example, return_transforms=True)[0]:
        assert result["images"].shape == (40, 56, 3)
        assert (result["file"], result["meta"]) == ("a.jpg", {"id": 3})
        assert result["bounding_boxes"]["names"] == ["cat"]


def test_boxes_have_a_gradient():
    boxes = tf.constant([[2.0, 2, 4, 4]])
    with tf.GradientTape() as tape:
        tape.watch(boxes)
        moved = image.RandomWarp(output_size=(30, 20))(
            {"images": tf.ones([10, 10, 1]), "boxes": boxes}
        )
    np.testing.assert_allclose(tape.gradient(moved["boxes"], boxes), [[2, 3, 2, 3]], rtol=1e-6)


def draws(count=1000, size=(30, 40), **options):
    images = np.zeros((count, *size, 1), np.uint8)
    options["interpolation"] = "nearest"  # The quickest.
    return image.RandomWarp(seed=0, **options)(images, return_transforms=True)[1].numpy().T


def is_uniform(values, low, high):
    return stats.kstest(values, "uniform", (low, high - low)).pvalue > 1e-3


def test_ranges_are_drawn_uniformly(form):
    t = draws(rotation=(0.1, 0.5), zoom=(-0.5, 1))
    assert is_uniform(np.arctan2(t[3], t[0]), 0.1, 0.5)
    assert is_uniform(1 / np.hypot(t[3], t[0]), 0.5, 2)
    t = draws(shift=(0, 0.25))
    assert is_uniform(-t[2], 0, 10)
    assert is_uniform(-t[5], 0, 7.5)
    t = draws(shear=(-0.1, 0.3))
    assert is_uniform(t[1], -0.1, 0.3)
    assert is_uniform(t[3], -0.1, 0.3)


def test_one_number_reaches_as_far_either_way():
    t = draws(2000, rotation=0.3, zoom=0.5)
    drawn = np.array([np.arctan2(t[3], t[0]), 1 / np.hypot(t[3], t[0]), draws(2000, shift=0.1)[2]])
    np.testing.assert_allclose(drawn.min(axis=1), [-0.3, 0.5, -4], rtol=0.01)
    np.testing.assert_allclose(drawn.max(axis=1), [0.3, 1.5, 4], rtol=0.01)


def test_crops_have_the_area_and_ratio_and_lie_anywhere_within_the_image(form):
    t = draws(output_size=(1, 1), crop_area=(0.1, 0.35), crop_ratio=(0.5, 2))
    width, height = t[0], t[4]
    assert is_uniform(width * height / 1200, 0.1, 0.35)
    assert is_uniform(np.log2(width / height), -1, 1)
    assert is_uniform((t[2] + 0.5 - width / 2) / (40 - width), 0, 1)
    assert is_uniform((t[5] + 0.5 - height / 2) / (30 - height), 0, 1)
    t = draws(9, output_size=(1, 1), crop_area=0.25)
    np.testing.assert_allclose([t[0], t[4]], [[20] * 9, [15] * 9], rtol=1e-6)
    t = draws(1, (10, 100), output_size=(1, 1), crop_ratio=(0.5, 2))
    np.testing.assert_allclose(t[:6, 0], [20, 0, 49.5, 0, 10, 4.5], rtol=1e-6)


def test_a_crop_alone_shows_no_fill():
    layer = image.RandomWarp(output_size=(50, 3), crop_area=(0.9, 1), antialias=True)
    assert (layer(np.full((20, 9, 9, 1), 255, np.uint8)).numpy() == 255).all()


def test_at_inference_the_whole_photo_is_resized():
    example = scene(0) | {"images": np.random.default_rng(0).random((60, 90, 3), np.float32)}
    result = image.RandomWarp(**OPTIONS)(example, training=False)
    expected = tf.image.resize(example["images"], (40, 56))
    np.testing.assert_allclose(result["images"], expected, atol=1e-4)
    boxes = example["bounding_boxes"]["boxes"] * np.tile([56 / 90, 40 / 60], 2)
    np.testing.assert_allclose(result["bounding_boxes"]["boxes"], boxes, rtol=1e-5)
    same, identity = image.RandomWarp(rotation=1)(expected, training=False, return_transforms=True)
    np.testing.assert_array_equal(same, expected)
    assert identity.numpy().tolist() == [1, 0, 0, 0, 1, 0, 0, 0]


def test_the_transforms_warp_a_prediction_back():
    ramp = np.float32(np.mgrid[:60, :90].transpose(1, 2, 0))
    warped, drawn = image.RandomWarp(**OPTIONS, perspective=0.1)(ramp, return_transforms=True)
    back = image.transform(
        warped, image.invert_transforms(drawn), "bilinear", output_shape=(60, 90)
    )
    np.testing.assert_allclose(back[25:35, 40:50], ramp[25:35, 40:50], atol=0.01)


@pytest.mark.slow
def test_a_seed_for_each_call_alone_decides_the_draw():
    layer, pixels = image.RandomWarp(**OPTIONS), tf.zeros([9, 9, 1])

    def draw(seed, layer=layer):
        return layer(pixels, seed=seed, return_transforms=True)[1]

    state = layer.variables[0].numpy()
    mapped = tf.data.Dataset.range(-1, 99).map(draw, num_parallel_calls=8).batch(100)
    first = mapped.get_single_element().numpy()
    np.testing.assert_array_equal(mapped.get_single_element(), first)
    assert len(np.unique(first, axis=0)) == 100
    other = image.RandomWarp(**OPTIONS | {"seed": None})
    np.testing.assert_allclose([draw(-1), draw(np.int32(7), other)], first[[0, 8]], atol=1e-6)
    compiled = tf.function(lambda i: draw((i, 2**40)), jit_compile=True)(tf.constant(7))
    np.testing.assert_allclose(compiled, draw([7, 2**40]), atol=1e-6)
    assert not np.allclose(compiled, first[8])
    np.testing.assert_array_equal(layer.variables[0], state)


@pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")
@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
def test_a_model_with_a_dict_has_the_right_shapes_and_reloads(data_format, tmp_path):
    first = data_format == "channels_first"
    boxes = {"boxes": keras.Input((None, 4)), "labels": keras.Input((None,), dtype="int32")}
    inputs = {
        "images": keras.Input((3, None, None) if first else (None, None, 3)),
        "segmentation_masks": keras.Input((None, None), dtype="uint8"),
        "bounding_boxes": boxes,
    }
    layer = image.RandomWarp(**OPTIONS, zoom=(0, 0.5), min_visibility=0.3, data_format=data_format)
    model = keras.Model(inputs, layer(inputs, return_transforms=True))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.layers[-1].get_config() == layer.get_config()
    batch = {
        "images": np.zeros((2, 3, 8, 9) if first else (2, 8, 9, 3), np.float32),
        "segmentation_masks": np.zeros((2, 8, 9), np.uint8),
        "bounding_boxes": {"boxes": np.ones((2, 1, 4), "f"), "labels": np.ones((2, 1), "i")},
    }
    results = tf.nest.flatten(loaded(batch, training=True))
    for result, spec in zip(results, tf.nest.flatten(model.output), strict=True):
        assert result.shape.is_compatible_with(spec.shape)
        assert result.dtype == spec.dtype
    assert model.output[0]["images"].shape == ((None, 3, 40, 56) if first else (None, 40, 56, 3))


def keras_boxes(boxes, labels):
    return {"bounding_boxes": {"boxes": boxes, "labels": labels}}


RAGGED = tf.ragged.constant([[[0.0, 0, 1, 1]], []], ragged_rank=1)
MISMATCHES = [
    ("segmentation_masks", {"segmentation_masks": tf.zeros([2, 4, 6])}),
    ("segmentation_masks", {"segmentation_masks": tf.zeros([1, 4, 5, 1])}),
    ("masks", {"masks": tf.zeros([4, 5])}),
    ("boxes", {"boxes": tf.zeros([1, 3, 4])}),
    ("boxes", {"boxes": tf.ragged.constant([[[0.0, 0, 1], [0, 0, 1, 1, 1]], []])}),
    ("keypoints", {"keypoints": tf.zeros([3, 3, 2])}),
    ("keypoints", {"keypoints": tf.zeros([2, 2])}),
    ("keypoints", {"keypoints": RAGGED[:1]}),
    ("bounding_boxes/boxes", keras_boxes(tf.zeros([2, 4]), tf.zeros([2, 1]))),
    ("bounding_boxes/labels", keras_boxes(tf.zeros([2, 3, 4]), tf.zeros([2, 1]))),
    ("bounding_boxes/labels", keras_boxes(tf.zeros([2, 3, 4]), tf.zeros([2]))),
    ("bounding_boxes/labels", keras_boxes(RAGGED, tf.ragged.constant([[], [1]]))),
    ("bounding_boxes/labels", keras_boxes(RAGGED, tf.zeros([2, 1]))),
]


@pytest.mark.parametrize(("name", "entries"), MISMATCHES)
@pytest.mark.parametrize("traced", [False, True])
def test_an_entry_that_does_not_match_is_named(name, entries, traced):
    layer, inputs = image.RandomWarp(), {"images": tf.zeros([2, 4, 5, 1]), **entries}

    def spec(x):
        unknown = [None] * x.shape.rank
        ragged = isinstance(x, tf.RaggedTensor)
        return tf.type_spec_from_value(x) if ragged else tf.TensorSpec(unknown, x.dtype)

    signature = [tf.nest.map_structure(spec, inputs)]
    call = tf.function(lambda x: layer(x), signature, autograph=False) if traced else layer
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=f"`{name}"):
        call(inputs)


def test_xla_checks_sizes_that_the_trace_did_not_know():
    layer, spec = image.RandomWarp(output_size=(2, 2)), tf.TensorSpec([None, None, 1])
    call = tf.function(
        lambda x, masks: layer({"images": x, "masks": masks}), [spec] * 2, jit_compile=True
    )
    assert call(tf.ones([4, 5, 1]), tf.ones([4, 5, 1]))["masks"].shape == (2, 2, 1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="masks_must_have_the_count"):
        call(tf.ones([4, 5, 1]), tf.ones([5, 4, 1]))


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("must have 'images'", lambda: image.RandomWarp()({"image": np.zeros((2, 2, 1))})),
        (
            "cannot describe an `elastic` draw",
            lambda: image.RandomWarp(elastic=(1, 2))(scene(0), return_transforms=True),
        ),
        ("need an `output_size`", lambda: image.RandomWarp()(in_lists())),
        ("`seed` must have shape", lambda: image.RandomWarp()(scene(0), seed=[1, 2, 3])),
        ("`seed` must hold integers", lambda: image.RandomWarp()(scene(0), seed=0.5)),
        ("`seed` must hold integers", lambda: image.RandomWarp()(scene(0), seed=2**64)),
        (
            "`images` must all have the first one's number of channels",
            lambda: image.RandomWarp(output_size=(2, 2))([tf.ones([3, 3, 3]), tf.ones([4, 3, 1])]),
        ),
        (
            "`masks` must have a known rank. Pass `expand_animations",
            lambda: tf.data.Dataset.from_tensors("").map(
                lambda png: image.RandomWarp()(scene(0) | {"masks": tf.io.decode_image(png)})
            ),
        ),
        (
            "must be rectangles",
            lambda: image.RandomWarp(output_size=(2, 2))(
                tf.ragged.constant([[[[1]], [[1], [2], [3]]]], ragged_rank=2)
            ),
        ),
        (
            "able to hold -1",
            lambda: image.RandomWarp()(scene(0) | keras_boxes(np.ones((1, 4)), np.uint8([1]))),
        ),
    ],
)
def test_bad_inputs_are_named(message, call):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("output_size", (2**31, 1), "must be at most"),
        ("crop_area", (0, 1), "must"),
        ("crop_ratio", (2, 1), "must be .low, high."),
        ("rotation", -1, "must"),
        ("zoom", 1, "must"),
        ("zoom", (-1, 0), "must"),
        ("shift", (0, 1, 2), "must be a number or"),
        ("elastic", 3, "must be .strength, smoothness."),
        ("elastic", (0.05, 0.2), "at least 1 pixel"),
        ("elastic", (120, 6), "from 0 to 60 pixels"),
        ("brightness", (-0.2, 0.2), "not negative"),
        ("hue", 10, "from 0 to 0.5"),
        ("probability", 50, "from 0 to 1"),
        ("value_range", (1, 0), "in that order"),
        ("normalize", (127.5, 127.5), "in fractions"),
        ("normalize", (0.5, 0), "above 0"),
        ("normalize", (0.485, 0.456, 0.406), "must be .mean, stddev."),
        ("fill_mode", "edge", "must"),
        ("bounding_box_format", "coco", "must"),
        ("min_visibility", 30, "must"),
        ("keypoint_pairs", (1, 2), "must be a list of"),
        ("keypoint_pairs", [(1, 2), (2, 1)], "at most once"),
        ("targets", ["depth"], "must be a dict"),
        ("targets", {"a": "depth"}, "'a'.` must be one of"),
        ("targets", {"images": None}, "cannot change what 'images'"),
    ],
)
def test_bad_arguments_are_named(name, value, message):
    with pytest.raises((ValueError, TypeError), match=f"`{name}.*{message}"):
        image.RandomWarp(**{name: value})
