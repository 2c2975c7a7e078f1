"""The ops under contract. A new op joins by adding a row to ROWS."""

import dataclasses
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from tests.addons import crf_contract
from tests.extend import ops as c_ops
from tests.image import augmenting, filter_contract
from tests.image import reference as image_reference
from tests.nn import cases as layer_cases
from tests.nn import reference as layer_reference
from tests.optimizers import reference as sampler_reference
from tests.trees import reference as tree_reference
from tf_plugin import elementwise, image, optimizers, trees
from tf_plugin._native import DECLARED
from tf_plugin.image._random_warp.boxes import WARP_BOXES
from tf_plugin.image._random_warp.draws import RANDOM_TRANSFORMS
from tf_plugin.trees._layers._lstm_ops import lstm

RNG = np.random.default_rng(0)


@dataclasses.dataclass(frozen=True)
class Row:
    op: str  # The native op that the function must use.
    make: Callable  # Returns the function; one that has state returns a tf.Module.
    inputs: tuple
    expected: np.ndarray  # From outside the package. Masked values are not compared.
    tolerance: float
    xla_fuses: bool = False  # Whether XLA takes the portable form even on the CPU.
    further_ops: tuple = ()  # Other native ops that the function uses.
    has_own_loop: bool = False  # Whether the portable form loops, even for one example.

    @property
    def stateful(self):
        """Updating a variable cannot be vectorised or compiled later."""
        return DECLARED[self.op].portable is None

    @property
    def only_on_the_host(self):
        """A user's C function has no portable form."""
        return self.op == "CFunction"

    @property
    def loops(self):
        """Whether `vectorized_map` takes the iterations one at a time."""
        return DECLARED[self.op].vectorize is None

    def signature(self):
        return [tf.TensorSpec([None] * x.ndim, x.dtype) for x in self.inputs]

    def check(self, actual):
        image_reference.assert_matches(actual, self.expected, self.tolerance)


def warp_row(interpolation, fill_mode, dtype, channels, tolerance):
    images = RNG.integers(0, 256, (3, 40, 70, channels)).astype(dtype)
    transforms = image_reference.random_transforms(RNG, 3, 40)
    fill = np.array(9, dtype)
    return Row(
        "ProjectiveWarp",
        lambda: lambda x, t, fill: image.transform(x, t, interpolation, fill_mode, fill_value=fill),
        (images, transforms, fill),
        image_reference.warp(images, transforms, interpolation, fill_mode, fill=9),
        tolerance,
    )


def rotate_row():
    images = RNG.random((1, 90, 120, 3), np.float32)
    transform = image_reference.rotation(0.4, 90, 120)
    expected = image_reference.warp(images, transform, "bilinear", "constant")
    inputs = images[0], np.array(0.4, np.float32)
    return Row(
        "ProjectiveWarp",
        lambda: lambda x, a: image.rotate(x, a, "bilinear"),
        inputs,
        expected[0],
        1e-4,
    )


def translate_row():
    images, offset = RNG.random((90, 120)), np.float32([3, -7])
    return Row(
        "ProjectiveWarp",
        lambda: lambda x, offset: image.translate(x, offset, fill_mode="wrap"),
        (images, offset),
        np.roll(images, (-7, 3), axis=(0, 1)),
        0,
        xla_fuses=True,
    )


def resampler_row():
    images, xy = (
        RNG.random((2, 30, 40, 3), np.float32),
        RNG.uniform(-3, 43, (2, 5000, 2)).astype(np.float32),
    )
    expected = image_reference.sample(images, xy[..., 0], xy[..., 1], "bilinear", "constant")
    return Row("Resample", lambda: image.resampler, (images, xy), expected, 1e-5)


def gradient_row(op, function, reference, inputs, index, tolerance):
    """The gradient by one input, checked against finite differences of `reference`."""
    upstream = RNG.random(reference(*inputs).shape).astype(inputs[0].dtype)

    def gradient(*arguments):
        with tf.GradientTape() as tape:
            tape.watch(arguments[index])
            output = function(*arguments[:-1])
        return tape.gradient(output, arguments[index], arguments[-1])

    def loss(value):
        return np.sum(reference(*inputs[:index], value, *inputs[index + 1 :]) * upstream)

    expected = image_reference.finite_differences(loss, inputs[index], 1e-9 if index == 1 else 1)
    return Row(op, lambda: gradient, (*inputs, upstream), expected, tolerance)


def warp_gradient_row(index, tolerance):
    # Tall, so that two threads cut the one image into bands.
    transform = np.float32([[0.0501, 0.0103, -0.5101, -0.0307, 0.7013, 0.1033, 1.1e-4, 2.3e-4]])
    return gradient_row(
        "ProjectiveWarpGrad",
        lambda x, t, fill: image.transform(
            x, t, "bilinear", output_shape=[50, 64], fill_value=fill
        ),
        lambda x, t, fill: image_reference.warp(
            x, t, "bilinear", "constant", (50, 64), fill, np.float64
        ),
        (RNG.random((1, 34, 5, 3), np.float32), transform, np.float32([0.2, 0.7, 0.4])),
        index,
        tolerance,
    )


def resampler_gradient_row(index):
    return gradient_row(
        "ResampleGrad",
        image.resampler,
        lambda x, xy: image_reference.sample(x, xy[..., 0], xy[..., 1], "bilinear", "constant"),
        (RNG.random((2, 4, 5, 2)), RNG.uniform(-2, 6, (2, 40, 2))),
        index,
        1e-4,
    )


def antialias_row():
    images = np.random.default_rng(1).random((2, 40, 50, 3), np.float32)
    transforms = np.float32(
        [[2.1, 0.7, -6, -0.6, 1.7, 2, 0.01, 0], [0.5, 0.1, 3, 0, 3.3, -9, 0, 0]]
    )
    return Row(
        "ProjectiveWarp",
        lambda: lambda x, t: image.transform(x, t, "bilinear", "wrap", (20, 24), antialias=True),
        (images, transforms),
        image_reference.antialiased(images, transforms, "bilinear", "wrap", (20, 24), 0),
        1e-4,
        has_own_loop=True,
    )


def random_transforms_row():
    """A shift alone, by the numbers that TensorFlow draws from the seed."""
    seed, ranges = np.int64([3, 2**40]), np.zeros((8, 2), np.float32)
    ranges[1], ranges[6] = (-0.5, 0.5), (1, 1)
    expected = np.tile(np.float32(image_reference.IDENTITY), (5, 1))
    expected[:, [2, 5]] = (tf.random.stateless_uniform([10, 5], seed).numpy()[8:].T - 0.5) * [9, 7]
    inputs = seed, np.int32([[7, 9]] * 5), np.int32([7, 9]), ranges
    return Row("RandomTransforms", lambda: RANDOM_TRANSFORMS, inputs, expected, 1e-5)


def warp_boxes_row():
    def move(*inputs):
        return WARP_BOXES(*inputs, tf.constant(0.5), box_format="xywh", erase=True)[0]

    boxes = np.float32([[[1, 2, 3, 4], [7, 0, 2, 2], [8, 0, 3, 2], [-1, -1, -1, -1]]])
    right = np.float32([image_reference.identity_but(t2=-1.5)])
    expected = np.array([[[2.5, 2, 3, 4], [8.5, 0, 1.5, 2], [0, 0, 0, 0], [-1, -1, -1, -1]]])
    inputs = boxes, right, np.int32([[8, 10]]), np.int32([8, 10])
    return Row("WarpBoxes", lambda: move, inputs, expected, 1e-5)


class TwoSteps(tf.Module):
    def __init__(self, optimizer, weights, indices, first_slot=3):
        self.first_slot = first_slot
        self.variable = tf.Variable(weights)
        optimizer.build([self.variable])
        self.state = [variable.value for variable in optimizer.variables]
        self.step = lambda values: optimizer.apply(
            [values if indices is None else tf.IndexedSlices(values, tf.constant(indices))],
            [self.variable],
        )

    def __call__(self, weights, first_gradient, second_gradient):
        self.variable.assign(weights)
        # So that every call gives the same result.
        for variable in [self.state[0], *self.state[self.first_slot :]]:
            variable.assign(tf.zeros_like(variable))
        self.step(first_gradient)
        self.step(second_gradient)
        return self.variable.read_value()


def sampler_row(sampler, dtype, tolerance, sparse=False, **options):
    weights, *gradients = RNG.uniform(0.1, 1, (3, 99, 101)).astype(dtype)
    settings = {"learning_rate": 2.0**-6, "data_size": 10, "prior_stddev": 2.0, "seed": 8}
    indices = RNG.integers(0, 99, 99) if sparse else None
    expected = sampler_reference.steps(
        sampler,
        weights,
        [sampler_reference.densified(g.shape, g, indices) if sparse else g for g in gradients],
        touched=[indices] * 2 if options.get("lazy_sparse") else None,
        **settings,
    )
    return Row(
        f"{'Sparse' * sparse}Apply{sampler}",
        lambda: TwoSteps(getattr(optimizers, sampler)(**settings, **options), weights, indices),
        (weights, *gradients),
        expected,
        tolerance,
    )


def fused_update_row():
    weights, *gradients = RNG.uniform(0.1, 1, (3, 299, 301)).astype(np.float32)
    scale = 0.25 * 3 / np.linalg.norm(np.float64(gradients), axis=(1, 2))
    velocity = -scale[0] * gradients[0]
    expected = weights + velocity + (0.5 * velocity - scale[1] * gradients[1])

    def make():
        optimizer = optimizers.fuse(keras.optimizers.SGD(0.25, 0.5, clipnorm=3.0))
        return TwoSteps(optimizer, weights, None, first_slot=2)

    return Row("ApplyFusedUpdate", make, (weights, *gradients), expected, 1e-6)


def schedule_row():
    parents = tree_reference.random_forest(RNG, [9, 1, 20])
    expected = tree_reference.schedule(parents, "up")
    return Row(
        "TreeSchedule",
        lambda: lambda p: tf.stack(trees.schedule(p)[1:]),
        (parents,),
        expected,
        0,
    )


def tree_lstm_row(cell, sizes, gradient=False):
    """Large enough for two threads to share it. The gradient is that of the bias."""
    parents = tree_reference.random_forest(RNG, sizes, arity=2)
    weights = tree_reference.random_weights(RNG, 90, 40, 1 + (cell == "nary"))
    x, direction = RNG.normal(size=(len(parents), 90)), RNG.normal(size=(2, 160))
    kernel, recurrent, bias = (value.astype(np.float32) for value in weights)

    def states(x, parents):
        own = tf.constant(bias)
        with tf.GradientTape() as tape:
            tape.watch(own)
            h, _ = lstm(x, parents, kernel, recurrent, own, cell=cell, leaf_inputs_only=False)
        return tf.linalg.matvec(np.float32(direction), tape.gradient(h, own)) if gradient else h

    def reference(bias):
        return tree_reference.lstm(cell, x, parents, *weights[:2], bias)[0]

    expected = reference(weights[2])
    if gradient:
        expected = np.array(
            [tree_reference.derivative(reference, weights[2], d).sum() for d in direction]
        )
    inputs, op = (x.astype(np.float32), parents), "TreeLSTM" + "Grad" * gradient
    return Row(op, lambda: states, inputs, expected, 2e-3 if gradient else 1e-5)


def fused_row(gradient):
    x, bias, scale = RNG.normal(size=(400, 300)), RNG.normal(size=300), np.array(0.7)
    expected = np.tanh(x + bias)

    def make():
        fused = elementwise.fuse(lambda x, bias, scale: tf.tanh(x + bias) * scale)

        def of_bias(*inputs):
            with tf.GradientTape() as tape:
                tape.watch(inputs[1])
                output = fused(*inputs)
            return tape.gradient(output, inputs[1])

        return of_bias if gradient else fused

    expected = scale * ((1 - expected**2).sum(0) if gradient else expected)
    return Row("FusedElementwise", make, (x, bias, scale), expected, 1e-10, xla_fuses=True)


def c_function_row():
    a, b = np.random.default_rng(1).normal(size=(2, 400, 300)).astype(np.float32)
    return Row("CFunction", lambda: c_ops.product, (a, b[0]), a * b[0], 0)


def layer_row(case, *further_ops):
    """The first output, and then the gradient of the first input."""
    wide, result = layer_reference.widened(case.inputs), case.expected[0]
    upstream = np.cos(np.arange(result.size, dtype=np.float32)).reshape(result.shape)

    def both_passes(x):
        x, *others = tf.ensure_shape(x, wide[0].shape), *map(tf.constant, case.inputs[1:])
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = case.run(x, *others)[0]
        gradient = tf.convert_to_tensor(tape.gradient(y, x, tf.constant(upstream)))
        return tf.concat([tf.reshape(y, [-1]), tf.reshape(gradient, [-1])], 0)

    slopes = [
        layer_reference.slope(lambda *x: case.reference(*x)[:1], wide, [upstream], 0, direction)
        for direction in np.eye(wide[0].size).reshape(-1, *wide[0].shape)
    ]
    expected = np.concatenate([result.ravel(), slopes])
    return Row(
        case.name, lambda: both_passes, (case.inputs[0],), expected, 1e-4, False, further_ops
    )


def layer_rows():
    rng = np.random.default_rng(4)
    cases = [make(rng, layer_cases.SMALL) for make in layer_cases.ALL]
    return {
        **{x.name: layer_row(x, *{f"{x.name}Grad"} & DECLARED.keys()) for x in cases},
        "dense_cross_entropy": layer_row(
            layer_cases.dense_entropy(rng), "FastDenseCrossEntropyGrad"
        ),
    }


# XLA fuses multiplications with additions, which moves a coordinate by a float32 step or two.
ROWS = {
    "transform_bilinear_float32": warp_row("bilinear", "constant", np.float32, 3, 0.01),
    "transform_bilinear_uint8": warp_row("bilinear", "reflect", np.uint8, 4, 1.01),
    "transform_bilinear_int64": warp_row("bilinear", "nearest", np.int64, 2, 1.01),
    "transform_nearest_float16": warp_row("nearest", "wrap", np.float16, 1, 0),
    "rotate": rotate_row(),
    "translate": translate_row(),
    "transform_bicubic_float64": warp_row("bicubic", "mirror", np.float64, 2, 0.01),
    "transform_antialiased": antialias_row(),
    "random_transforms": random_transforms_row(),
    "augment_images": Row(*augmenting.contract_row()),
    "warp_boxes": warp_boxes_row(),
    "resampler": resampler_row(),
    **filter_contract.rows(Row),
    "transform_gradient_by_images": warp_gradient_row(0, 1e-3),
    "transform_gradient_by_transforms": warp_gradient_row(1, 30),  # Of values up to 1e6.
    "transform_gradient_by_fill": warp_gradient_row(2, 1e-2),
    "resampler_gradient_by_images": resampler_gradient_row(0),
    "resampler_gradient_by_points": resampler_gradient_row(1),
    "psgld_float32": sampler_row("PSGLD", np.float32, 1e-6),
    "psgld_float64": sampler_row("PSGLD", np.float64, 3e-7),
    "psgld_float16": sampler_row("PSGLD", np.float16, 2e-3),
    "sgld": sampler_row("SGLD", np.float32, 1e-6),
    "sghmc": sampler_row("SGHMC", np.float32, 1e-6),
    "psgld_sparse": sampler_row("PSGLD", np.float32, 1e-5, sparse=True),
    "psgld_lazy": sampler_row("PSGLD", np.float32, 1e-6, sparse=True, lazy_sparse=True),
    "sgld_lazy": sampler_row("SGLD", np.float64, 3e-7, sparse=True, lazy_sparse=True),
    "sghmc_sparse": sampler_row("SGHMC", np.float32, 1e-6, sparse=True),
    "fused_update": fused_update_row(),
    "fused": fused_row(gradient=False),
    "fused_gradient": fused_row(gradient=True),
    "c_function": c_function_row(),
    **layer_rows(),
    **crf_contract.rows(Row),
    "tree_schedule": schedule_row(),
    "child_sum_tree_lstm": tree_lstm_row("child_sum", [8] * 20),
    "nary_tree_lstm_gradient": tree_lstm_row("nary", [8] * 20, gradient=True),
    "top_down_tree_lstm_gradient": tree_lstm_row("top_down", [200], gradient=True),
}
# For what is decided once for an op, whatever its options.
FOR_EACH_OP = dict({row.op: (name, row) for name, row in ROWS.items()}.values())
