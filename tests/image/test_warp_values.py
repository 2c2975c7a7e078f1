"""What the warp computes, in both forms and on every instruction set."""

import itertools
import platform

import numpy as np
import pytest
import tensorflow as tf

from tests.image import reference
from tests.image.grids import FORMS, in_turn, pairwise
from tests.image.reference import IDENTITY, identity_but
from tf_plugin import image

pytestmark = [pytest.mark.kernel, pytest.mark.usefixtures("form")]

# Compilers for Arm fuse multiplications with additions, which moves inexact coordinates.
STOCK_MAY_FUSE = platform.machine() != "x86_64"
MODES = list(reference.SCIPY_MODES)
INTERPOLATIONS = ["nearest", "bilinear", "bicubic"]
# For pixels up to 255, which bicubic overshoots. Integers truncate, and 16-bit floats round.
TOLERANCES = {
    "uint8": 1.001,
    "int8": 1.001,
    "uint16": 1.001,
    "int16": 1.001,
    "int32": 1.001,
    "int64": 1.001,
    "float16": 0.126,
    "bfloat16": 1.001,
    "float32": 2e-4,
    "float64": 1e-11,
}
FLOATS = [dtype for dtype in TOLERANCES if "float" in dtype]
NAN, INF = np.nan, np.inf
SAMPLINGS = pytest.mark.parametrize(
    ("fill_mode", "interpolation", "form"),
    [
        *itertools.product(MODES, INTERPOLATIONS, ["native"]),
        *in_turn(in_turn(zip(MODES), INTERPOLATIONS), ["portable"]),
    ],
    indirect=["form"],
)


def random_images(rng, shape, dtype):
    return rng.integers(0, 256, shape).astype(tf.as_dtype(dtype).as_numpy_dtype)


def stock(images, transforms, interpolation, fill_mode):
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=images,
        transforms=transforms,
        output_shape=images.shape[1:3],
        fill_value=7.0,
        interpolation=interpolation.upper(),
        fill_mode=fill_mode.upper(),
    ).numpy()


@pytest.mark.parametrize(
    ("dtype", "interpolation", "first_mode"),
    in_turn(itertools.product(TOLERANCES, INTERPOLATIONS), MODES),
)
def test_matches_scipy(interpolation, first_mode, dtype, form):
    rng = np.random.default_rng(0)
    has_code_for_each_count = form == "native" and interpolation != "bicubic"
    counts = (1, 2, 3, 4, 7, 21) if has_code_for_each_count else (3,)
    for channels, fill_mode in in_turn(
        zip(counts), np.roll(MODES, -MODES.index(first_mode)).tolist()
    ):
        images = random_images(rng, (3, 19, 70, channels), dtype)
        transforms = reference.random_transforms(rng, 3, 30)
        options = interpolation, fill_mode, (23, 83)
        fill = rng.integers(0, 128, channels)
        actual = image.transform(images, transforms, *options, fill_value=fill)
        assert actual.dtype == dtype
        expected = reference.warp(images, transforms, *options, fill)
        if "int" in dtype:
            expected = expected.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        reference.assert_matches(actual, expected, TOLERANCES[dtype] * (interpolation != "nearest"))


@pytest.mark.parametrize("fill_mode", ["constant", "nearest", "reflect"])
def test_nearest_equals_the_stock_op_bit_for_bit_even_at_ties(fill_mode):
    turns = [reference.rotation(angle, 224, 224) for angle in np.arange(8) * np.pi / 4]
    halves = [identity_but(t0=scale, t2=-300.5, t5=0.5) for scale in (0.5, 1, 3, -2)]
    just_off = [identity_but(t0=0, t2=np.nextafter(np.float32(x), 0)) for x in (0.5, -0.5, -1.5)]
    random = reference.random_transforms(np.random.default_rng(0), 6, 224)
    transforms = np.float32([*halves, *just_off, *([] if STOCK_MAY_FUSE else [*turns, *random])])
    images = np.random.default_rng(1).random((len(transforms), 224, 224, 1), np.float32)
    actual = image.transform(images, transforms, "nearest", fill_mode, fill_value=7)
    np.testing.assert_array_equal(actual, stock(images, transforms, "nearest", fill_mode))


def test_bilinear_equals_the_stock_op_to_rounding():
    rng = np.random.default_rng(0)
    images = rng.random((4, 40, 50, 3), np.float32)
    transforms = reference.random_transforms(rng, 4, 40)
    actual = image.transform(images, transforms, "bilinear", fill_value=7)
    expected = stock(images, transforms, "bilinear", "constant")
    np.testing.assert_allclose(actual, expected, atol=3e-4 if STOCK_MAY_FUSE else 2e-6)


@SAMPLINGS
def test_whole_pixel_translations_are_padding_and_cropping(interpolation, fill_mode, form):
    images = random_images(np.random.default_rng(0), (5, 6, 90, 3), "uint8")
    offsets = [(0, 0), (3, -2), (-80, 5), (200, 1), (1, -13)]
    numpy_mode = {"nearest": "edge", "reflect": "symmetric", "mirror": "reflect"}.get(
        fill_mode, fill_mode
    )
    actual = image.translate(images, offsets, interpolation, fill_mode)
    for result, original, (dx, dy) in zip(actual, images, offsets, strict=True):
        padded = np.pad(original, [(20, 20), (300, 300), (0, 0)], numpy_mode)
        np.testing.assert_array_equal(result, padded[20 - dy :, 300 - dx :][:6, :90])


@pytest.mark.parametrize(
    ("row", "entries", "options", "expected"),
    [
        ([10, 20, 30, 40], {"t2": 0.5}, {}, [15, 25, 35, 20]),
        ([10, 20, 30, 40], {"t2": 0.5}, {"fill_mode": "wrap"}, [15, 25, 35, 25]),
        ([10, 20, 30, 40], {"t2": 2}, {"fill_mode": "mirror"}, [30, 40, 30, 20]),
        ([0, 1, 2, 3], {"t2": 4}, {"fill_mode": "wrap"}, [0, 1, 2, 3]),
        ([0, 1, 2, 3], {"t0": 0, "t2": 1e9 + 64}, {"fill_mode": "wrap"}, [0, 0, 0, 0]),
        ([5, 6, 7], {"t0": 0, "t2": 2.0**40}, {"fill_mode": "reflect"}, [6, 6, 6]),
        ([1, 2, 3, 4], {"t2": 1e9}, {"fill_value": 7}, [7, 7, 7, 7]),
        ([1, 2, 3], {"t6": -1}, {"fill_mode": "nearest", "fill_value": 7}, [1, 7, 1]),
        ([1, INF, INF, 4], {"t2": 0.5}, {}, [INF, INF, INF, 2]),
        ([-3e38, 3e38], {"t2": 0.5}, {}, [0, 1.5e38]),
        ([1, 2], {"t2": -1e-9}, {"fill_value": INF}, [INF, 2]),
    ],
)
def test_known_rows(row, entries, options, expected):
    actual = image.transform(np.float32([row]), identity_but(**entries), "bilinear", **options)
    np.testing.assert_array_equal(actual, np.float32([expected]))


def test_nearest_wrap_is_periodic():
    row = np.float32([[0, 1, 2, 3]])
    for offset in (-8.2, -0.2, 0.2, 3.8, 4.2):
        actual = image.transform(row, identity_but(t2=offset), "nearest", "wrap")
        np.testing.assert_array_equal(actual, row)


@pytest.mark.parametrize(
    ("form", "dtype", "channels", "interpolation", "fill_mode"),
    in_turn(
        [
            *itertools.product(["native"], FLOATS, [1, 3, 4, 6], INTERPOLATIONS[1:]),
            *itertools.product(["portable"], FLOATS, [3], INTERPOLATIONS[1:]),
        ],
        MODES,
    ),
    indirect=["form"],
)
def test_whole_pixels_ignore_neighbours_that_are_not_finite(
    interpolation, fill_mode, channels, dtype, form
):
    rng = np.random.default_rng(0)
    images = rng.choice([1, 2, 3, NAN, INF, -INF], (20, 20, channels))
    images = images.astype(tf.as_dtype(dtype).as_numpy_dtype)
    transpose = [0, 1, 0, 1, 0, 0, 0, 0]  # Unlike the identity, this is not done by row copies.
    for transform, expected in [(IDENTITY, images), (transpose, images.swapaxes(0, 1))]:
        actual = image.transform(images, transform, interpolation, fill_mode, fill_value=NAN)
        np.testing.assert_array_equal(np.float64(actual), np.float64(expected))


@pytest.mark.parametrize(
    "row",
    [
        np.float64([0.1, 1 + 1e-12]),
        np.int32([16777217, 1]),
        np.int64([2**63 - 1, -(2**63), 2**53 + 1, 5]),
        np.arange(2**16, dtype=np.uint16).view(np.float16)[:0x7C01],
    ],
    ids=lambda row: row.dtype.name,
)
def test_whole_pixels_keep_every_bit(row):
    images = np.stack([row, row, row])
    flip_rows = identity_but(t4=-1, t5=2)
    for transform in (IDENTITY, flip_rows):
        np.testing.assert_array_equal(image.transform(images, transform, "bilinear"), images)


@pytest.mark.parametrize(
    "value", [np.uint8(255), np.int32(2**31 - 1), np.int64(2**63 - 2), np.float32(0.1)], ids=repr
)
@pytest.mark.parametrize(
    ("channels", "form"),
    [(1, "native"), (3, "native"), (5, "native"), (1, "portable")],
    indirect=["form"],
)
def test_flat_images_stay_flat(value, channels, form):
    images = np.full((16, 31, 33, channels), value)
    angles = np.linspace(0.1, 6, 16)
    for interpolation in INTERPOLATIONS:
        np.testing.assert_array_equal(
            image.rotate(images, angles, interpolation, "reflect"), images
        )
    np.testing.assert_array_equal(
        image.rotate(images, angles, "bilinear", fill_value=value), images
    )


def test_integers_truncate_towards_zero():
    actual = image.transform(np.int32([[-4, -1, 0, 3]]), identity_but(t2=0.5), "bilinear")
    np.testing.assert_array_equal(actual, [[-2, 0, 1, 1]])
    actual = image.transform(np.uint8([[0, 3, 0]]), identity_but(t2=0.25), "bilinear")
    np.testing.assert_array_equal(actual, [[0, 2, 0]])


@SAMPLINGS
def test_coordinates_that_are_not_finite_give_the_fill(interpolation, fill_mode, form):
    transforms = [
        identity_but(**{entry: bad}) for entry in ("t2", "t5") for bad in (NAN, INF, -INF)
    ]
    actual = image.transform(
        tf.ones([6, 5, 40, 3]), transforms, interpolation, fill_mode, fill_value=7
    )
    np.testing.assert_array_equal(actual, np.full((6, 5, 40, 3), 7))


@pytest.mark.parametrize(
    ("fill_mode", "shape", "form"),
    pairwise(MODES, [(0, 4, 4, 3), (2, 0, 4, 3), (2, 4, 0, 3), (2, 4, 4, 0)], FORMS),
    indirect=["form"],
)
def test_empty_images_give_the_fill(shape, fill_mode, form):
    actual = image.transform(tf.ones(shape), IDENTITY, "bilinear", fill_mode, [2, 5], fill_value=7)
    np.testing.assert_array_equal(actual, np.full((shape[0], 2, 5, shape[3]), 7))
    assert image.rotate(tf.ones(shape), 1.0, fill_mode=fill_mode).shape == shape


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int32", "int64"])
@pytest.mark.parametrize(
    ("channels", "form"),
    [(1, "native"), (3, "native"), (6, "native"), (1, "portable")],
    indirect=["form"],
)
def test_integers_can_round_with_halves_away_from_zero(dtype, channels, form):
    images = random_images(np.random.default_rng(0), (1, 9, 40, channels), dtype)
    quarters = [0.75, 0, -1, 0, 0.5, 0.25, 0, 0]
    exact = reference.warp(images, quarters, "bilinear", "constant")
    actual = image.transform(images, quarters, "bilinear", round_integers=True)
    np.testing.assert_array_equal(actual, np.trunc(exact + np.copysign(0.5, exact)))


def test_bool_images_follow_the_majority():
    row = np.array([[True, False, False, True]])
    np.testing.assert_array_equal(image.translate(row, [1, 0], fill_value=True), [[1, 1, 0, 0]])
    for interpolation in INTERPOLATIONS:
        actual = image.transform(row, identity_but(t2=0.25), interpolation)
        assert actual.dtype == tf.bool
        np.testing.assert_array_equal(actual, row)


@pytest.mark.parametrize(
    ("fill_mode", "interpolation", "shape"),
    pairwise(MODES, INTERPOLATIONS, [(2, 5, 7, 2), (1, 1, 2, 2)]),
)
def test_one_translation_for_the_batch(shape, interpolation, fill_mode, form):
    """The portable form has a route of its own for this."""
    images = random_images(np.random.default_rng(0), shape, "float32")
    for offset in [(2, -1), (0.25, 3), (-1.75, 0.375), (40.25, -23), (-3e5, 1e6)]:
        transform = identity_but(t2=-offset[0], t5=-offset[1])
        expected = reference.warp(images, transform, interpolation, fill_mode, fill=[3, 4])
        actual = image.translate(images, offset, interpolation, fill_mode, fill_value=[3, 4])
        reference.assert_matches(actual, expected, 2e-4)
    # A tensor takes the general route.
    far = tf.constant(offset, tf.float32)
    actual = image.translate(images, far, interpolation, fill_mode, fill_value=[3, 4])
    reference.assert_matches(actual, expected, 2e-4)
    actual = image.translate(images, tf.constant([NAN, 0]), interpolation, fill_mode, fill_value=7)
    np.testing.assert_array_equal(actual, np.full(shape, 7))


@pytest.mark.parametrize("fill_mode", ["constant", "nearest", "reflect"])
def test_one_translation_breaks_ties_as_the_stock_op_does(fill_mode):
    images = np.random.default_rng(0).random((1, 6, 9, 1), np.float32)
    for dx, dy in [(0.5, -0.5), (-4.5, 3.5), (0.49999997, 0)]:
        expected = stock(images, [identity_but(t2=-dx, t5=-dy)], "nearest", fill_mode)
        for given in ([dx, dy], tf.constant([dx, dy])):
            actual = image.translate(images, given, "nearest", fill_mode, fill_value=7)
            np.testing.assert_array_equal(actual, expected)


@pytest.mark.kernel
@pytest.mark.parametrize("size", [(1, 1), (3, 40), (37, 21), (9, 300)])
def test_a_gray_image_is_warped_as_one_channel_of_two(size):
    """Bytes of one channel have a path of their own, which only large tasks take."""
    random = np.random.default_rng(0)
    pictures = random.integers(0, 256, (64, *size, 2), np.uint8)
    transforms = np.float32([1, 0, 0, 0, 1, 0, 0, 0]) + random.normal(
        0, [0.3, 0.3, 2, 0.02, 0.3, 2, 0, 0], (64, 8)
    )
    transforms[:4, 2] = np.nan, np.inf, -1e30, -1e-9
    both, gray = (
        image.transform(x, np.float32(transforms), "bilinear", fill_value=77)
        for x in (pictures, pictures[..., :1])
    )
    np.testing.assert_array_equal(gray, both[..., :1])
