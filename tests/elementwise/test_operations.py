"""Each op of the table, against TensorFlow's own and against higher precision."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from scipy import special

from tests.graphs import op_types
from tf_plugin import raw_ops
from tf_plugin._regions.table import TABLE
from tf_plugin.elementwise import fuse

SPELT = {
    "leaky_relu": lambda x, y: tf.nn.leaky_relu(x, 0.3) + y,
    "where": lambda x, y, z: tf.where(x > y, y, z),
    "logical_and": lambda x, y: (x > 0) & (y > 0),
    "logical_or": lambda x, y: (x > 0) | (y > 0),
    "logical_not": lambda x: ~(x > 0),
    "broadcast_like": lambda x, y: tf.ones_like(x) + tf.zeros_like(y),
    "stop_gradient": lambda x: tf.stop_gradient(x) * x,
}
STOCK = {
    name: SPELT.get(name) or getattr(tf.math, name, None) or getattr(tf.nn, name)
    for name in TABLE
    if name not in ("sum_to", "to_float16", "to_bfloat16")
}
ARITIES = sorted({TABLE[name].arity for name in STOCK})


def ops_on_a_grid(arity, values):
    """The ops with that many operands, and every choice of the values for those."""
    names = [name for name in STOCK if TABLE[name].arity == arity]
    return names, np.array(list(itertools.product(values, repeat=arity))).T


def side_by_side(names):
    """One function that gives each op its own operands, so that each is a region of its own."""
    return tf.autograph.experimental.do_not_convert(
        lambda operands: {name: STOCK[name](*operands[name]) for name in names}
    )


def value_and_gradients(function, inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = function(*inputs)
    if output.dtype == tf.bool:
        return [output]
    return [output, *tape.gradient(output, inputs, unconnected_gradients="zero")]


@pytest.mark.kernel
@pytest.mark.parametrize("arity", ARITIES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(tf.float32, 2e-6), (tf.float64, 1e-14)])
def test_special_values_are_as_in_tensorflow(arity, dtype, tolerance):
    sizes = [0.0, 0.3, 1, 200, 1e30, np.inf]
    names, grid = ops_on_a_grid(arity, [*sizes, *np.negative(sizes), 2, 2.5, -3, 7, np.nan])
    inputs = [tf.constant(x, dtype) for x in grid]
    for name, result in fuse(side_by_side(names))(dict.fromkeys(names, inputs)).items():
        actual, expected = result.numpy(), STOCK[name](*inputs).numpy()
        if name == "erf":  # TensorFlow gives NaN for infinities in float64.
            expected = special.erf(inputs[0])
        np.testing.assert_allclose(actual, expected, tolerance, 1e-37, err_msg=name)
        # For these, TensorFlow's sign of zero depends on the length of the tensor.
        if name not in ("maximum", "minimum", "relu", "relu6"):
            signs = (np.signbit(x[expected == 0]) for x in (actual, expected))
            np.testing.assert_array_equal(*signs, err_msg=name)


def values_and_gradients(function, operands, upstream=None):
    """For each op of `side_by_side`, its value and then its gradients."""
    with tf.GradientTape() as tape:
        tape.watch(operands)
        values = function(operands)
    floats = [value for value in values.values() if value.dtype.is_floating]
    seeds = None if upstream is None else [upstream] * len(floats)
    gradients = tape.gradient(floats, operands, seeds, "zero")
    return {name: [value, *gradients[name]] for name, value in values.items()}


@pytest.mark.parametrize("arity", ARITIES)
def test_gradients_are_as_in_tensorflow_and_so_is_the_portable_form(arity):
    names, grid = ops_on_a_grid(arity, [0.0, 0.3, -0.3, -1.5, 2, 6, 7])
    operands = {name: list(map(tf.constant, grid)) for name in names}
    fused = fuse(side_by_side(names))
    replaced = {op for name in names for op in TABLE[name].raw_ops.split()}
    left = {"OnesLike", "ZerosLike", "Sigmoid"}  # A loss finds its logits through that last op.
    assert replaced & set(op_types(fused, operands)) <= left
    traced = tf.function(lambda x: values_and_gradients(fused, x), autograph=False)
    graph = traced.get_concrete_function(operands)
    expected = values_and_gradients(side_by_side(names), operands)
    for actual in (graph(operands), tf.function(lambda x: graph(x), jit_compile=True)(operands)):
        for name in names:
            start = int(name == "pow")  # The slope of x**0 at 0 is 0, where TensorFlow gives NaN.
            for ours, theirs in zip(actual[name], expected[name], strict=True):
                np.testing.assert_allclose(ours[start:], theirs[start:], 1e-11, 1e-15, err_msg=name)


LONG = np.longdouble
BOUNDS = {
    "exp": (2, np.exp),
    "expm1": (3, np.expm1),
    "log": (2, np.log),
    "log1p": (3, np.log1p),
    "sin": (4, np.sin),
    "cos": (4, np.cos),
    "atan": (4, np.arctan),
    "sinh": (3, np.sinh),
    "cosh": (3, np.cosh),
    "tanh": (7, np.tanh),
    "sigmoid": (4, lambda x: 1 / (1 + np.exp(-x))),
    "softplus": (4, lambda x: np.logaddexp(x, 0)),
    "erf": (3, lambda x: special.erf(x.astype(float))),
    "erfc": (8, lambda x: special.erfc(x.astype(float))),
}
# SciPy's erf is only float64, so that is left to the C++ tests.
MEASURABLE = [(name, np.float32) for name in BOUNDS]
MEASURABLE += [(name, np.float64) for name in BOUNDS if "erf" not in name]


@pytest.mark.kernel
@pytest.mark.parametrize(("name", "dtype"), MEASURABLE)
def test_error_bounds(name, dtype):
    rng, (bound, exact), info = np.random.default_rng(0), BOUNDS[name], np.finfo(dtype)
    sizes = np.exp(
        [rng.uniform(-8, 7, 100_000), rng.uniform(*np.log([info.tiny, info.max]), 100_000)]
    )
    x = (sizes * rng.choice([-1, 1], sizes.shape)).astype(dtype)
    with np.errstate(all="ignore"):
        expected = exact(x.astype(LONG))
        normal = (np.abs(expected) >= 2 * info.tiny) & (np.abs(expected) <= info.max)
    x, expected = x[normal], expected[normal]
    error = np.abs(fuse(STOCK[name])(x).numpy() - expected) / np.spacing(
        np.abs(expected).astype(dtype)
    )
    assert error.max() <= bound, x[error.argmax()]


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_atan2_keeps_its_bound(dtype):
    rng = np.random.default_rng(0)
    y, x = (rng.normal(size=(2, 100_000)) * np.exp(rng.uniform(-9, 9, (2, 100_000)))).astype(dtype)
    expected = np.arctan2(y.astype(LONG), x.astype(LONG))
    error = np.abs(fuse(lambda y, x: -tf.atan2(y, x))(y, x).numpy() + expected)
    assert (error / np.spacing(np.abs(expected).astype(dtype))).max() <= 5


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pow_keeps_its_bound_up_to_overflow(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    logs = rng.uniform(-1, 1, (3, 50_000)) * [[1e-3], [1], [np.log(info.max)]]
    x = np.exp(logs).astype(dtype)
    y = (rng.uniform(-0.9, 0.9, x.shape) * np.log(info.max) / logs).astype(dtype)
    expected = np.power(x.astype(LONG), y.astype(LONG))
    normal = (expected >= 2 * info.tiny) & (expected <= info.max) & (x >= info.tiny)
    error = np.abs(fuse(lambda x, y: x**y)(x, y).numpy() - expected)[normal]
    assert (error / np.spacing(expected[normal].astype(dtype))).max() <= 4


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floormod_is_exact(dtype):
    rng = np.random.default_rng(0)
    x, y = (rng.normal(size=(2, 100_000)) * np.exp(rng.uniform(-20, 20, (2, 100_000)))).astype(
        dtype
    )
    x[::2] = y[::2] * rng.integers(-99, 99, 50_000)  # Here the quotient rounds either way.
    np.testing.assert_array_equal(fuse(lambda x, y: x % y)(x, y), np.mod(x, y))


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ("", "does not start"),
        ("region 3\ninput\noutput 0", "version 3"),
        ("region 2\ninput\nreduce_sum 2 0\noutput 1", "out of range"),
        ("region 2\ninput\nreduce_sum x 0\noutput 1", "a mask"),
        ("region 2\ninput\ndrop_axes 1 0\noutput 1", "only axes of size 1"),
        ("region 1\ninput", "no output"),
        ("region 1\ninput\nzeta 0\noutput 1", "line 3 .*unknown"),
        ("region 1\ninput\nadd 0\noutput 1", "expected 2 operands"),
        ("region 1\ninput\nadd 0 1\noutput 1", "not an earlier value"),
        ("region 1\ninput\noutput -1", "not an earlier value"),
        ("region 1\ninput\nconstant 1.5\noutput 1", "hexadecimal"),
        ("region 1\ninput\ninput\noutput 1", "has 2 inputs"),
        ("region 1\ninput\noutput 0 0", "has 2 outputs"),
        ("region 1\ninput\nclaim 0 a b 0\noutput 0", "only an earlier operation"),
        ("region 1\ninput\nexp 0\nclaim 1 a b 1\noutput 1", "not an earlier value"),
        ("region 1\ninput\né\noutput 0", "ASCII"),
    ],
)
def test_the_kernel_checks_its_region(region, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        raw_ops.FusedElementwise(
            inputs=[tf.ones(2)], T=tf.float32, Tout=[tf.float32], region=region
        )


def test_the_kernel_checks_types_and_shapes():
    def add(*inputs):
        region = "region 1\ninput\ninput\nadd 0 1\noutput 2"
        return raw_ops.FusedElementwise(
            inputs=inputs, T=tf.float64, Tout=[tf.float64], region=region
        )

    with pytest.raises(tf.errors.InvalidArgumentError, match="type T or bool"):
        add(tf.ones(2), tf.ones(2))
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"Incompatible shapes: \[2\] vs. \[3\]"
    ):
        add(tf.ones(2, tf.float64), tf.ones(3, tf.float64))
