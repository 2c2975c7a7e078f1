"""The public warps' arguments, shapes and errors."""

import numpy as np
import pytest
import tensorflow as tf

from tests.image.reference import IDENTITY
from tf_plugin import image

INVALID = tf.errors.InvalidArgumentError
BATCH = np.zeros((2, 3, 4, 3), np.uint8)


@pytest.mark.parametrize("shape", [(5, 5), (5, 5, 3), (2, 5, 5, 3)])
@pytest.mark.parametrize("rank_known", [True, False])
def test_rotates_counter_clockwise_in_every_rank(shape, rank_known, form):
    images = np.random.default_rng(0).random(shape, np.float32)
    signature = [tf.TensorSpec([None] * len(shape) if rank_known else None)]
    rotate = tf.function(lambda x: image.rotate(x, np.pi / 2), signature, autograph=False)
    axes = (1, 2) if len(shape) == 4 else (0, 1)
    np.testing.assert_array_equal(rotate(images), np.rot90(images, axes=axes))


def test_static_shapes_survive(form):
    def shape(function, spec):
        trace = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(spec))
        return trace.output_shapes.as_list()

    assert shape(lambda x: image.rotate(x, 1.0), [None, 4, 4, 3]) == [None, 4, 4, 3]
    assert shape(lambda x: image.translate(x, [1, 2], "bilinear"), [4, None, 3]) == [4, None, 3]
    assert shape(lambda x: image.transform(x, IDENTITY, output_shape=[7, 8]), [None] * 2) == [7, 8]


def test_options_ignore_case_and_numbers_may_be_of_any_type(form):
    actual = image.translate(
        tf.Variable([[2.0, 4.0]]),
        np.float64([0.5, 0]),
        "BILINEAR",
        "Constant",
        None,
        tf.constant(8),
    )
    np.testing.assert_array_equal(actual, [[5, 3]])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"images": BATCH[None]}, ValueError, "`images` must be"),
        ({"images": BATCH[0, 0, 0]}, ValueError, "`images` must be"),
        ({"images": BATCH.astype(np.complex64)}, TypeError, "`images` .* complex64"),
        ({"images": np.zeros((0, 1, 2**24 + 1, 1), np.uint8)}, INVALID, "at most 16777216"),
        ({"transforms": [[IDENTITY]]}, ValueError, r"`transforms` must have shape \[8\]"),
        ({"transforms": IDENTITY[:7]}, INVALID, r"`transforms` must have shape \[8\]"),
        ({"transforms": [IDENTITY] * 3}, INVALID, "`transforms` .* 2 images; got 3"),
        ({"interpolation": "cubik"}, ValueError, "`interpolation` .* 'bilinear'.* 'cubik'"),
        ({"fill_mode": None}, ValueError, "`fill_mode` .* 'wrap'"),
        ({"output_shape": [1, 2, 3]}, ValueError, "`output_shape` must hold a height"),
        ({"output_shape": [2.5, 2]}, TypeError, "`output_shape` must hold integers"),
        ({"output_shape": [0, 2]}, INVALID, "`output_shape` must be from 1"),
        ({"output_shape": [2**32 + 1, 2]}, INVALID, "`output_shape` must be from 1"),
        ({"fill_value": 300}, ValueError, "`fill_value` .* uint8; got 300"),
        ({"fill_value": -1.0}, ValueError, "`fill_value` .* uint8"),
        ({"fill_value": np.nan}, ValueError, "`fill_value` .* uint8"),
        ({"fill_value": tf.constant(256)}, ValueError, "`fill_value` .* uint8"),
        ({"fill_value": 1e6, "images": BATCH.astype(np.float16)}, ValueError, "float16"),
        ({"fill_value": "white"}, TypeError, "`fill_value` must be a real number"),
        ({"fill_value": [1, 2]}, ValueError, "`fill_value` .* 3 channels"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        image.transform(**{"images": BATCH, "transforms": IDENTITY, **arguments})


def test_bad_angles_and_translations_are_named():
    with pytest.raises(ValueError, match="`angles`"):
        image.rotate(BATCH, [[1.0]])
    with pytest.raises(INVALID, match=r"`angles` .* 2 images"):
        image.rotate(BATCH, [1.0, 2.0, 3.0])
    with pytest.raises(INVALID, match=r"`center` .* 2 images"):
        image.rotate(BATCH, [1.0, 2.0], center=[[0, 0]] * 3)
    with pytest.raises(TypeError, match="`translations`"):
        image.translate(BATCH, 1.0)
    with pytest.raises(INVALID, match="`translations`"):
        image.translate(BATCH, [1.0, 2.0, 3.0])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("images", BATCH[None]),
        ("transforms", np.float32([IDENTITY] * 3)),
        ("transforms", np.float32([[1], [1]])),
        ("output_shape", np.int32([0, 2])),
        ("fill_value", np.float32(300)),
    ],
)
def test_bad_values_known_only_at_run_time_are_named(name, value, form):
    shape = None if name == "images" else [None] * value.ndim

    @tf.function(input_signature=[tf.TensorSpec(shape, value.dtype)], autograph=False)
    def warp(x):
        return image.transform(**{"images": BATCH, "transforms": IDENTITY, name: x})

    with pytest.raises(INVALID, match=name):
        warp(value)


def test_expand_holds_the_whole_image(form):
    images = np.int32([[1, 2, 3], [4, 5, 6]])
    dynamic = tf.function(
        lambda x, angle: image.rotate(x, angle, expand=True),
        input_signature=[tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([])],
    )
    static = tf.function(lambda: image.rotate(images, np.pi / 2, expand=True), jit_compile=True)
    assert static.get_concrete_function().output_shapes == (3, 2)
    for actual in (
        dynamic(images, np.pi / 2),
        static(),
        image.rotate(images, np.pi / 2, expand=True),
    ):
        np.testing.assert_array_equal(actual, [[3, 6], [2, 5], [1, 4]])
    turned = image.rotate(tf.ones([2, 10, 20, 1]), [0, np.pi / 4], "bilinear", expand=True)
    assert turned.shape == (2, 22, 22, 1)
    np.testing.assert_allclose(np.sum(turned, axis=(1, 2, 3)), [200, 200], rtol=0.01)


def test_expand_explains_angles_that_give_no_shape():
    with pytest.raises(ValueError, match="`angles` must be finite"):
        image.rotate(BATCH, np.nan, expand=True)
    with pytest.raises(ValueError, match="`angles` must be constant"):
        tf.function(lambda a: image.rotate(BATCH, a, expand=True), jit_compile=True)(tf.ones([]))


def test_rotates_about_a_given_centre():
    images = np.zeros((2, 4, 5, 1), np.float32)
    images[:, 1, 3] = 1
    turned = image.rotate(images, np.pi / 2, center=[[2, 1], [3, 2]])
    assert np.argwhere(turned)[:, :3].tolist() == [[0, 0, 2], [1, 2, 2]]


def test_shears_and_translate_xy(form):
    images = np.arange(1, 7, dtype=np.uint8).reshape(2, 3, 1)
    np.testing.assert_array_equal(image.shear_x(images, 1, 9)[..., 0], [[1, 2, 3], [5, 6, 9]])
    np.testing.assert_array_equal(image.shear_y(images, 1, [9])[..., 0], [[1, 5, 9], [4, 9, 9]])
    moved = image.translate_xy(np.repeat(images, 3, axis=2), [2, 0], [7, 8, 9])
    np.testing.assert_array_equal(moved[0], [[7, 8, 9], [7, 8, 9], [1, 1, 1]])


def test_translate_has_get_concrete_function(form):
    traced = image.translate.get_concrete_function(tf.TensorSpec(None), tf.TensorSpec([2]))
    np.testing.assert_array_equal(
        traced(tf.constant([[1.0, 2.0]]), tf.constant([1.0, 0])), [[0, 1]]
    )
    signature = [tf.TensorSpec([3, 3]), tf.TensorSpec([2])]
    wrapped = tf.function(image.translate, input_signature=signature)
    assert wrapped.get_concrete_function().output_shapes == (3, 3)
