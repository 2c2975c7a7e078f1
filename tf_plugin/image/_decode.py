"""Decodes a photo, and turns it upright. All of it is in stock ops, so it exports anywhere."""

import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_plugin._tf import graphs

_JPEG, _PNG, _WEBP, _BMP = b"\xff\xd8\xff", b"\x89PNG", b"RIFF", b"BM"
_EXIF = b"Exif\0\0"
_ORIENTATION_TAG = 0x112
_SHORT, _LONG = 3, 4  # The types of an EXIF entry that can hold the orientation.
_BGR_MASKS = bytes.fromhex("0000ff00 00ff0000 ff000000")
_MARKER_SEARCH = 64  # So many bytes at a time.

# Takes the file and where one of its chunks starts. Gives whether that chunk holds the EXIF data,
# where its contents begin and end, and where the next one starts.
ChunkReader = Callable[[tf.Tensor, tf.Tensor], tuple[Any, Any, Any, Any]]


def decode(contents: Any, name: str | None = None) -> tf.Tensor:
    """Decodes a photo to RGB, and turns it upright by its EXIF orientation.

    Cameras often store a photo on its side and note that in the file, which TensorFlow's decoders
    ignore. If that note is missing or damaged, the photo stays as it is stored.

    Args:
        contents: The bytes of one JPEG, PNG, WebP, GIF or BMP file. Grey and CMYK become RGB, alpha
            is dropped, and an animation gives its first frame. A BMP must be uncompressed, with 8,
            24 or 32 bits a pixel.
        name: The name scope of the ops.

    Returns:
        `[height, width, 3]` uint8 pixels.

    Raises:
        ValueError: If `contents` is not one string of bytes.
        tf.errors.InvalidArgumentError: If the bytes are not a whole image.

    Examples:
        >>> png = tf.io.encode_png(tf.constant([[[7], [9]]], tf.uint8))
        >>> tf_plugin.image.decode(png).numpy().tolist()
        [[[7, 7, 7], [9, 9, 9]]]
    """
    with tf.name_scope(name or "decode"):
        if isinstance(contents, str | os.PathLike):
            raise ValueError("`contents` must be the bytes of one file: `tf.io.read_file(path)`")
        contents = tf.convert_to_tensor(contents, name="contents")
        if contents.dtype != tf.string or not contents.shape.is_compatible_with([]):
            raise ValueError(
                "`contents` must be the bytes of one file; "
                f"got {contents.dtype.name} of shape {contents.shape}"
            )
        return _decode(contents)


@tf.function(input_signature=[tf.TensorSpec([], tf.string)], autograph=False)
def _decode(contents: tf.Tensor) -> tf.Tensor:
    pixels = tf.case(
        [
            (_has(contents, 0, _JPEG), lambda: _decode_jpeg(contents)),
            (_has(contents, 0, _BMP), lambda: _decode_bmp(contents)),
        ],
        default=lambda: _as_rgb(tf.io.decode_image(contents, expand_animations=False)),
    )
    upright = _upright(pixels, _orientation(_exif(contents)))
    return tf.ensure_shape(upright, [None, None, 3])


def _decode_jpeg(contents: tf.Tensor) -> tf.Tensor:
    """The default method is rougher than what other libraries show."""
    return tf.io.decode_jpeg(contents, channels=3, dct_method="INTEGER_ACCURATE")


def _decode_bmp(contents: tf.Tensor) -> tf.Tensor:
    """TensorFlow's decoder ignores the palette, the compression and the order of the channels."""
    header_size, bits, compression = (
        _number(contents, *field, little_endian=True) for field in ((14, 4), (28, 2), (30, 4))
    )
    is_bgr = tf.equal(compression, 3) & _has(contents, 54, _BGR_MASKS)
    is_plain = (tf.equal(compression, 0) | is_bgr) & tf.reduce_any(tf.equal(bits, [8, 24, 32]))
    message = "A BMP must be uncompressed, in BGR order, with 8, 24 or 32 bits a pixel"
    pixels = tf.io.decode_bmp(graphs.after(graphs.require(is_plain, message), contents))

    def from_palette() -> tf.Tensor:
        palette = tf.reshape(_digits(contents, 14 + header_size, 256 * 4), [256, 4])
        return tf.gather(palette[:, 2::-1], tf.cast(pixels[..., 0], tf.int32))

    return tf.cond(tf.equal(bits, 8), from_palette, lambda: pixels[..., :3])


def _as_rgb(pixels: tf.Tensor) -> tf.Tensor:
    """Not every decoder can change the number of channels."""
    is_gray = tf.shape(pixels)[2] < 3
    return tf.cond(is_gray, lambda: tf.concat([pixels[..., :1]] * 3, 2), lambda: pixels[..., :3])


def _upright(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    """Orientations 1 to 4 are flips. 5 to 8 are the same flips of the transpose."""
    turned = tf.cond(orientation > 4, lambda: tf.transpose(pixels, [1, 0, 2]), lambda: pixels)
    flips = [lambda axes=axes: tf.reverse(turned, axes) for axes in ([1], [0, 1], [0])]
    return tf.switch_case((orientation - 1) % 4, [lambda: turned, *flips])


def _bytes(text: tf.Tensor, start: Any, count: Any) -> tf.Tensor:
    """Stops at the end of the text, wherever `start` is."""
    start, count = (tf.cast(x, tf.int64) for x in (start, count))
    return tf.strings.substr(text, tf.minimum(start, _length(text)), count + tf.zeros_like(start))


def _length(text: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(text), tf.int64)


def _has(text: tf.Tensor, start: Any, expected: bytes) -> tf.Tensor:
    return tf.equal(_bytes(text, start, len(expected)), expected)


def _digits(text: tf.Tensor, start: Any, size: int) -> tf.Tensor:
    """`size` bytes at each start, as uint8. Those past the end are zeros."""
    return tf.io.decode_raw(_bytes(text, start, size), tf.uint8, fixed_length=size)


def _number(text: tf.Tensor, start: Any, size: int, little_endian: Any = False) -> tf.Tensor:
    """The unsigned integer of `size` bytes at each start."""
    rising = [256**place for place in range(size)]
    weights = tf.where(little_endian, *(tf.constant(x, tf.int64) for x in (rising, rising[::-1])))
    return tf.reduce_sum(tf.cast(_digits(text, start, size), tf.int64) * weights, -1)


def _jpeg_chunk(contents: tf.Tensor, start: tf.Tensor) -> tuple[Any, Any, Any, Any]:
    # Decoders skip padding and stray bytes before a marker, which is 0xFF and a code.
    ahead = tf.cast(_digits(contents, start, _MARKER_SEARCH + 1), tf.int32)
    is_marker = tf.equal(ahead[:-1], 0xFF) & (ahead[1:] % 0xFF > 0)
    start += tf.reduce_min(
        tf.where(is_marker, tf.range(_MARKER_SEARCH, dtype=tf.int64), _MARKER_SEARCH)
    )
    marker, end = _number(contents, start, 2), start + 2 + _number(contents, start + 2, 2)
    is_exif = tf.equal(marker, 0xFFE1) & _has(contents, start + 4, _EXIF)
    # The pixels follow 0xFFDA, and no EXIF data follows them.
    following = tf.where(tf.equal(marker, 0xFFDA), _length(contents), end)
    return is_exif, start + 4, end, tf.where(tf.reduce_any(is_marker), following, start)


def _png_chunk(contents: tf.Tensor, start: tf.Tensor) -> tuple[Any, Any, Any, Any]:
    end = start + 8 + _number(contents, start, 4)
    return _has(contents, start + 4, b"eXIf"), start + 8, end, end + 4


def _webp_chunk(contents: tf.Tensor, start: tf.Tensor) -> tuple[Any, Any, Any, Any]:
    end = start + 8 + _number(contents, start + 4, 4, little_endian=True)
    return _has(contents, start, b"EXIF"), start + 8, end, end + end % 2


def _search(contents: tf.Tensor, first: int, read: ChunkReader) -> tf.Tensor:
    """The contents of the first chunk of EXIF data, or no bytes."""
    zero = tf.constant(0, tf.int64)
    found, begin, end, _ = tf.while_loop(
        lambda found, _, __, start: ~found & (start < _length(contents)),
        lambda *state: read(contents, state[-1]),
        (False, zero, zero, zero + first),
    )
    return _bytes(contents, begin, tf.where(found, end - begin, zero))


def _exif(contents: tf.Tensor) -> tf.Tensor:
    exif = tf.case(
        [
            (_has(contents, 0, _JPEG), lambda: _search(contents, 2, _jpeg_chunk)),
            (_has(contents, 0, _PNG), lambda: _search(contents, 8, _png_chunk)),
            (_has(contents, 0, _WEBP), lambda: _search(contents, 12, _webp_chunk)),
        ],
        default=lambda: tf.constant(b""),
    )
    # Some writers keep JPEG's prefix in the other formats too.
    return _bytes(exif, tf.where(_has(exif, 0, _EXIF), len(_EXIF), 0), _length(exif))


def _orientation(exif: tf.Tensor) -> tf.Tensor:
    """From 1 to 8. EXIF data is laid out as TIFF, whose first directory has 12 bytes an entry."""
    little_endian = _has(exif, 0, b"II*\0")

    def number(start: Any, size: int) -> tf.Tensor:
        return _number(exif, start, size, little_endian)

    def look_up() -> tf.Tensor:
        directory = number(4, 4)
        entries = directory + 2 + 12 * tf.range(tf.maximum(number(directory, 2), 1))
        kinds, is_whole = number(entries + 2, 2), entries + 12 <= _length(exif)
        values = tf.where(tf.equal(kinds, _LONG), number(entries + 8, 4), number(entries + 8, 2))
        valid = is_whole & tf.equal(number(entries, 2), _ORIENTATION_TAG) & (values <= 8)
        valid &= tf.equal(kinds, _SHORT) | tf.equal(kinds, _LONG)
        return tf.maximum(tf.reduce_max(tf.cast(values, tf.int32) * tf.cast(valid, tf.int32)), 1)

    return tf.cond(little_endian | _has(exif, 0, b"MM\0*"), look_up, lambda: tf.constant(1))
