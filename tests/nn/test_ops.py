"""Each op and its gradients against NumPy in float64."""

import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from tests.graphs import op_types
from tests.nn import cases, reference
from tf_plugin import raw_ops

pytestmark = pytest.mark.kernel
every_op = pytest.mark.parametrize("make", cases.ALL, ids=lambda make: make.__name__)
PLAIN = {"strides": [1, 1], "dilations": [1, 1], "groups": 1, "taps": [3, 3]}
# Each crosses the limit of a block, a patch or a part of a sum.
LARGE = [
    (cases.dense, {"shape": [130, 700, 530]}),
    (cases.dense, {"shape": [3300, 128, 20]}),
    (cases.dense, {"shape": [1, 3500, 300]}),
    (cases.dense, {"shape": [5, 2100, 9]}),
    (cases.convolution, {"shape": [9, 20, 21, 25, 24], **PLAIN}),
    (cases.convolution, {"shape": [9, 20, 21, 12, 24], **PLAIN}),
    (cases.convolution, {"shape": [21, 3, 5, 128, 270], **PLAIN}),
    (cases.convolution, {"shape": [5, 9, 11, 140, 250], **PLAIN}),
    (cases.convolution, {"shape": [1, 3, 3, 300, 260], **PLAIN, "strides": [2, 2]}),
    (cases.convolution, {"shape": [3, 2, 600, 3, 8], **PLAIN, "dilations": [1, 300]}),
    (cases.convolution, {"shape": [2, 19, 17, 40, 9], **PLAIN, "taps": [1, 1], "same": True}),
    (cases.convolution, {"shape": [4, 30, 30, 1, 1], **PLAIN, "groups": 87, "strides": [2, 2]}),
    (cases.batch_norm, {"shape": [5001, 37]}),
    (cases.cross_entropy, {"shape": [9, 5003]}),
    (cases.attention, {"shape": [1, 2, 300, 530, 9, 20]}),
    (cases.attention, {"shape": [1, 1, 110, 2100, 4, 3]}),
    (cases.recurrence, {"shape": [101, 17, 9]}),
    (cases.recurrence, {"shape": [3, 2, 270]}),
]


def check(case, rng):
    tensors, wide = [*map(tf.constant, case.inputs)], reference.widened(case.inputs)
    floats = [i for i, x in enumerate(case.inputs) if x.dtype == np.float32 and x.size]
    with tf.GradientTape() as tape:
        tape.watch([tensors[i] for i in floats])
        outputs = case.run(*tensors)
    described = f"{[x.shape for x in case.inputs]} {case.options}"
    for ours, theirs in zip(outputs, case.expected, strict=True):
        assert ours.shape == theirs.shape, described
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=3e-5, err_msg=described)
    upstream = [cases.normal(rng, *y.shape) for y in outputs]
    if "activation" in case.options:  # At a kink, rounding decides the slope.
        before = case.function(*wide, **case.options | {"activation": "none"})[0]
        upstream[0] *= np.abs(np.abs(before - 3) - 3) > 1e-4
    gradients = tape.gradient(outputs, [tensors[i] for i in floats], [*map(tf.constant, upstream)])
    gradients = map(tf.convert_to_tensor, gradients)
    for place, gradient in zip(floats, gradients, strict=True):
        direction = rng.standard_normal(gradient.shape)
        expected = reference.slope(case.reference, wide, upstream, place, direction)
        ours, size = np.sum(gradient.numpy() * direction), np.linalg.norm(gradient.numpy())
        assert ours == pytest.approx(expected, abs=1e-4 * float(size + 1)), f"{place}: {described}"


@every_op
def test_random_shapes(make, form):
    rng = np.random.default_rng(0)
    for _ in range(4 if form == "portable" else 60 if make is cases.convolution else 25):
        check(make(rng, cases.SMALL if form == "portable" else cases.TAILS), rng)


@pytest.mark.parametrize(("make", "options"), LARGE)
def test_shapes_of_many_blocks(make, options):
    rng = np.random.default_rng(1)
    for _ in range(2):
        check(make(rng, **options), rng)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (cases.dense, {"shape": [0, 5, 3]}),
        (cases.dense, {"shape": [4, 0, 3]}),
        (cases.convolution, {"shape": [0, 5, 5, 3, 4]}),
        (cases.convolution, {"shape": [0, 5, 5, 1, 1], "groups": 4}),
        (cases.pooling, {"batch": 0}),
        (cases.cross_entropy, {"shape": [0, 2, 3]}),
        (cases.attention, {"shape": [0, 2, 3, 4, 5, 6]}),
        (cases.attention, {"shape": [2, 2, 0, 4, 5, 6]}),
        (cases.recurrence, {"shape": [0, 3, 4]}),
    ],
)
def test_empty_arrays(make, options):
    rng = np.random.default_rng(2)
    for _ in range(2):
        check(make(rng, **options), rng)


def test_batch_statistics_keep_their_digits_beside_a_large_mean_or_a_first_outlier():
    x = np.random.default_rng(0).standard_normal([40_000, 2]).astype(np.float32) + np.float32(
        [1e4, 0]
    )
    x[0, 1] = 300
    ones = np.ones(2, np.float32)
    _, mean, variance = raw_ops.FastBatchNorm(x=x, scale=ones, bias=ones, residual=[], epsilon=1e-3)
    np.testing.assert_allclose(mean, np.float64(x).mean(0), rtol=1e-6, atol=1e-4)
    np.testing.assert_allclose(variance, np.float64(x).var(0), rtol=2e-5)


def test_the_first_of_equal_inputs_gets_the_gradient_of_their_maximum():
    x = tf.constant(np.random.default_rng(0).integers(0, 2, [2, 7, 6, 9]), tf.float32)
    options = {"window": [3, 2], "strides": [2, 1], "same": True}
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        ours, stock = raw_ops.FastPool(x=x, **options), tf.nn.max_pool2d(x, [3, 2], [2, 1], "SAME")
    np.testing.assert_array_equal(tape.gradient(ours, x), tape.gradient(stock, x))


def test_the_largest_passes_over_a_nan_beside_a_number():
    x = np.float32([np.nan, 1, 2, np.nan, np.nan, np.nan]).reshape(1, 1, 6, 1)
    y = raw_ops.FastPool(x=x, window=[1, 2], strides=[1, 2])
    np.testing.assert_array_equal(np.ravel(y), [1, 2, np.nan])


@pytest.mark.parametrize("shape", [[3, 5, 4, 7], [2, 300, 3, 9000]])
def test_a_dense_layer_takes_the_gradient_of_its_cross_entropy_in_blocks(shape):
    rng = np.random.default_rng(0)
    *rows, inputs, classes = shape
    given = [cases.normal(rng, *own) for own in ([*rows, inputs], [inputs, classes], [classes])]
    labels, counted = rng.integers(0, classes, rows), rng.random(rows) < 0.8
    weights = cases.normal(rng, *rows)

    def gradients(x, kernel, bias):
        with tf.GradientTape() as tape:
            tape.watch([x, kernel, bias])
            logits = raw_ops.FastDense(x=x, weights=kernel, scale=[], bias=bias, residual=[])
            loss = raw_ops.FastCrossEntropy(logits=logits, labels=labels, counted=counted)[0]
        return tape.gradient(loss, [x, kernel, bias], tf.constant(weights))

    function, tensors = tf.function(gradients), [*map(tf.constant, given)]
    types = op_types(function, *tensors)
    assert "FastDenseCrossEntropyGrad" in types
    assert "FastCrossEntropyGrad" not in types
    x, kernel, bias = reference.widened(given)
    slopes = reference.special.softmax(x @ kernel + bias, -1) - (
        labels[..., None] == range(classes)
    )
    slopes *= (weights * counted)[..., None]
    expected = slopes @ kernel.T, np.tensordot(x, slopes, [(0, 1)] * 2), slopes.sum((0, 1))
    for ours, theirs in zip(function(*tensors), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=3e-5)


@every_op
def test_second_derivatives_are_those_of_the_portable_form(make):
    case = make(np.random.default_rng(3), cases.SMALL)
    tensors = [*map(tf.constant, case.inputs)]
    floats = [x for x in tensors if x.dtype == tf.float32 and x.shape.num_elements()]

    def second_derivatives():
        with tf.GradientTape() as outer:
            outer.watch(floats)
            with tf.GradientTape() as inner:
                inner.watch(floats)
                total = sum(tf.reduce_sum(tf.sin(y)) for y in case.run(*tensors))
            penalty = sum(tf.reduce_sum(tf.square(g)) for g in inner.gradient(total, floats))
        return [*map(tf.convert_to_tensor, outer.gradient(penalty, floats))]

    with tf_plugin.portable():
        expected = second_derivatives()
    for ours, theirs in zip(second_derivatives(), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4 * np.abs(theirs).max() + 1e-5)
