"""The warp by NumPy and SciPy."""

import numpy as np
from scipy import ndimage

SCIPY_MODES = {
    "constant": "grid-constant",
    "nearest": "nearest",
    "reflect": "reflect",
    "wrap": "grid-wrap",
}
IDENTITY = [1, 0, 0, 0, 1, 0, 0, 0]


def identity_but(**entries):
    return [entries.get(f"t{i}", entry) for i, entry in enumerate(IDENTITY)]


def coordinates(transform, height, width):
    t = np.asarray(transform, np.float32)
    y, x = np.mgrid[:height, :width].astype(np.float32)
    k = (t[6] * x + t[7] * y) + 1
    return ((t[0] * x + t[1] * y) + t[2]) / k, ((t[3] * x + t[4] * y) + t[5]) / k


def warp(images, transforms, interpolation, fill_mode, output_shape=None, fill=0.0):
    """In float64. With nearest interpolation, values near a tie are masked."""
    batch, *size, channels = images.shape
    result = np.ma.zeros((batch, *(output_shape or size), channels))
    for index, transform in enumerate(np.broadcast_to(transforms, (batch, 8))):
        u, v = np.float64(coordinates(transform, *result.shape[1:3]))
        for channel, value in enumerate(np.broadcast_to(fill, channels)):
            result[index, ..., channel] = ndimage.map_coordinates(
                images[index, ..., channel].astype(np.float64),
                [v, u],
                order=int(interpolation == "bilinear"),
                mode=SCIPY_MODES[fill_mode],
                cval=value,
            )
        if interpolation == "nearest":
            result[index, (abs(u % 1 - 0.5) < 1e-3) | (abs(v % 1 - 0.5) < 1e-3)] = np.ma.masked
    return result


def rotation(angle, height, width):
    """Built from matrices, to be independent of the package's formula."""
    to_centre = np.array([[1, 0, (width - 1) / 2], [0, 1, (height - 1) / 2], [0, 0, 1]])
    cos, sin = np.cos(angle), np.sin(angle)
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    return (to_centre @ turn @ np.linalg.inv(to_centre)).ravel()[:8]


def random_transforms(rng, count, size):
    spread = [0.3, 0.3, size / 2, 0.3, 0.3, size / 2, 0.1 / size, 0.1 / size]
    transforms = IDENTITY + rng.normal(size=(count, 8)) * spread
    transforms[::2, 6:] = 0
    return transforms.astype(np.float32)


def assert_matches(actual, expected, tolerance):
    kept = ~np.ma.getmaskarray(expected)
    assert actual.shape == expected.shape
    assert kept.mean() > 0.9
    actual, expected = np.asarray(actual).astype(np.float64), np.ma.getdata(expected)
    np.testing.assert_allclose(actual[kept], expected[kept], rtol=0, atol=tolerance)
