"""Seeded uses of the activations, layers, losses, metrics and newer optimizers; see both.py."""

import functools
import operator

import numpy as np
import tensorflow as tf

from tests.parity import both

keras = tf.keras
# Addons builds on the older of Keras 2's optimizers.
PLAIN = keras.optimizers.legacy if tf.__version__.startswith("2.15") else keras.optimizers
CASES = {}
NAMES = set()


def add(function, path, *arguments, prefix="", **keywords):
    """Adds the case `function(tfa.<path>, *arguments, **keywords)`."""
    NAMES.add(path)
    find = operator.attrgetter(path)
    label = f"{prefix}{path} {len(CASES)}"
    CASES[label] = lambda tfa: function(find(tfa), *arguments, **keywords)


refused = functools.partial(add, prefix="refused: ")


def normal(*shape, seed=0, dtype="float32"):
    return np.random.RandomState(seed).normal(size=shape).astype(dtype)


def uniform(*shape, seed=0):
    return np.random.RandomState(seed).uniform(0.02, 0.98, shape).astype("float32")


def integers(count, *shape, seed=1):
    return np.random.RandomState(seed).randint(0, count, shape)


def call(function, *arguments, **keywords):
    return function(*arguments, **keywords)


def with_gradients(function, x, variables=list):
    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    sources = [x, *variables()] if x.dtype.is_floating else variables()
    return y, tape.gradient(y, sources, tf.cast(normal(*y.shape, seed=9), y.dtype))


def activation(function, dtype, **keywords):
    tf.random.set_seed(1)
    x = tf.cast(2 * normal(3, 4, 5), dtype)
    if dtype in ("float16", "bfloat16"):
        return function(x, **keywords)
    return with_gradients(lambda x: function(x, **keywords), x)


for name, keywords in [
    *((name, {}) for name in ("gelu", "hardshrink", "lisht", "mish", "rrelu", "snake")),
    *((name, {}) for name in ("softshrink", "sparsemax", "tanhshrink")),
    ("gelu", {"approximate": False}),
    ("hardshrink", {"lower": -1.0, "upper": 0.25}),
    ("softshrink", {"lower": 0.5, "upper": 2.0}),
    ("rrelu", {"training": True, "seed": 2, "lower": 0.25, "upper": 0.5}),
    ("snake", {"frequency": 0.25}),
    ("sparsemax", {"axis": 1}),
]:
    for dtype in ["float32", "float64"] + ["float16"] * (name != "sparsemax"):  # Addons fails.
        add(activation, f"activations.{name}", dtype, **keywords)
add(call, "activations.sparsemax", np.float32([[np.nan, 2], [np.inf, 1], [-np.inf, 1]]))
add(call, "activations.sparsemax", np.float32([[-np.inf, -np.inf]]))
add(call, "activations.sparsemax", np.zeros([0, 5], "float32"))
add(
    lambda f: f(normal(9), training=True, rng=tf.random.Generator.from_seed(1)), "activations.rrelu"
)
refused(call, "activations.hardshrink", normal(2), 1.0, 0.0)
refused(call, "activations.softshrink", normal(2), 1.0, 0.0)


def layer(cls, shape, *arguments, **keywords):
    made = cls(*arguments, **keywords)
    made(normal(*shape))
    made.set_weights([normal(*x.shape, seed=i) for i, x in enumerate(made.weights)])
    return with_gradients(made, normal(*shape) + 2, lambda: made.trainable_weights)


def without_gradients(cls, shape, *arguments):
    return cls(*arguments)(normal(*shape))


for shape, keywords in [
    ((3, 4, 5, 6), {}),
    ((3, 6, 5), {"axis": 1, "epsilon": 0.1}),
    ((3, 5, 6, 2), {"axis": 2, "center": False}),
    ((3, 5, 6), {"scale": False, "epsilon": 0.0}),
]:
    add(layer, "layers.InstanceNormalization", shape, **keywords)
    for groups in (1, 3, -1):
        add(layer, "layers.GroupNormalization", shape, groups, **keywords)
refused(call, "layers.GroupNormalization", axis=0)
refused(layer, "layers.GroupNormalization", (2, 6), 4)
refused(layer, "layers.GroupNormalization", (2, 6), 8)
for kind in ("Average", "Max"):
    for rank, size in [(1, 2), (2, (3, 1)), (3, 3)]:
        for order in ("channels_last", "channels_first"):
            run = layer if rank < 3 else without_gradients  # Addons has none in three dimensions.
            add(run, f"layers.Adaptive{kind}Pooling{rank}D", (2, *[6] * rank, 6), size, order)
refused(layer, "layers.AdaptiveMaxPooling2D", (1, 4, 4, 1), 3)
refused(call, "layers.AdaptiveMaxPooling2D", (1, 2, 3))
refused(call, "layers.AdaptiveMaxPooling2D", 2, "rows")
add(layer, "layers.GELU", (3, 4))
add(layer, "layers.GELU", (3, 4), False)
for probability, training in [(0.3, False), (0.0, True), (1.0, True)]:
    add(
        lambda cls, p, training: with_gradients(
            lambda x: cls(p)([x, x * x], training=training), normal(3, 4)
        ),
        "layers.StochasticDepth",
        probability,
        training,
    )
refused(lambda cls: cls()(normal(2, 3)), "layers.StochasticDepth")

INNER = {
    "dense": (lambda: keras.layers.Dense(3, "tanh"), normal(5, 4)),
    "conv": (lambda: keras.layers.Conv2D(3, 2, use_bias=False), normal(2, 4, 4, 2)),
    "transposed": (lambda: keras.layers.Conv2DTranspose(3, 2), normal(2, 4, 4, 2)),
    "lstm": (lambda: keras.layers.LSTM(3), normal(4, 5, 2)),
    "gru": (lambda: keras.layers.GRU(3, return_sequences=True), normal(4, 5, 2)),
    "embedding": (lambda: keras.layers.Embedding(5, 3), integers(5, 2, 4)),
}


def inner_layer(kind):
    make, x = INNER[kind]
    inner = make()
    inner(x)
    inner.set_weights([normal(*x.shape, seed=i) for i, x in enumerate(inner.weights)])
    return inner, x


def weight_normalized(cls, kind, data_init):
    inner, x = inner_layer(kind)
    count = len(inner.weights) + 1  # After these, Addons may have a copy of the layer.
    made = cls(inner, data_init)
    first = made(x)
    made.g.assign(made.g * normal(*made.g.shape))
    results = with_gradients(made, x, lambda: made.trainable_weights[:count])
    return first, results, made.get_weights()[: count + 1], made.remove()(x)


def spectrally_normalized(cls, kind, iterations):
    inner, x = inner_layer(kind)
    made = cls(inner, iterations)
    first = made(x)
    made.u.assign(normal(*made.u.shape))
    made(x, training=True)
    results = with_gradients(lambda x: made(x, training=True), x, lambda: made.trainable_weights)
    return first, results, made.get_weights()


for kind in ("dense", "conv", "lstm", "gru"):
    for data_init in (False, True):
        add(weight_normalized, "layers.WeightNormalization", kind, data_init)
add(weight_normalized, "layers.WeightNormalization", "transposed", False)
for kind, iterations in [("dense", 1), ("conv", 3), ("transposed", 1), ("embedding", 2)]:
    add(spectrally_normalized, "layers.SpectralNormalization", kind, iterations)
for name in ("layers.WeightNormalization", "layers.SpectralNormalization"):
    refused(call, name, 3)
    refused(lambda cls: cls(keras.layers.ReLU())(normal(2, 2)), name)
refused(lambda cls: cls(keras.layers.Dense(1), 0), "layers.SpectralNormalization")


def loss_function(function, y_true, y_pred, **keywords):
    if y_pred.dtype == "float16":
        return function(y_true, y_pred, **keywords)
    return with_gradients(lambda x: function(y_true, x, **keywords), y_pred)


def loss_object(cls, y_true, y_pred, weights, **keywords):
    made = cls.from_config(cls(**keywords).get_config())
    return with_gradients(lambda x: made(tf.constant(y_true), x, weights), y_pred)


def boxes(seed):
    corners = uniform(8, 2, seed=seed)
    return np.concatenate([corners, corners + uniform(8, 2, seed=seed + 1) - 0.1], 1)


FOCAL = "sigmoid_focal_crossentropy", "SigmoidFocalCrossEntropy"
HARD, SEMIHARD = (
    ("triplet_hard_loss", "TripletHardLoss"),
    ("triplet_semihard_loss", "TripletSemiHardLoss"),
)
for (function, cls), y_true, y_pred, keywords in [
    (FOCAL, integers(2, 8, 3), uniform(8, 3), {}),
    (FOCAL, uniform(8, 3, seed=2), 3 * normal(8, 3), {"from_logits": True, "gamma": 0.5}),
    (FOCAL, integers(2, 8, 2, 3), uniform(8, 2, 3), {"alpha": 0.0, "gamma": 0.0}),
    (("contrastive_loss", "ContrastiveLoss"), integers(2, 8), uniform(8), {"margin": 0.6}),
    (("pinball_loss", "PinballLoss"), normal(8, 3, seed=2), normal(8, 3), {"tau": 0.2}),
    (("pinball_loss", "PinballLoss"), normal(8, 1), normal(8, 2, seed=2), {"tau": [0.1, 0.9]}),
    (("giou_loss", "GIoULoss"), boxes(1), boxes(3), {}),
    (("giou_loss", "GIoULoss"), boxes(1), boxes(3), {"mode": "iou"}),
    *(
        (names, integers(count, 12), normal(12, 4), {"distance_metric": metric, "margin": 0.7})
        for names in (HARD, SEMIHARD)
        for metric, count in [("L2", 3), ("L2", 9), ("L2", 1), ("squared-L2", 3), ("angular", 4)]
    ),
    (HARD, integers(3, 12, 1), normal(12, 4), {"soft": True}),
]:
    is_triplet = function.startswith("triplet")
    # Addons' triplet losses fail on float64, and its GIoU is coarse in float16.
    others = ["float16"] * (function != "giou_loss") + ["float64"] * (not is_triplet)
    for dtype in ("float32", *others):
        add(loss_function, f"losses.{function}", y_true, y_pred.astype(dtype), **keywords)
    add(loss_object, f"losses.{cls}", y_true, y_pred, None, **keywords)
    if not is_triplet:
        add(loss_object, f"losses.{cls}", y_true, y_pred.astype("float64"), None, **keywords)
    weights = 2.0 if is_triplet or y_pred.ndim == 3 else uniform(8, seed=5)
    for reduction in ("sum", "none", "sum_over_batch_size"):
        add(loss_object, f"losses.{cls}", y_true, y_pred, weights, reduction=reduction, **keywords)
add(call, "losses.sigmoid_focal_crossentropy", [[1.0, 0, 1, 0]], [[0.0, 1, 1, 0]], None, None)
add(call, "losses.giou_loss", boxes(1)[:, None], boxes(3)[None, :1])
add(call, "losses.giou_loss", [[0, 0, 1, 1], [0, 0, 0, 0]], [[0, 0, 2, 2], [0, 0, 0, 0]])
for name in (HARD[0], SEMIHARD[0]):
    gram = {"distance_metric": lambda x: tf.matmul(x, x, transpose_b=True)}
    add(loss_function, f"losses.{name}", integers(3, 9), normal(9, 4), **gram)
    refused(call, f"losses.{name}", [0, 1], normal(2, 2), distance_metric="L3")
refused(call, "losses.sigmoid_focal_crossentropy", [[1.0]], [[0.5]], gamma=-1.0)
refused(call, "losses.giou_loss", boxes(1), boxes(2), "diou")


def metric(cls, y_true, y_pred, weights, *arguments, **keywords):
    made = cls(*arguments, **keywords)
    made.update_state(y_true[::-1], y_pred)
    made.reset_state()
    for part in (slice(15), slice(15, None)):
        made.update_state(y_true[part], y_pred[part], None if weights is None else weights[part])
    return made.result()


LABELS, SCORES = integers(4, 40), uniform(40, 4)
ONE_HOT, MANY_HOT = np.eye(4, dtype="float32")[LABELS], integers(2, 40, 4)
for weights in (None, uniform(40, seed=3)):
    for average in (None, "micro", "macro", "weighted"):
        add(metric, "metrics.F1Score", ONE_HOT, SCORES, weights, 4, average)
        add(metric, "metrics.FBetaScore", MANY_HOT, SCORES, weights, 4, average, 0.5, 0.4)
    add(metric, "metrics.HammingLoss", ONE_HOT, SCORES, weights, "multiclass")
    add(metric, "metrics.HammingLoss", ONE_HOT, SCORES, weights, "multiclass", threshold=0.6)
    add(metric, "metrics.HammingLoss", MANY_HOT, SCORES, weights, "multilabel", threshold=0.6)
    for dtype in (None, "float64"):
        path = "metrics.MatthewsCorrelationCoefficient"
        add(metric, path, ONE_HOT, SCORES + ONE_HOT / 4, weights, 4, dtype=dtype)
    for weightage in (None, "linear", "quadratic"):
        add(metric, "metrics.CohenKappa", ONE_HOT, SCORES, weights, 4, weightage=weightage)
    sparse = {"sparse_labels": True}
    add(metric, "metrics.CohenKappa", LABELS, integers(4, 40, seed=2), weights, 4, **sparse)
    add(
        metric,
        "metrics.CohenKappa",
        LABELS,
        3 * SCORES[:, :1],
        weights,
        4,
        regression=True,
        **sparse,
    )
    add(metric, "metrics.CohenKappa", LABELS % 2, SCORES[:, :1], weights, 2)
    add(metric, "metrics.RSquare", normal(40), normal(40) + uniform(40), weights, num_regressors=3)
    for choice in ("raw_values", "uniform_average", "variance_weighted"):
        column = None if weights is None else weights[:, None]
        add(
            metric,
            "metrics.RSquare",
            normal(40, 4),
            normal(40, 4) + SCORES,
            column,
            multioutput=choice,
        )
refused(call, "metrics.FBetaScore", 3, beta=2)
refused(call, "metrics.FBetaScore", 3, beta=-2.0)
refused(call, "metrics.F1Score", 3, "median")
refused(call, "metrics.F1Score", 3, threshold=1.5)
refused(call, "metrics.CohenKappa", 1)
refused(call, "metrics.CohenKappa", 3, weightage="cubic")
refused(metric, "metrics.CohenKappa", LABELS, LABELS, None, 3, sparse_labels=True)
refused(metric, "metrics.HammingLoss", ONE_HOT, SCORES, None, "binary")
refused(call, "metrics.RSquare", multioutput="median")


def steps(optimizer, weights=None, dtype="float32", sparse=True, only=None):
    """Of a kernel, a bias, and a table whose sparse gradients repeat rows."""
    rng = np.random.RandomState(0)
    shapes = {"kernel": (6, 3), "bias": (3,), "table": (6, 3)}
    weights = weights or [tf.Variable(normal(*x, dtype=dtype), name=n) for n, x in shapes.items()]
    keywords = {} if only is None else {"decay_var_list": [weights[i] for i in only]}
    for _ in range(6):
        gradients = [tf.constant(rng.normal(size=x.shape), x.dtype) for x in weights]
        if sparse:
            rows = tf.constant(rng.randint(0, 5, 4))
            gradients[2] = tf.IndexedSlices(gradients[2][:4], rows, tf.constant([6, 3]))
        optimizer.apply_gradients(list(zip(gradients, weights, strict=True)), **keywords)
    return weights


def trained(cls, *arguments, how=None, **keywords):
    return steps(cls(*arguments, **keywords), **how or {})


def averaged(cls, **keywords):
    optimizer = cls(PLAIN.SGD(0.1), **keywords)
    weights = steps(optimizer)
    last = [x.numpy() for x in weights]
    optimizer.assign_average_vars(weights)
    return last, weights


def own_average(base):
    class Ramp(base):
        def average_op(self, var, average_var, local_apply_state):
            step = tf.cast(self.iterations, var.dtype)
            return average_var.assign_add(step * local_apply_state["lr_t"] * var)

    return averaged(Ramp)


def own_decay(extension):
    class AdamaxW(extension, PLAIN.Adamax):
        pass

    return trained(AdamaxW, 0.1, ["bias"], learning_rate=0.1, how={"sparse": False})


def by_groups(cls):
    layers = [keras.layers.Dense(3) for _ in range(4)]
    model = keras.Sequential([keras.Input([3]), *layers])
    model.set_weights([normal(*x.shape, seed=i) for i, x in enumerate(model.weights)])
    optimizer = cls([(PLAIN.Adam(0.1), layers[0]), (PLAIN.SGD(0.3), layers[2:])])
    return steps(optimizer, model.weights, sparse=False)


SCHEDULE = keras.optimizers.schedules.ExponentialDecay(0.2, 1, 0.8)
BIAS = {"exclude_from_weight_decay": ["bias"]}
for name, arguments, keywords in [
    ("AdamW", (0.1, 0.1), {}),
    ("AdamW", (0.1,), {"lr": 0.1, "beta_2": 0.5, "amsgrad": True, "clipvalue": 5.0, **BIAS}),
    ("AdamW", (SCHEDULE, SCHEDULE), {"exclude_from_weight_decay": ["bias:0$"]}),
    ("AdamW", (lambda: 0.2, 0.1), {"how": {"only": [1]}, **BIAS}),
    ("AdamW", (0.125, 0.125, 0.75, 0.5), {"how": {"dtype": "float64"}}),
    ("AdamW", (0.1, 0.1, lambda: 0.5, tf.Variable(0.8)), {"decay": 0.5}),
    ("SGDW", (0.1, 0.1, lambda: 0.5), {"decay": 0.5}),
    ("SGDW", (0.1, 0.1), {"how": {"sparse": False}}),
    ("SGDW", (SCHEDULE, 0.1, 0.9), BIAS),
    ("SGDW", (0.1, SCHEDULE, 0.9, True), {}),
    ("LAMB", (0.1,), {}),
    ("LAMB", (0.1,), {"decay": 0.5}),
    ("LAMB", (SCHEDULE,), {"weight_decay": 0.3, **BIAS}),
    ("LAMB", (0.1,), {"weight_decay_rate": 0.3, "exclude_from_layer_adaptation": ["ker"], **BIAS}),
    ("LAMB", (0.125, 0.75, 0.5), {"how": {"dtype": "float64"}}),
    ("COCOB", (100.0,), {"how": {"sparse": False}}),
    ("COCOB", (2.0,), {"how": {"sparse": False, "dtype": "float64"}}),
    ("ConditionalGradient", (0.8, 2.0), {}),
    ("ConditionalGradient", (0.7, 2.0), {"ord": "nuclear"}),
    ("ProximalAdagrad", (0.3,), {}),
    ("ProximalAdagrad", (SCHEDULE, 0.5, 0.6, 0.4), {}),
]:
    add(trained, f"optimizers.{name}", *arguments, **keywords)
for keywords in [
    {},
    {"num_updates": 3},
    {"start_step": 2},
    {"start_step": 1, "dynamic_decay": True},
]:
    add(averaged, "optimizers.MovingAverage", average_decay=0.7, **keywords)
add(own_average, "optimizers.AveragedOptimizerWrapper")
add(own_decay, "optimizers.DecoupledWeightDecayExtension")
for base, keywords in [(PLAIN.Adam, BIAS), (PLAIN.SGD, {"momentum": 0.5})]:
    add(
        lambda extend, base, keywords: trained(extend(base), 0.1, learning_rate=0.2, **keywords),
        "optimizers.extend_with_decoupled_weight_decay",
        base,
        keywords,
    )
add(by_groups, "optimizers.MultiOptimizer")
refused(call, "optimizers.MultiOptimizer")
refused(call, "optimizers.COCOB", 0.5)
refused(call, "optimizers.ConditionalGradient", 0.5, ord="max")
refused(call, "optimizers.ProximalAdagrad", 0.5, -1.0)
refused(call, "optimizers.MovingAverage", None)
refused(call, "optimizers.MovingAverage", "sgd", num_updates=1.5)

for path in sorted(NAMES):
    add(both.signature, path, prefix="signature of ")
