"""The warp by NumPy and SciPy."""

import numpy as np
from scipy import ndimage

SCIPY_MODES = {
    "constant": "grid-constant",
    "nearest": "nearest",
    "reflect": "reflect",
    "wrap": "grid-wrap",
    "mirror": "mirror",
}
IDENTITY = [1, 0, 0, 0, 1, 0, 0, 0]


def identity_but(**entries):
    return [entries.get(f"t{i}", entry) for i, entry in enumerate(IDENTITY)]


def coordinates(transform, height, width, dtype):
    t = np.asarray(transform, dtype)
    y, x = np.mgrid[:height, :width].astype(dtype)
    k = (t[6] * x + t[7] * y) + 1
    return ((t[0] * x + t[1] * y) + t[2]) / k, ((t[3] * x + t[4] * y) + t[5]) / k


def catmull_rom(plane, u, v, fill_mode, value):
    """Keys's kernel with a = -1/2, summed over SciPy's extension of the plane."""
    total = np.zeros(u.shape)
    for row, column in np.ndindex(4, 4):
        y, x = np.floor(v) + row - 1, np.floor(u) + column - 1
        d = np.abs([v - y, u - x])
        weights = np.where(d < 1, (1.5 * d - 2.5) * d**2 + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2)
        total += weights.prod(axis=0) * sample_plane(plane, x, y, "nearest", fill_mode, value)
    return total


def sample_plane(plane, u, v, interpolation, fill_mode, value):
    if interpolation == "bicubic":
        return catmull_rom(plane, u, v, fill_mode, value)
    order, mode = int(interpolation == "bilinear"), SCIPY_MODES[fill_mode]
    return ndimage.map_coordinates(np.float64(plane), [v, u], order=order, mode=mode, cval=value)


def sample(images, u, v, interpolation, fill_mode, fill=0.0):
    """In float64. With nearest interpolation, values near a tie are masked."""
    batch, *_, channels = images.shape
    u, v = np.float64(u), np.float64(v)
    result = np.ma.zeros((*u.shape, channels))
    for (i, c), value in np.ndenumerate(np.broadcast_to(fill, (batch, channels))):
        result[i, ..., c] = sample_plane(
            images[i, ..., c], u[i], v[i], interpolation, fill_mode, value
        )
    if interpolation == "nearest":
        result[(abs(u % 1 - 0.5) < 1e-3) | (abs(v % 1 - 0.5) < 1e-3)] = np.ma.masked
    return result


def warp(
    images, transforms, interpolation, fill_mode, output_shape=None, fill=0.0, dtype=np.float32
):
    """`dtype` is that of the coordinates."""
    size = output_shape or images.shape[1:3]
    each = np.broadcast_to(transforms, (len(images), 8))
    u, v = np.stack([coordinates(transform, *size, dtype) for transform in each], axis=1)
    return sample(images, u, v, interpolation, fill_mode, fill)


def antialiased(images, transforms, interpolation, fill_mode, output_shape, fill):
    """A weighted mean over a padded copy. The stretch comes from differences of coordinates."""
    margin, step = 200, 1e-20
    modes = {"nearest": "edge", "reflect": "symmetric", "mirror": "reflect"}
    options = {"constant_values": fill} if fill_mode == "constant" else {}
    padding = [(0, 0), (margin, margin), (margin, margin), (0, 0)]
    padded = np.pad(np.float64(images), padding, modes.get(fill_mode, fill_mode), **options)

    def taps(position, stretch):
        stretch = max(stretch, 1)
        pixels = np.arange(int(position - 2 * stretch) - 1, int(position + 2 * stretch) + 2)
        d = abs(pixels - position) / stretch
        cubic = np.where(d < 1, (1.5 * d - 2.5) * d**2 + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2)
        weights = cubic * (d < 2) if interpolation == "bicubic" else np.maximum(1 - d, 0)
        return pixels + margin, weights / weights.sum()

    result = np.zeros((len(images), *output_shape, images.shape[3]))
    for i, y, x in np.ndindex(result.shape[:3]):
        # An imaginary step gives a derivative with no rounding.
        points = np.array([[x + step * 1j, x], [y, y + step * 1j], [1, 1]])
        u, v, k = np.append(np.float64(transforms[i]), 1).reshape(3, 3) @ points
        (rows, down), (columns, across) = (
            taps(z[0].real, np.hypot(*z.imag / step)) for z in (v / k, u / k)
        )
        result[i, y, x] = np.einsum("r,c,rcn", down, across, padded[i][np.ix_(rows, columns)])
    return result


def finite_differences(function, point, step=1e-7):
    """The right-hand gradient of a scalar function."""
    point, gradient = np.float64(point), np.zeros(np.shape(point))
    start = function(point)
    for index in np.ndindex(gradient.shape):
        moved = np.array(point)
        moved[index] += step
        gradient[index] = (function(moved) - start) / step
    return gradient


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
