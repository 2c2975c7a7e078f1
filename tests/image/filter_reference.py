"""The filters and the measures of masks, by NumPy and SciPy."""

import numpy as np
from scipy import ndimage


def windows(images, shape, padding="reflect", fill=0):
    """`[batch, height, width, channels, *shape]`."""
    margins = [(0, 0), *(((side - 1) // 2, side // 2) for side in shape), (0, 0)]
    options = {"constant_values": fill} if padding == "constant" else {}
    padded = np.pad(images, margins, padding, **options)
    return np.lib.stride_tricks.sliding_window_view(padded, shape, axis=(1, 2))


def gaussian(images, shape, sigmas, *padding):
    y, x = (np.arange(side) - (side - 1) // 2 for side in shape)
    weights = np.exp(-((y[:, None] / sigmas[0]) ** 2 + (x / sigmas[1]) ** 2) / 2)
    return np.tensordot(windows(np.float64(images), shape, *padding), weights / weights.sum())


def mean(images, shape, *padding):
    return windows(np.float64(images), shape, *padding).mean(axis=(4, 5))


def median(images, shape, *padding):
    return np.median(windows(np.float64(images), shape, *padding), axis=(4, 5))


def gradient(linear_function, images, upstream):
    """From the function's response to each single pixel."""
    impulses = np.eye(images.size).reshape(-1, *images.shape)
    rest = linear_function(np.zeros(images.shape))
    slopes = [np.sum((linear_function(impulse) - rest) * upstream) for impulse in impulses]
    return np.reshape(slopes, images.shape)


def distances(masks):
    planes = np.moveaxis(masks, 3, 1)
    found = [[ndimage.distance_transform_edt(plane) for plane in image] for image in planes]
    return np.moveaxis(np.array(found), 1, 3)


def components(images):
    """SciPy labels each value's regions, which are then put in the order of their first pixels."""
    within_an_image = np.pad(
        ndimage.generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)]
    )
    labels = np.zeros(images.shape, np.int32)
    for value in np.unique(images[images != 0]):
        own, _ = ndimage.label(images == value, within_an_image)
        labels += np.where(own, own + labels.max(), 0)
    numbers = {0: 0}
    ordered = [numbers.setdefault(label, len(numbers)) for label in labels.ravel().tolist()]
    return np.int32(ordered).reshape(images.shape)
