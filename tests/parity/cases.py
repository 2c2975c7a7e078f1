"""Seeded calls that both libraries are given. It runs in both environments, on NumPy alone."""

import inspect
import pickle
import sys

import numpy as np

NAMES = [
    "angles_to_projective_transforms", "compose_transforms", "dense_image_warp",
    "flat_transforms_to_matrices", "interpolate_bilinear", "interpolate_spline",
    "matrices_to_flat_transforms", "resampler", "rotate", "shear_x", "shear_y", "sparse_image_warp",
    "transform", "translate", "translate_xy", "translations_to_projective_transforms",
]  # fmt: skip

rng = np.random.RandomState(0)
IDENTITY = np.float32([1, 0, 0, 0, 1, 0, 0, 0])


def floats(*shape, low=0, high=1):
    return rng.uniform(low, high, shape).astype(np.float32)


X, BYTES = floats(2, 9, 11, 3), rng.randint(0, 256, (9, 11, 3)).astype(np.uint8)
T = IDENTITY + floats(2, 8, low=-1) * np.float32([0.3, 0.3, 4, 0.3, 0.3, 4, 0.01, 0.01])
POINTS, CONTROL = floats(2, 20, 2, low=-2, high=12), floats(2, 6, 2, high=8)
MOVED = CONTROL + floats(2, 6, 2, low=-1)

SAME = [
    *(
        (
            name,
            (images, amounts if images.ndim == 4 else amounts[0], interpolation, mode),
            {"fill_value": 3},
        )
        for name, amounts in [
            ("transform", T),
            ("rotate", floats(2, high=6)),
            ("translate", floats(2, 2, low=-5, high=5)),
        ]
        for images in (
            X,
            X[0],
            X[0, ..., 0],
            np.float64(X),
            np.float16(X),
            BYTES,
            np.int32(BYTES),
            np.int64(BYTES),
        )
        for interpolation in ("nearest", "BILINEAR")
        for mode in ("constant", "nearest", "reflect")
    ),
    ("transform", (X, T[0]), {"output_shape": [4, 15]}),
    ("translate_xy", (BYTES, [2, -3], [1, 2, 3]), {}),
    ("shear_x", (BYTES, 0.3, 128), {}),
    ("shear_y", (X[0], -0.4, [0.1, 0.2, 0.3]), {}),
    ("angles_to_projective_transforms", (floats(3), 5.0, 8.0), {}),
    ("translations_to_projective_transforms", ([1, 2],), {}),
    ("flat_transforms_to_matrices", (T,), {}),
    ("matrices_to_flat_transforms", (floats(2, 3, 3, low=1, high=2),), {}),
    ("compose_transforms", ([T, T[0], T[::-1]],), {}),
    ("resampler", (X, POINTS), {}),
    ("resampler", (np.float64(X), np.float64(POINTS).reshape(2, 4, 5, 2)), {}),
    ("resampler", (X, POINTS[:, 0]), {}),
    ("interpolate_bilinear", (X, POINTS), {}),
    ("interpolate_bilinear", (X, POINTS[:1], "xy"), {}),
    ("dense_image_warp", (X, floats(2, 9, 11, 2, low=-3, high=3)), {}),
    ("dense_image_warp", (np.float64(X), floats(2, 9, 11, 2)), {}),
    *(
        (
            "interpolate_spline",
            (np.float64(CONTROL), np.float64(MOVED), np.float64(POINTS), order, weight),
            {},
        )
        for order in range(1, 6)
        for weight in (0.0, 0.01)
    ),
    *(("sparse_image_warp", (X, CONTROL, MOVED), {"num_boundary_points": n}) for n in (0, 1, 3)),
    ("sparse_image_warp", (X[0, ..., 0], CONTROL[:1], MOVED[:1], 1, 0.01), {}),
    # Errors.
    ("transform", (np.complex64(X), T), {}),
    ("transform", (X[None], T), {}),
    ("transform", (X[0, 0, 0], T), {}),
    ("transform", (X, T[None]), {}),
    ("transform", (X, T[:, :7]), {}),
    ("transform", (X[:1], T), {}),
    ("transform", (X, T), {"output_shape": [1, 2, 3]}),
    ("transform", (X, T), {"output_shape": [0, 2]}),
    ("rotate", (X, [[1.0]]), {}),
    ("rotate", (X, [1.0, 2.0, 3.0]), {}),
    ("translate", (X, 1.0), {}),
    ("flat_transforms_to_matrices", (T[None],), {}),
    ("matrices_to_flat_transforms", (T[0],), {}),
    ("compose_transforms", ([],), {}),
    ("resampler", (X[0], POINTS), {}),
    ("resampler", (X, POINTS[..., :1]), {}),
    ("resampler", (X, POINTS[:1]), {}),
    ("interpolate_bilinear", (X, POINTS, "rc"), {}),
    ("interpolate_bilinear", (X[0], POINTS), {}),
    ("interpolate_bilinear", (X, POINTS[0]), {}),
    ("interpolate_bilinear", (X, POINTS[..., :1]), {}),
    ("dense_image_warp", (X, floats(2, 9, 10, 2)), {}),
    ("interpolate_spline", (CONTROL, MOVED[:, 1:], POINTS, 2), {}),
    ("interpolate_spline", (CONTROL * 0, MOVED, POINTS, 2), {}),
    ("sparse_image_warp", (X, CONTROL, MOVED[:, 1:]), {}),
]

# Keyed by words that docs/migration.md must hold.
DIFFERENT = {
    '`"wrap"` is periodic': ("transform", (X, T, "bilinear", "wrap"), {}),
    "Flat regions": ("rotate", (np.full((8, 8), 255, np.uint8), 0.1, "bilinear", "reflect"), {}),
    "NaN fill": ("transform", (X, IDENTITY, "bilinear"), {"fill_value": np.nan}),
    "float64 and wide integers": (
        "transform",
        (np.int32([[16777217, 1]]), IDENTITY, "bilinear"),
        {},
    ),
    "fill that the dtype cannot hold": ("transform", (BYTES, T[0]), {"fill_value": 300}),
    "Unknown options": ("transform", (X, T, "cubik"), {}),
    "three numbers": ("translate", (X, [1.0, 2.0, 3.0]), {}),
    "More dtypes": ("transform", (np.int16(BYTES), T[0]), {}),
    "one pixel high": ("dense_image_warp", (X[:, :1], floats(2, 1, 11, 2)), {}),
    "of rank 3": ("dense_image_warp", (X[0], floats(9, 11, 2)), {}),
    "not finite": ("interpolate_bilinear", (X, POINTS * np.nan), {}),
}


def outcome(find, case):
    """The error's type, or each result's dtype, shape and values as plain Python."""
    name, arguments, keywords = case
    try:
        results = find(name)(*arguments, **keywords)
    except Exception as error:
        return type(error).__name__
    results = results if isinstance(results, tuple) else [results]
    return [(result.dtype.name, result.numpy().tolist()) for result in results]


def describe(function):
    parameters = inspect.signature(function).parameters.values()
    positional = [(p.name, repr(p.default)) for p in parameters if p.kind != p.KEYWORD_ONLY]
    return positional, hasattr(function, "get_concrete_function")


if __name__ == "__main__":
    from tensorflow_addons import image

    def find(name):
        return getattr(image, name, None) or getattr(image.transform_ops, name)

    record = {
        "signatures": {name: describe(find(name)) for name in NAMES},
        "same": [outcome(find, case) for case in SAME],
        "different": {key: outcome(find, case) for key, case in DIFFERENT.items()},
    }
    with open(sys.argv[1], "wb") as file:
        pickle.dump(record, file)
