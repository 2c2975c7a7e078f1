"""What is converted, by the rows of the table in docs/deploying.md.

A form is a function whose arguments name its inputs, which `inputs` draws.
"""

import inspect
import itertools
import math

import keras
import numpy as np
import tensorflow as tf

import tf_plugin
from tf_plugin import addons, bayes, elementwise, gradients, image, optimizers, trees
from tf_plugin.addons import text
from tf_plugin.image._arguments import FILL_MODES, INTERPOLATIONS

HEIGHT, WIDTH = 6, 8
TILTED = [0.9, 0.4, -2.3, -0.5, 1.2, 1.7, 0.02, -0.01]
# Ties, positions far outside, and a horizon in the third column.
TRANSFORMS = [[1, 0, -19.5, 0, 1, 14.5, 0, 0], TILTED, [3, 1, -40, 2, -3, 0.25, -0.5, 0]]
MOVES = np.float32([[0.3, -math.inf, 0.1], [-0.4, 0.2, 0.9], [0.5, -0.7, 0]])
layers = keras.layers


def inputs(seed, batch):
    rng = np.random.default_rng(seed)

    def uniform(low, high, *shape):
        return rng.uniform(low, high, (batch, *shape)).astype(np.float32)

    def integers(low, high, dtype, *shape):
        return rng.integers(low, high, (batch, *shape)).astype(dtype)

    def rows(values, dtype):
        return np.array(values, dtype)[:batch]

    holes, lengths = uniform(0, 1, HEIGHT, WIDTH, 1), rows([5, 2, 0], np.int32)
    holes[:, 0, 0], holes[:, 2, 3], holes[:, 4, 6] = math.nan, math.inf, math.nan
    points = integers(-30, 50, np.float32, 9, 2) / 4
    points[0, :2] = [[math.nan, 1], [3e9, -math.inf]]
    parents = rows([[1, -1, 1, -2, -2], [-2] * 5, [-1, 0, 0, 1, 1]], np.int32)
    scores = uniform(-2, 2, 5, 3)
    return {
        "x": uniform(0, 1, HEIGHT, WIDTH, 3),
        "holes": holes,
        "photo": integers(0, 256, np.uint8, HEIGHT, WIDTH, 3),
        "labels": integers(0, 21, np.uint8, HEIGHT, WIDTH, 1),
        "signed": integers(-9, 9, np.int32, HEIGHT, WIDTH, 1),
        "mask": integers(0, 2, np.uint8, HEIGHT, WIDTH, 1),
        "transforms": rows(TRANSFORMS, np.float32),
        "mild": np.float32(TILTED) * uniform(0.9, 1.1, 8),
        "angles": rows([math.pi / 2, -2.2, 0.3], np.float32),
        "offsets": rows([[2, 0], [-12.5, 3.25], [3e9, -1e7]], np.float32),
        "points": points,
        "flow": integers(-20, 20, np.float32, HEIGHT, WIDTH, 2) / 2,
        "corners": np.float32([[0, 0], [7, 0], [7, 5], [0, 5]]) + uniform(-1, 1, 4, 2),
        "boxes": np.float32([0, 0, 4, 3]) + uniform(0, 2, 2, 4),
        "centres": integers(-2, 9, np.int32, 2),
        "v": uniform(-2, 2, 32),
        "scores": scores,
        "padded": np.where(np.arange(5)[:, None] < lengths[:, None, None], scores, np.nan),
        "allowed": uniform(0, 1, 5, 3) < [0.6, 0.6, 1],
        "tags": integers(0, 3, np.int32, 5),
        "lengths": lengths,
        "words": (parents > -2) * integers(1, 9, np.int32, 5),
        "heads": uniform(-2, 2, 5, 2, 4),
        "parents": parents,
        "nodes": np.where(parents[..., None] > -2, scores, np.nan),
    }


def arguments_of(form):
    return [x.name for x in inspect.signature(form).parameters.values() if x.default is x.empty]


def constant_warps():
    # Each interpolation and each fill mode, by gathers or by slices.
    modes = itertools.cycle(FILL_MODES)
    forms = {}
    for how in INTERPOLATIONS:
        tilted, shifted = (how, next(modes)), (how, next(modes))
        forms[f"tilted_{how}"] = lambda x, o=tilted: image.transform(x, TILTED, *o, fill_value=0.5)
        forms[f"shifted_{how}"] = lambda x, o=shifted: image.translate(x, [-9.5, 2.25], *o)
    return forms | {
        "photo": lambda photo: image.rotate(photo, -2, "bilinear", "reflect", round_integers=True),
        "labels": lambda labels: image.rotate(labels, 0.3, fill_value=255, expand=True),
        "labels_moved": lambda labels: image.translate_xy(labels, [2, -1], 255),
        "shear": lambda x: image.shear_x(x, 0.4, 1),
    }


def run_time_warps():
    forms = {
        mode: lambda x, transforms, mode=mode: image.transform(x, transforms, "nearest", mode)
        for mode in ("constant", "reflect", "mirror")
    }
    transformer = image.SpatialTransformer((4, 5), interpolation="nearest")
    return forms | {
        "rotate": lambda x, angles: image.rotate(x, angles, "bilinear", "reflect", center=[2, 1]),
        "translate": lambda photo, offsets: image.translate(photo, offsets, fill_mode="wrap"),
        "resampler": lambda x, points: image.resampler(x, points),
        "flow": lambda x, flow: image.dense_image_warp(x, flow, interpolation="nearest"),
        "transformer": lambda x, mild: transformer([x, mild]),
    }


def resizing():
    plain = image.RandomWarp(output_size=(4, 5), rotation=0.3)
    boxed = image.RandomWarp(output_size=(7, 7), letterbox=True, normalize=(0.5, 0.2))
    return {
        "resize": lambda x: plain(x, training=False),
        "letterbox": lambda photo: boxed(photo, training=False),
        "labels": lambda x, labels: plain({"images": x, "masks": labels}, training=False)["masks"],
    }


def antialiasing():
    return {
        "shrunk": lambda x: image.transform(x, TRANSFORMS[2], "bilinear", "wrap", antialias=True)
    }


def geometry():
    layer = image.RandomWarp(output_size=(4, 5), interpolation="nearest")

    def moved(x, boxes):
        return layer({"images": x, "boxes": boxes}, training=False)["boxes"]

    return {
        "points": lambda corners: image.transform_points(corners, TILTED),
        "inverse": lambda mild: image.invert_transforms(mild),
        "composed": lambda mild: image.compose_transforms([mild, TILTED]),
        "angles": lambda angles: image.angles_to_projective_transforms(angles, 6, 8),
        "offsets": lambda offsets: image.translations_to_projective_transforms(offsets),
        "boxes": moved,
    }


def fits():
    return {
        "homography": lambda corners: image.transforms_from_points(corners, corners[:, ::-1]),
        "spline": lambda corners: image.interpolate_spline(corners, corners**2, corners / 2, 2),
    }


def filters():
    return {
        "gaussian": lambda x: image.gaussian_filter2d(x, (3, 5), 1.3),
        "mean": lambda x: image.mean_filter2d(x, (2, 3), "symmetric"),
        "mean_of_bytes": lambda photo: image.mean_filter2d(photo, 3, "constant", 9),
        "median": lambda photo: image.median_filter2d(tf.cast(photo, tf.float32)),
        "median_labels": lambda labels: image.median_filter2d(labels, 3, "constant", 2),
        "median_signed": lambda signed: image.median_filter2d(signed, 2),
        "blend": lambda x: image.blend(x, x[:, ::-1], 1.5),
        "sharpness": lambda photo: image.sharpness(photo, 1.7),
        "cutout": lambda x, centres: image.cutout(x, 4, centres, 0.5),
        "cutout_labels": lambda labels: image.cutout(labels, 2, (3, 3), 20),
        "hsv": lambda x: image.adjust_hsv_in_yiq(x, 0.4, 1.2, 0.9),
    }


def holes():
    boxed = image.RandomWarp(output_size=(8, 8), letterbox=True)
    return {
        "filled": lambda holes: image.rotate(holes, 0.3, "bilinear", fill_value=math.nan),
        "shifted": lambda holes: [image.translate(holes, [0.5, 1], x) for x in INTERPOLATIONS[:2]],
        "letterbox": lambda holes: boxed(holes, training=False),
        "median": lambda holes: image.median_filter2d(holes, (1, 3)),
        "cutout": lambda holes: image.cutout(holes, 2, (0, 0)),
    }


def drawing():
    layer = image.RandomWarp(rotation=0.3, interpolation="nearest")
    return {"warp": lambda x: layer(x, training=True, seed=tf.constant([1, 2], tf.int64))}


def activations():
    names = sorted({*addons.activations.__all__} - {"sparsemax"})
    functions = {name: getattr(addons.activations, name) for name in names}
    return {name: lambda v, f=function: f(v) for name, function in functions.items()}


def built(layer, *shape):
    layer(np.random.default_rng(0).normal(size=(4, *shape)).astype(np.float32))
    return lambda x: layer(x)


def addons_layers():
    own, shape = addons.layers, (HEIGHT, WIDTH, 3)
    depth = own.StochasticDepth(0.7)
    return {
        "gelu_layer": built(own.GELU(), *shape),
        "groups": built(own.GroupNormalization(1), *shape),
        "instance": built(own.InstanceNormalization(), *shape),
        "average": built(own.AdaptiveAveragePooling2D(2), *shape),
        "maximum": built(own.AdaptiveMaxPooling2D((3, 2)), *shape),
        "spectral": built(own.SpectralNormalization(layers.Conv2D(2, 3)), *shape),
        "weight": built(own.WeightNormalization(layers.Dense(4)), *shape),
        "weight_conv": built(own.WeightNormalization(layers.Conv2D(2, 3)), *shape),
        "depth": lambda x: depth([x, x[:, ::-1]]),
    }


def network():
    return keras.Sequential([keras.Input([32]), layers.Dense(40, "tanh"), layers.Dense(3)])


def rewritten_models():
    accelerated, fused = tf_plugin.accelerate(network()), elementwise.fuse(network())
    formula = elementwise.fuse(lambda v: tf.tanh(v * 2 + 1) * v)
    overridden = gradients.with_overrides(network(), {"Tanh": lambda op, upstream: upstream})
    return {
        "accelerated": lambda v: accelerated(v),
        "fused": lambda v: fused(v),
        "formula": lambda v: formula(v),
        "overridden": lambda v: overridden(v),
        "threshold": lambda v: gradients.binary_threshold(v, 0.3),
        "set": lambda v: gradients.compare_and_set(v, 0.3, 2.0, -1.0),
        "round": lambda v: gradients.straight_through_round(v * 3),
        "sign": lambda v: gradients.straight_through_sign(v),
        "same": lambda v: gradients.reverse_gradient(gradients.scale_gradient(v, 2.0)) + 1,
    }


def attention():
    attend, bias = tf_plugin.nn.attention, np.float32([[0, 1, -math.inf, 0, 0.5]])
    return {
        "plain": lambda heads: attend(heads, heads, heads),
        "causal": lambda heads: attend(heads, heads, heads, is_causal=True, bias=bias),
        "masked": lambda heads, words: attend(heads, heads, heads, mask=words[:, None, None] > 0),
    }


def posteriors():
    def served(likelihood, activation):
        model = keras.Sequential([*network().layers, layers.Activation(activation)])
        model.build([None, 32])
        weights, samples = model.trainable_weights, optimizers.PosteriorSamples(0, 1)
        sampler = optimizers.SGLD(1e-3, data_size=1, seed=0)
        for _ in range(3):
            sampler.apply([tf.zeros(x.shape) for x in weights], weights)
            samples.observe(model, sampler)
        served = bayes.Posterior.from_samples(samples, likelihood).as_model()
        return lambda v: served(v)

    return {
        "regression": served(bayes.Gaussian(0.1), "linear"),
        "classes": served("categorical", "softmax"),
    }


def crfs():
    tagger = addons.layers.CRF(3, boundary_initializer="random_normal")
    embedding = layers.Embedding(9, 4, mask_zero=True)
    tagger(embedding(np.int32([[1]])))
    return {
        "ties": lambda scores, allowed, lengths: text.crf_constrained_decode(
            tf.round(scores), allowed, np.where(MOVES > -9, np.eye(3), MOVES), lengths
        ),
        "likelihood": lambda padded, tags, lengths: text.crf_log_likelihood(
            padded, tags, lengths, MOVES
        )[0],
        "layer": lambda words: tagger(embedding(words))[:3],
    }


def over_trees(layer):
    layer(tf.ones([1, 1, 3]), [[-1]])
    return lambda nodes, parents: layer(nodes, parents)


def tree_readouts():
    return {
        "root": over_trees(trees.RootState()),
        "max": over_trees(trees.TreePooling("max")),
    }


# By how each row starts.
ROWS = {
    "Warps by a constant": constant_warps,
    "Warps by a tensor": run_time_warps,
    "`RandomWarp` at inference": resizing,
    "`RandomWarp` with `training=True`": drawing,
    "`antialias=True`": antialiasing,
    "Transforms": geometry,
    "Splines": fits,
    "Filters": filters,
    "`equalize`": lambda: {"equalize": lambda labels: image.equalize(labels, 21)},
    "`euclidean_dist_transform`": lambda: {"d": lambda mask: image.euclidean_dist_transform(mask)},
    "`connected_components`": lambda: {"c": lambda mask: image.connected_components(mask[..., 0])},
    "Addons": lambda: activations() | addons_layers(),
    "`gelu`": lambda: {"exact": lambda v: addons.activations.gelu(v, approximate=False)},
    "`sparsemax`": lambda: {
        "masked": lambda v: addons.activations.sparsemax(tf.where(v > 1, -math.inf, v))
    },
    "The CRF": crfs,
    "`accelerate`": rewritten_models,
    "`nn.attention`": attention,
    "`Posterior.as_model`": posteriors,
    "Tree-LSTMs": lambda: {"lstm": over_trees(trees.ChildSumTreeLSTM(2))},
    "`RootState`": tree_readouts,
    "`trees.schedule`": lambda: {"labels": lambda parents: trees.schedule(parents)[1:]},
}


def joined(forms):
    """One function for all of `forms`, and the names of its inputs."""

    def function(**given):
        return {
            f"{name}_{index}": value
            for name, form in forms.items()
            for index, value in enumerate(
                tf.nest.flatten(form(*map(given.get, arguments_of(form))))
            )
        }

    return function, sorted({name for form in forms.values() for name in arguments_of(form)})
