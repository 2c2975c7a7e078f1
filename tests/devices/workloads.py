"""Calls from every area, beyond the contract's rows. Each entry makes a function and its inputs."""

import keras
import numpy as np
import tensorflow as tf

from tests.image.grids import in_turn
from tests.trees import reference as tree_reference
from tf_plugin import elementwise, gradients, image, trees

RNG = np.random.default_rng(0)
NODES = 120


def uniform(*shape, scale=1.0):
    return np.float32(scale * RNG.random(shape))


PHOTOS = uniform(2, 40, 48, 3, scale=100)
PARENTS = tree_reference.random_forest(RNG, [NODES // 6] * 6, arity=2)
PADDED = np.stack([tree_reference.random_forest(RNG, [NODES // 6], arity=2) for _ in range(6)])
CORNERS = np.float32([[[5, 5], [30, 6], [31, 33], [4, 30]]] * 2)
DTYPES = "bool uint8 int8 uint16 int16 int64 float16 bfloat16 float32 float64".split()  # noqa: SIM905
ROTATIONS = {"nearest": "reflect", "bilinear": "constant"}
TRANSLATIONS = "constant", "nearest", "mirror"
BICUBIC = "nearest", "wrap", "mirror"
LAYOUTS = {"flat": PARENTS, "padded": PADDED}
TREE_LAYERS = {
    "child_sum": lambda: trees.ChildSumTreeLSTM(32),
    "nary": lambda: trees.NaryTreeLSTM(32, leaf_inputs_only=True),
    "top_down": lambda: trees.TopDownTreeLSTM(32),
    "tree_rnn": lambda: trees.TreeRNN(keras.layers.GRUCell(32)),
    "root_state": trees.RootState,
    "max_pooling": lambda: trees.TreePooling("max"),
}
# A trace takes far longer than a run. So each of these runs eagerly with every option, but they
# take the options in turn to be traced, and each dtype is traced for one of the two warps.
_ONLY_EAGER = {
    f"{name}_{option}"
    for names, options in [
        ([f"rotate_{dtype}" for dtype in DTYPES[::2]], ROTATIONS),
        ([f"translate_{dtype}" for dtype in DTYPES[1::2]], TRANSLATIONS),
        (["bicubic"], BICUBIC),
        (TREE_LAYERS, LAYOUTS),
    ]
    for name, traced in in_turn(zip(names), options)
    for option in options
    if option != traced
}
_ONLY_EAGER |= {f"rotate_{dtype}_{option}" for dtype in DTYPES[1::2] for option in ROTATIONS}
_ONLY_EAGER |= {f"translate_{dtype}_{option}" for dtype in DTYPES[::2] for option in TRANSLATIONS}


def ways_to_run(name):
    if name == "vectorized_map":  # It traces even when it is called eagerly.
        return ["graph"]
    return ["eager"] if name in _ONLY_EAGER else ["eager", "graph"]


def warps():
    for dtype in DTYPES:
        for interpolation, mode in ROTATIONS.items():
            yield (
                f"rotate_{dtype}_{interpolation}",
                lambda x, a, s=(interpolation, mode): image.rotate(x, a, *s),
                (PHOTOS.astype(tf.as_dtype(dtype).as_numpy_dtype), np.float32([0.31, -0.2])),
            )
        for mode in TRANSLATIONS:
            yield (
                f"translate_{dtype}_{mode}",
                lambda x, mode=mode: image.translate(x, [3, -2], fill_mode=mode),
                (PHOTOS.astype(tf.as_dtype(dtype).as_numpy_dtype),),
            )
    for mode in BICUBIC:
        yield f"bicubic_{mode}", lambda x, m=mode: image.rotate(x, 0.3, "bicubic", m), (PHOTOS,)
    yield "translate_fraction", lambda x: image.translate(x, [0.5, 2.25], "bilinear"), (PHOTOS,)
    yield "expand", lambda x: image.rotate(x, 0.4, "bilinear", expand=True), (PHOTOS,)
    yield "interpolate", image.interpolate_bilinear, (PHOTOS, uniform(2, 900, 2, scale=40))
    yield "dense_warp", image.dense_image_warp, (PHOTOS, uniform(2, 40, 48, 2))
    yield (
        "sparse_warp",
        lambda *x: image.sparse_image_warp(*x)[0],
        (PHOTOS, CORNERS, CORNERS + uniform(2, 4, 2)),
    )
    yield (
        "vectorized_map",
        lambda x: tf.vectorized_map(lambda one: image.rotate(one, 0.3, "bilinear"), x),
        (PHOTOS,),
    )


def overridden(x):
    with gradients.override(
        {"Relu": lambda op, grad: grad, "Greater": lambda op, grad: [grad, None]}
    ):
        return tf.nn.relu(x - 50) + tf.cast(x > 50, x.dtype)


def in_training(layer):
    return lambda x: layer(x, training=True)


def ready_made(x):
    steps = gradients.binary_threshold(x, 50.0) + gradients.compare_and_set(x, 50.0, 2.0, -1.0)
    rounded = gradients.straight_through_round(x) + gradients.straight_through_sign(x - 50)
    scaled = gradients.scale_gradient(gradients.reverse_gradient(x), 0.5)
    return steps + rounded + gradients.clip_gradient(scaled, value=0.1)


def workloads():
    found = {name: (lambda f=function: f, inputs) for name, function, inputs in warps()}
    theta = np.float32([[0.9, 0.1, 0, -0.1, 1.1, 0.05]] * 2)
    found["spatial_transformer"] = (
        lambda: lambda *x, layer=image.SpatialTransformer((30, 30)): layer(list(x)),  # noqa: B008
        (PHOTOS, theta),
    )
    found["random_warp"] = lambda: in_training(image.RandomWarp(rotation=0.3, zoom=0.1)), (PHOTOS,)
    found["override"] = lambda: overridden, (PHOTOS,)
    found["ready_made"] = lambda: ready_made, (PHOTOS,)
    found["fuse"] = lambda: elementwise.fuse(lambda x: tf.tanh(x / 90) * x), (PHOTOS,)
    for name, make in TREE_LAYERS.items():
        for layout, parents in LAYOUTS.items():
            found[f"{name}_{layout}"] = make, (uniform(*parents.shape, 64), parents)
    return found


WORKLOADS = workloads()
