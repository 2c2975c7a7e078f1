"""Checks of the CUDA kernels against NumPy and SciPy. Each takes a `Kernels`.

They need no TensorFlow, so the same ones run under the emulator and on a GPU.
"""

import functools
import itertools

import ml_dtypes
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from tests.cuda.kernels import DTYPES, FILL_MODES, SAMPLERS, TARGETS
from tests.image import reference as image_reference
from tests.optimizers import reference as sampler_reference

CASES = {}
# Relative to the largest value.
PRECISION = {"float16": 1e-3, "bfloat16": 8e-3, "float32": 2e-6, "float64": 1e-12}


def case(*variants):
    def register(check):
        for variant in variants or [()]:
            name = "-".join(map(str, (check.__name__, *variant)))
            CASES[name] = functools.partial(lambda k, v: check(k, *v), v=variant)
        return check

    return register


def as_dtype(name):
    return ml_dtypes.bfloat16 if name == "bfloat16" else np.dtype(name)


def warp(kernels, images, positions, fill, size, *sampling):
    arrays = map(kernels.memory.upload, (images, positions, np.asarray(fill, images.dtype)))
    return kernels.memory.download(kernels.warp(*arrays, size, *sampling))


def gradient(kernels, target, images, positions, fill, upstream, *sampling):
    arrays = images, positions, np.asarray(fill, images.dtype), upstream
    found = kernels.gradient(target, *map(kernels.memory.upload, arrays), *sampling)
    return kernels.memory.download(found)


@case(
    *(("float32", 3, *pair) for pair in itertools.product(("nearest", "bicubic"), FILL_MODES)),
    ("float32", 3, "bilinear", "constant"),
    *((dtype, 1 + i % 4, "bilinear", FILL_MODES[i % 5]) for i, dtype in enumerate(DTYPES)),
    ("uint8", 3, "bicubic", "constant"),
    ("int64", 2, "nearest", "constant"),
    ("float32", 5, "bilinear", "constant"),
    ("float16", 70, "bilinear", "reflect"),
)
def projected(kernels, dtype, channels, interpolation, fill_mode):
    rng = np.random.default_rng(0)
    images = rng.integers(0, 128, (3, 40, 70, channels)).astype(as_dtype(dtype))
    transforms, fill = image_reference.random_transforms(rng, 3, 40), rng.integers(0, 9, channels)
    sampling = interpolation, fill_mode
    expected = image_reference.warp(images, transforms, *sampling, (45, 67), fill)
    if dtype == "uint8":
        expected = np.maximum(expected, 0)
    found = warp(kernels, images, transforms, fill, (45, 67), *sampling, True)
    image_reference.assert_matches(found, expected, 128 * PRECISION.get(dtype, 0.5001 / 128))


@case(("float32", 3, "bilinear", "constant"), ("float64", 9, "bicubic", "wrap"))
def listed(kernels, dtype, channels, *sampling):
    rng = np.random.default_rng(1)
    images, fill = rng.random((2, 9, 11, channels)).astype(dtype), rng.random((2, channels))
    xy, fill = rng.uniform(-30, 40, (2, 2500, 2)).astype(dtype), fill.astype(dtype)
    expected = image_reference.sample(images, xy[..., 0], xy[..., 1], *sampling, fill)
    found = warp(kernels, images, xy, fill, (2500,), *sampling)
    image_reference.assert_matches(found, expected, PRECISION[dtype])


@case()
def integers_truncate_round_and_saturate(kernels):
    images = np.uint8([0, 0, 255, 255, 4, 7]).repeat(3).reshape(1, 1, 6, 3)
    half = np.float32([image_reference.identity_but(t2=0.5)])
    # Catmull-Rom halfway is (-a + 9b + 9c - d) / 16: -15.94, 127.5, 286.6, 129.3, -9.75 and 3.69.
    for rounds, expected in [(False, [0, 127, 255, 129, 0, 3]), (True, [0, 128, 255, 129, 0, 4])]:
        found = warp(kernels, images, half, 0, (1, 6), "bicubic", "constant", rounds)
        assert found[0, 0, :, 1].tolist() == expected


@case(("bilinear", "constant"), ("bicubic", "reflect"), ("nearest", "wrap"))
def values_that_are_not_finite(kernels, *sampling):
    images = np.float32([1, np.inf, 2, np.nan, 3e38, -3e38]).repeat(3).reshape(1, 2, 3, 3)
    identity = np.float32([image_reference.IDENTITY])
    assert_array_equal(warp(kernels, images, identity, 7, (2, 3), *sampling), images)
    for bad in (np.nan, np.inf):
        transforms = np.float32([image_reference.identity_but(t5=bad)])
        assert (warp(kernels, images, transforms, 7, (2, 3), *sampling) == 7).all()
    horizon = np.float32([image_reference.identity_but(t6=-1)])
    assert (warp(kernels, images, horizon, 7, (2, 3), *sampling)[:, :, 1] == 7).all()
    far = np.float32([image_reference.identity_but(t2=-3e38, t5=3e38)])
    expected = 7 if "constant" in sampling else 1
    assert (warp(kernels, np.ones_like(images), far, 7, (2, 3), *sampling) == expected).all()


@case()
def empty_images_and_outputs(kernels):
    identity, sampling = np.float32([image_reference.IDENTITY]), ("bilinear", "constant")
    empty, ones = np.zeros((2, 0, 5, 3), np.float32), np.ones((2, 4, 5, 3), np.float32)
    assert (warp(kernels, empty, identity, 7, (4, 5), *sampling) == 7).all()
    assert (gradient(kernels, "fill_value", empty, identity, 7, ones, *sampling) == 20).all()
    assert warp(kernels, ones, identity, 7, (0, 5), *sampling).size == 0
    for target in TARGETS:
        assert not gradient(kernels, target, ones, identity, 7, empty, *sampling).any()


@case()
def an_image_of_more_than_two_billion_elements(kernels):
    side, corner = 27_000, np.arange(1, 61, dtype=np.uint8).reshape(1, 4, 5, 3)
    images = np.zeros((1, side, side, 3), np.uint8)  # Pages take up memory only once written.
    images[:, -4:, -5:] = corner
    shift = np.float32([image_reference.identity_but(t2=side - 5, t5=side - 4)])
    assert_array_equal(warp(kernels, images, shift, 0, (4, 5), "bilinear", "constant"), corner)


def expected_gradients(images, u, v, fill, upstream, sampling):
    """Those by the images, by each point's (x, y), and by the fill. `u` is [batch, points]."""
    batch, height, width, _ = images.shape

    def sample(source, x, y, value):
        return np.ma.getdata(image_reference.sample(source, x, y, *sampling, value))

    each_pixel_alone = np.tile(np.eye(height * width).reshape(height, width, -1), (batch, 1, 1, 1))
    weights, step = sample(each_pixel_alone, u, v, 0), 1e-7
    moved = np.stack([sample(images, u + step, v, fill), sample(images, u, v + step, fill)], -1)
    slopes = (moved - sample(images, u, v, fill)[..., None]) / step
    return (
        np.einsum("bpi,bpc->bic", weights, upstream).reshape(images.shape),
        np.einsum("bpca,bpc->bpa", slopes, upstream),
        np.einsum("bp,bpc->bc", 1 - weights.sum(-1), upstream),
    )


def assert_gradients(kernels, expected, *arguments):
    for target, wanted in zip(TARGETS, expected, strict=True):
        found = gradient(kernels, target, *arguments)
        tolerance = 2e-5 * np.maximum(np.abs(wanted).max(axis=0), 1)
        assert found.shape == wanted.shape
        assert (np.abs(found - wanted) <= tolerance).all(), (target, np.abs(found - wanted).max())
        if target != "images":
            assert_array_equal(found, gradient(kernels, target, *arguments))


@case(
    *(("float32", 3, "bilinear", mode) for mode in FILL_MODES),
    ("float32", 1, "bicubic", "constant"),
    ("float32", 4, "nearest", "constant"),
    ("float32", 37, "bilinear", "constant"),
    ("float64", 2, "bicubic", "mirror"),
)
def projected_gradients(kernels, dtype, channels, *sampling):
    rng, size = np.random.default_rng(2), (37, 70)
    images, fill = rng.random((2, 5, 6, channels)).astype(dtype), rng.random(channels).astype(dtype)
    transforms = np.float32(
        [
            [0.1501, 0.0303, -2.5101, -0.0307, 0.2013, -0.7033, 0, 0],
            [0.1203, -0.0501, 0.2107, 0.0409, 0.1511, -1.9031, 1.1e-3, 2.3e-3],
        ]
    )
    upstream = rng.random((2, *size, channels)).astype(dtype)

    def points(rows, dtype):
        found = [image_reference.coordinates(row, *size, dtype) for row in rows]
        return np.float64(found).reshape(2, 2, -1)

    u, v = points(transforms, np.float32).transpose(1, 0, 2)
    by_images, by_points, by_fill = expected_gradients(
        images, u, v, fill, upstream.reshape(2, -1, channels), sampling
    )
    moves = [
        (points(transforms + step, float) - points(transforms - step, float)) / 2e-7
        for step in np.eye(8) * 1e-7
    ]
    expected = by_images, np.einsum("tbap,bpa->bt", moves, by_points), by_fill
    assert_gradients(kernels, expected, images, transforms, fill, upstream, *sampling)


@case(("float32", 3, "bilinear", "constant"), ("float64", 6, "bicubic", "nearest"))
def listed_gradients(kernels, dtype, channels, *sampling):
    rng = np.random.default_rng(3)
    images, xy = rng.random((2, 4, 5, channels)), rng.uniform(-3, 7, (2, 1100, 2))
    xy[:, :100] = np.round(xy[:, :100])  # At a whole pixel the derivative is the right-hand one.
    images, xy, upstream = (x.astype(dtype) for x in (images, xy, rng.random((2, 1100, channels))))
    expected = expected_gradients(
        images, *np.float64(xy).transpose(2, 0, 1), 0.5, upstream, sampling
    )
    assert_gradients(kernels, expected, images, xy, 0.5, upstream, *sampling)


def assert_steps(kernels, sampler, sizes, dtypes, offset=0, **options):
    """Three steps. Each variable starts `offset` elements into its buffer, and has one to spare."""
    rng, memory = np.random.default_rng(4), kernels.memory
    settings = {"learning_rate": 2.0**-6, "data_size": 10, "seed": -8, **options}
    settings = {"rho": 0.99, **settings}  # The raw ops have only the published rule.
    dtypes = list(itertools.islice(itertools.cycle(dtypes), len(sizes)))
    ids = [3 * i + 1 for i in range(len(sizes) - 1)] + [2**23 - 1]
    values = [
        rng.uniform(0.1, 1, (4, offset + size + 1)).astype(as_dtype(dtype))
        for size, dtype in zip(sizes, dtypes, strict=True)
    ]
    weights = [memory.upload(each[0].copy()) for each in values]
    slots = [
        memory.upload(np.zeros(each.shape[1], np.result_type(each.dtype, np.float32)))
        for each in values
    ]
    for step in range(3):
        gradients = [memory.upload(each[1 + step].copy()) for each in values]
        lists = ([x[offset:-1] for x in arrays] for arrays in (weights, slots, gradients))
        kernels.step(sampler, *lists, ids, step=step, **settings)
    for found, each, dtype, number in zip(
        map(memory.download, weights), values, dtypes, ids, strict=True
    ):
        expected = np.float64(each[0])
        start, *gradients = each[:, offset:-1]
        expected[offset:-1] = sampler_reference.steps(
            sampler, start, gradients, variable=number, stored_as=each.dtype, **settings
        )
        # The noise is float32 for every dtype.
        assert_allclose(np.float64(found), expected, rtol=0, atol=2 * max(PRECISION[dtype], 3e-7))


@case(*((sampler,) for sampler in SAMPLERS))
def steps_of_mixed_dtypes(kernels, sampler):
    sizes = [5000, 1025, 1024, 2051, 0, 1, 2, 3, 1023, 4, 7, 9]
    assert_steps(kernels, sampler, sizes, list(PRECISION), prior_stddev=2.0)


@case(("freeze_after", 1), ("temperature", 0.0), ("rho", 0.5), ("epsilon", 0.3), ("offset", 1))
def psgld_with(kernels, name, value):
    assert_steps(kernels, "PSGLD", [3000, 6], ["float32"], **{name: value})


@case((200,), (900,))
def steps_of_many_variables(kernels, count):
    assert_steps(kernels, "PSGLD", [1 + i * 97 % 1500 for i in range(count)], ["float32"])


@case()
def noise_at_a_late_step(kernels):
    size, step, memory = 100_000, 2**40 + 5, kernels.memory
    weights, zeros = (memory.upload(np.zeros(size, np.float32)) for _ in range(2))
    settings = {"learning_rate": 0.5, "data_size": 1, "seed": 2**62 + 3, "step": step}
    kernels.step("SGLD", [weights], [zeros], [zeros], [9], **settings)
    expected = sampler_reference.noise(settings["seed"], step, 9, size)
    assert_allclose(memory.download(weights), expected, rtol=0, atol=2e-6)


@case()
def copy(kernels):
    source, to = np.arange(1001, dtype=np.int16), kernels.memory.empty((1001,), "int16")
    kernels.copy(to, kernels.memory.upload(source))
    assert_array_equal(kernels.memory.download(to), source)
