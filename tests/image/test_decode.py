"""`decode` shows a file as Pillow does once it has turned it upright."""

import io
import struct

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from tf_plugin import image

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (5, 8, 3), np.uint8))
FORMATS = "JPEG", "PNG", "WEBP"


def exif(orientation, order="<", kind=3):
    """The orientation comes second of three entries, in a directory that starts late."""
    value = struct.pack(order + ("H2x" if kind == 3 else "I"), orientation)
    entries = [(0x100, 4, 1, b"\6\6\0\0"), (0x112, kind, 1, value), (0x128, 3, 1, b"\2\0\0\0")]
    start = {"<": b"II", ">": b"MM"}[order] + struct.pack(order + "HI2xH", 42, 10, 3)
    return (
        b"Exif\0\0" + start + b"".join(struct.pack(order + "HHI4s", *x) for x in entries) + bytes(4)
    )


def encoded(file_format, picture=PHOTO, **options):
    file = io.BytesIO()
    picture.save(file, file_format, lossless=True, **options)
    return file.getvalue()


def assert_as_in_pillow(contents, tolerance=0):
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(contents))).convert("RGB")
    # Two builds of libjpeg may round differently.
    tolerance += contents.startswith(b"\xff")
    np.testing.assert_allclose(np.int32(image.decode(contents)), expected, atol=tolerance)


def segment(marker, contents):
    return struct.pack(">BBH", 0xFF, marker, len(contents) + 2) + contents


def jpeg_after(*segments):
    return b"\xff\xd8" + b"".join(segments) + encoded("JPEG")[2:]


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize(("order", "kind"), [("<", 3), (">", 3), (">", 4)])
def test_every_orientation(file_format, order, kind):
    for orientation in range(1, 9):
        contents = encoded(file_format, exif=exif(orientation, order, kind))
        assert_as_in_pillow(contents)
        assert image.decode(contents).shape == ((8, 5, 3) if orientation > 4 else (5, 8, 3))


@pytest.mark.filterwarnings("ignore:Palette images with Transparency")
@pytest.mark.parametrize(
    ("file_format", "modes"),
    [
        ("JPEG", "L CMYK"),
        ("PNG", "1 L LA P RGBA"),
        ("WEBP", "RGBA"),
        ("GIF", "P"),
        ("BMP", "L P RGB RGBA"),
    ],
)
def test_every_kind_of_pixel_becomes_rgb(file_format, modes):
    for mode in modes.split():
        picture = PHOTO.convert(mode)
        if "A" in mode:
            picture.putalpha(99)
        assert_as_in_pillow(encoded(file_format, picture, exif=exif(6)), int(mode == "CMYK"))


def test_only_the_files_own_exif_counts_wherever_it_is():
    upright, own = np.rot90(image.decode(jpeg_after()), -1), segment(0xE1, exif(6))
    thumbnail = segment(0xE2, jpeg_after(segment(0xE1, exif(3))))
    others = (
        segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0"),
        thumbnail,
        segment(0xFE, bytes(65000)),
    )
    np.testing.assert_array_equal(image.decode(jpeg_after(*others, b"\xff\xff", own)), upright)
    for stray in bytes(3), b"\xff\0ab" * 100, *(b"\xff" * count for count in range(62, 67)):
        np.testing.assert_array_equal(image.decode(jpeg_after(others[0], stray, own)), upright)
    assert image.decode(jpeg_after() + own).shape == (5, 8, 3)

    png = encoded("PNG", exif=exif(6))
    start, end = png.index(b"eXIf") - 4, png.index(b"IDAT") - 4
    after_the_pixels = png[:start] + png[end:-12] + png[start:end] + png[-12:]
    np.testing.assert_array_equal(image.decode(after_the_pixels), np.rot90(PHOTO, -1))
    assert_as_in_pillow(encoded("WEBP", exif=exif(6), icc_profile=b"odd"))


def test_damaged_exif_leaves_the_photo_as_it_is_stored():
    stored, whole = image.decode(jpeg_after()), exif(6)
    cut = [whole[:length] for length in range(whole.index(b"\x28\x01"))]
    far = whole[:10] + b"\xff" * 4 + whole[14:]
    for damaged in *cut, far, exif(0), exif(9), exif(2**31 + 6, kind=4), exif(6, kind=2):
        np.testing.assert_array_equal(image.decode(jpeg_after(segment(0xE1, damaged))), stored)
    rng = np.random.default_rng(0)
    for _ in range(200):
        noisy = bytes(rng.choice([0, 1, 255]) if rng.random() < 0.1 else x for x in whole)
        assert image.decode(jpeg_after(segment(0xE1, noisy))).shape in [(5, 8, 3), (8, 5, 3)]


def test_in_a_pipeline():
    files = [encoded(file_format, exif=exif(8)) for file_format in FORMATS]
    photos = tf.data.Dataset.from_tensor_slices(files).map(image.decode, num_parallel_calls=2)
    assert photos.element_spec == tf.TensorSpec([None, None, 3], tf.uint8)
    np.testing.assert_array_equal(photos.batch(3).get_single_element()[1:], [np.rot90(PHOTO)] * 2)


def test_what_is_not_one_whole_image_is_refused():
    for contents in b"", b"photo.jpg", *(encoded(x, exif=exif(6))[:45] for x in FORMATS):
        with pytest.raises(tf.errors.InvalidArgumentError):
            image.decode(contents)
    for contents in [encoded("PNG")] * 2, "photo.jpg":
        with pytest.raises(ValueError, match="the bytes of one file"):
            image.decode(contents)


def test_a_bmp_is_read_right_or_refused():
    def with_masks(*masks):
        header = struct.pack("<IiiHHI20x4I", 56, 1, 1, 1, 32, 3, *masks, 0)
        return b"BM" + struct.pack("<I4xI", 74, 70) + header + bytes([1, 2, 3, 4])

    assert image.decode(with_masks(0xFF0000, 0xFF00, 0xFF)).numpy().tolist() == [[[3, 2, 1]]]
    in_runs = bytearray(encoded("BMP", PHOTO.convert("P")))
    in_runs[30] = 1
    other_order = with_masks(0xFF000000, 0xFF0000, 0xFF00)
    for contents in other_order, bytes(in_runs), encoded("BMP", PHOTO.convert("1")):
        with pytest.raises(tf.errors.InvalidArgumentError, match="A BMP must be"):
            image.decode(contents)
