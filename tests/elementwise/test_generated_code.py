"""Generated code gives the interpreter's bits, and is made once for each broadcast pattern."""

import itertools
import os
import random

import numpy as np
import pytest
import tensorflow as tf

from tests.elementwise import engines
from tests.processes import run_python
from tf_plugin._regions import compiler, native_op
from tf_plugin._regions.program import Program
from tf_plugin._regions.table import SHAPE_OPS, TABLE
from tf_plugin.elementwise import fuse

OPS = [name for name in TABLE if name not in SHAPE_OPS]
SPECIALS = [0.0, -0.0, 0.5, -1, 1, 2, 3, -2.5, 41, -90, 7e4, 1e7, 1e30, np.inf, -np.inf, np.nan]
SEEDS = range(int(os.environ.get("TF_PLUGIN_FUZZ_REGIONS", 40)))


def as_float64(x):
    with np.errstate(invalid="ignore"):
        return np.asarray(x.numpy() if tf.is_tensor(x) else x).astype(np.float64)


def assert_same_bits(actual, expected, message=""):
    for ours, theirs in zip(actual, expected, strict=True):
        ours, theirs = as_float64(ours), as_float64(theirs)
        np.testing.assert_array_equal(ours, theirs, message, strict=True)
        np.testing.assert_array_equal(*(np.signbit(x[x == 0]) for x in (ours, theirs)), message)


def apply(name, *operands):
    count = TABLE[name].truth_operands
    first, *rest = *(x("greater", 0) for x in operands[:count]), *operands[count:]
    return first(name, *rest)


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
def test_each_op(dtype):
    rng = np.random.default_rng(0)
    grid = np.array(list(itertools.product(SPECIALS, repeat=3))).T
    drawn = rng.normal(size=(3, 3001)) * np.exp(rng.uniform(-6, 6, (3, 3001)))
    inputs = [tf.constant(x, dtype) for x in np.hstack([grid, drawn])]
    for name in OPS:
        program = Program()
        operands = [program.input() for _ in inputs][: TABLE[name].arity]
        text = program.encode([apply(name, *operands).index], {})
        assert_same_bits(*engines.run_both(text, inputs, [dtype], dtype), name)


def random_case(seed, names, specials):
    """A program, its outputs, and inputs that broadcast. Sums are of whole numbers, so exact."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    full = [rng.choice([1, 2, 3, 17, 40]) for _ in range(rng.randint(0, 2))]
    full.append(rng.choice([0, 1, 3, 8, 15, 16, 31, 32, 33, 64, 97, 700]))
    dtype = rng.choice([tf.float32, tf.float32, tf.float64])
    stored = [dtype, dtype, tf.bool, *[tf.float16, tf.bfloat16] * (dtype == tf.float32)]
    program, inputs, values = Program(), [], []
    for _ in range(rng.randint(1, 4)):
        shape = [size if rng.random() < 0.75 else 1 for size in full]
        shape = shape[rng.choice([0, 0, 0, 1, 3]) :]
        array = numbers.normal(size=shape) * 3
        array = np.where(numbers.random(shape) < 0.02, numbers.choice(specials, shape), array)
        inputs.append(tf.cast(array, rng.choice(stored)))
        values.append((program.input(), len(shape)))
    for _ in range(rng.randint(1, 14)):
        (x, rank), draw = rng.choice(values[-4:]), rng.random()
        if draw < 0.3:
            axes, (other, other_rank) = rng.randrange(1 << rank), rng.choice(values)
            whole = (x("minimum", 9)("maximum", -9) * 4)("round") + 0
            reduced = whole.along(rng.choice(["reduce_sum", "reduce_max", "reduce_min"]), axes)
            choices = [
                (reduced, rank),
                (reduced.along("drop_axes", axes).along("insert_axes", axes), rank),
                (reduced * x.along("axes_size", axes), rank),
                (whole("sum_to", other), other_rank),
                (x("broadcast_like", other), max(rank, other_rank)),
            ]
            values.append(rng.choice(choices))
        else:
            name, constant = rng.choice(names), (program.constant(rng.choice([2, 0.5, -3])), 0)
            operands = [(x, rank), *rng.choices([*values, constant], k=TABLE[name].arity - 1)]
            values.append((apply(name, *(v for v, _ in operands)), max(r for _, r in operands)))
    outputs = [value.index for value, _ in (values[-1], *rng.choices(values, k=rng.randint(0, 3)))]
    return program, outputs, inputs, rng.choices(stored, k=len(outputs)), dtype


@pytest.mark.kernel
@pytest.mark.parametrize("seed", SEEDS)
def test_random_regions_against_the_interpreter(seed):
    program, outputs, inputs, dtypes, dtype = random_case(seed, OPS, SPECIALS)
    text = program.encode(outputs, {})
    assert_same_bits(*engines.run_both(text, inputs, dtypes, dtype), text)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_plans_against_stock_ops_with_inputs_that_may_be_overwritten(seed):
    exact = ["add", "subtract", "abs", "negative", "greater", "where"]
    program, outputs, inputs, dtypes, dtype = random_case(seed, exact, [0.0, 1.0])
    text = program.encode(outputs, {})
    expected = list(map(tf.cast, native_op.portable(program, outputs, inputs, dtype), dtypes))

    def on_copies(*inputs):
        copies = [tf.roll(x, 0, 0) if x.shape.rank else x for x in inputs]
        return engines.run(text, copies, dtypes, dtype)

    generated = tf.function(on_copies, autograph=False)(*inputs)
    with engines.interpreted():
        interpreted = tf.function(on_copies, autograph=False)(*inputs)
    for ours, theirs in zip([*generated, *interpreted], expected * 2, strict=True):
        ours, theirs = as_float64(ours), as_float64(theirs)
        np.testing.assert_array_equal(ours, theirs, text, strict=True)


@pytest.fixture
def modules(monkeypatch):
    """The modules that are compiled during the test."""
    assert compiler._obstacle() is None
    built, build = [], compiler._build
    monkeypatch.setattr(compiler, "_build", lambda module: built.append(module) or build(module))
    return built


def test_a_new_shape_compiles_nothing_and_a_new_pattern_does(modules):
    fused = fuse(lambda x, bias: tf.nn.softmax(x * 1.2345 + bias))
    fused(tf.ones([4, 3]), tf.ones(3))
    count = len(modules)
    assert count > 0
    for shape in [(5, 3), (1000, 3), (7, 513), (300, 64), (6, 5, 40)]:
        result = fused(tf.ones(shape), tf.ones(shape[-1]))
        np.testing.assert_allclose(result, 1 / shape[-1], rtol=1e-6)
    assert len(modules) == count
    fused(tf.ones([4, 3]), tf.ones([4, 1]))
    assert len(modules) > count


def test_a_huge_region_is_interpreted_and_says_so(modules):
    def function(x):
        for _ in range(250):
            x = tf.sin(x)
        return x

    fused, x = fuse(function), tf.range(9.0)
    np.testing.assert_allclose(fused(x), function(x), rtol=1e-4)
    assert not modules
    assert "Region 1: run by the interpreter, because it is too large" in repr(fused.explain(x))


SCRIPT = """
import sys
import tensorflow as tf, tf_plugin
assert "llvmlite" not in sys.modules
{}
fused = tf_plugin.elementwise.fuse(lambda x: x * x + 1)
assert fused(tf.range(3.0)).numpy().tolist() == [1, 2, 5]
print(fused.explain(tf.range(3.0)))
"""


@pytest.mark.slow
def test_it_can_be_switched_off():
    result = run_python("-c", SCRIPT.format(""), TF_PLUGIN_CODEGEN="0")
    assert "the interpreter, because TF_PLUGIN_CODEGEN is 0" in result.stdout


@pytest.mark.slow
def test_without_llvmlite_it_interprets_and_warns():
    result = run_python("-c", SCRIPT.format("sys.modules['llvmlite'] = None"))
    assert "the interpreter, because llvmlite" in result.stdout
    assert "Fused regions are interpreted" in result.stderr
