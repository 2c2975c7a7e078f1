"""No input crashes the process, threads do not disturb each other, and nothing leaks."""

import concurrent.futures
import ctypes
import os

import numpy as np
import pytest
import tensorflow as tf

from tests.contract.calls import call, large_calls, valid_calls, variables_of
from tf_plugin import image, raw_ops
from tf_plugin._native import DECLARED

every_op = pytest.mark.parametrize("name", raw_ops.__all__)
CHOICES = {
    "interpolation": ["nearest", "bilinear", "bicubic", "other"],
    "fill_mode": ["constant", "nearest", "reflect", "wrap", "mirror"],
    "with_respect_to": ["images", "positions", "fill_value"],
    "cell": ["child_sum", "nary", "top_down", "lstm", "gru_reset_after"],
}


def spoiled(rng, value):
    """With another rank, size, dtype or content."""
    array = np.array(value.numpy() if isinstance(value, tf.Variable) else value)
    shape, axis, way = list(array.shape), rng.integers(max(array.ndim, 1)), rng.integers(8)
    if array.dtype == object and way > 1:  # Strings, cut short or not.
        array = np.array([text[: rng.integers(99)] for text in array], object)
    elif way == 0:
        array = array[..., None] if rng.random() < 0.5 or not array.size else array.ravel()[0]
    elif way == 1 and shape:
        shape[axis] = rng.choice([0, 1, 2, 9])
        array = np.resize(array, shape)
    elif way == 2:
        array = array.astype(rng.choice(["uint8", "int32", "int64", "float16", "float64", "bool"]))
    elif way == 3 and len(shape) > 1:  # Huge, yet empty.
        # Not a batch of 2^31, whose output a large machine would really compute.
        shape[axis - 1], shape[axis] = 0, rng.choice([2**31 - 1, 2**31, 2**40]) if axis else 2**40
        array = np.zeros(shape, array.dtype) if np.prod(np.float64(shape) + 1) < 2**58 else array
    elif way == 4:
        array = np.resize(array, (1,) * 9)
    else:
        real = array.dtype.kind == "f"
        extremes = (
            [np.nan, np.inf, -np.inf, 3e38, -1e20, 0]
            if real
            else [-(2**31), -3, -2, -1, 0, 1, 3, 9]
        )
        array = np.where(rng.random(shape) < 0.6, rng.choice(extremes, shape), array).astype(
            array.dtype
        )
        if not real and way == 7:
            array = np.full(shape, 2**31 - 1).astype(array.dtype)
    return tf.Variable(array) if isinstance(value, tf.Variable) else tf.constant(array)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@every_op
def test_a_spoiled_call_works_or_raises_and_then_changes_nothing(name):
    rng, valid, outcomes = np.random.default_rng(0), valid_calls()[name], set()
    for _ in range(400):
        values = tf.nest.flatten(valid)
        numeric = [i for i, x in enumerate(values) if not isinstance(x, str | tf.DType)]
        for index in rng.permutation(numeric)[: rng.integers(1, 4)]:
            values[index] = spoiled(rng, values[index])
        arguments = tf.nest.pack_sequence_as(valid, values)
        arguments |= {key: str(rng.choice(CHOICES[key])) for key in CHOICES if key in valid}
        if "images" in valid:
            arguments["fill_mode"] = str(rng.choice(CHOICES["fill_mode"]))
        before = [variable.numpy() for variable in variables_of(arguments)]
        try:
            call(name, arguments)
            outcomes.add("works")
        except (tf.errors.OpError, TypeError, ValueError):
            outcomes.add("raises")
            np.testing.assert_equal(
                [variable.numpy() for variable in variables_of(arguments)], before
            )
    assert outcomes == {"works", "raises"}


@every_op
@pytest.mark.parametrize(("calls", "count"), [(valid_calls, 200), (large_calls, 24)])
def test_many_threads_give_what_one_does(name, calls, count):
    # Each op takes one of the two sizes under XLA, which has no strings.
    is_its_turn = raw_ops.__all__.index(name) % 2 == (calls is large_calls)
    jit_compile = is_its_turn and not DECLARED[name].reads_text
    alone, shared = calls()[name], calls()[name]
    # Every step is the same, so their order does not matter.
    expected = [call(name, alone) for _ in range(count + 1)][-1]
    function = tf.function(lambda: call(name, shared), jit_compile=jit_compile)
    function.get_concrete_function()
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = [*pool.map(lambda _: function(), range(count)), function()]
    for result in results[-1:] if variables_of(shared) else results:
        for ours, theirs in zip(result, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-6)


def test_a_refused_step_under_xla_leaves_the_variables_whole():
    arguments = valid_calls()["SparseApplyPSGLD"]
    step = tf.function(
        lambda rows: call("SparseApplyPSGLD", {**arguments, "indices": [rows]}), jit_compile=True
    )
    before = [value.numpy() for value in step(tf.constant([0, 1]))]
    with pytest.raises(tf.errors.InvalidArgumentError, match="indices"):
        step(tf.constant([0, 3]))
    np.testing.assert_equal([variable.numpy() for variable in variables_of(arguments)], before)


def test_a_variable_in_two_roles_is_refused_under_xla():
    arguments = valid_calls()["ApplyPSGLD"]
    arguments["mean_square"] = arguments["var"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="the same variable"):
        tf.function(lambda: call("ApplyPSGLD", arguments), jit_compile=True)()


def test_a_large_output_is_not_reused_while_it_is_held():
    ones = np.ones((300, 300), np.float32)
    held = [memoryview(image.rotate(ones, 0.0)), image.rotate(ones * 2, 0.0)]
    later = [image.rotate(ones * k, 0.0) for k in (3, 4, 5)]
    np.testing.assert_array_equal([*held, *later], [ones * k for k in range(1, 6)])


class MallocInfo(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_uint) for name in ["a", "b", "c", "d", "mapped", "f", "g", "used", "i", "j"]
    ]


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize(("make_calls", "count"), [(valid_calls, 1_000), (large_calls, 40)])
@pytest.mark.slow
def test_many_steps_leak_nothing(jit_compile, make_calls, count):
    calls, mallinfo = make_calls(), ctypes.CDLL(None).mallinfo
    mallinfo.restype = MallocInfo
    calls = {
        name: x
        for place, (name, x) in enumerate(calls.items())
        if not (jit_compile and DECLARED[name].reads_text)
        # The ops of layers share their way through XLA, so a few stand for all there.
        and not (jit_compile and name.startswith("Fast") and place % 4)
    }

    @tf.function(jit_compile=jit_compile)
    def run(steps):
        total = 0.0
        for _ in tf.range(steps):
            for name, arguments in calls.items():
                # Depending on the loop keeps the calls inside it.
                zero = tf.cast(tf.math.is_inf(total), tf.float32)
                varying = tf.nest.map_structure(
                    lambda x, zero=zero: (
                        x + tf.cast(zero, x.dtype)
                        if isinstance(x, np.ndarray) and x.size > 2 and x.dtype.kind in "fiu"
                        else x
                    ),
                    arguments,
                )
                total += tf.reduce_sum(tf.cast(call(name, varying)[0], tf.float32))
        return total

    steps = tf.constant(count)
    held = []
    for _ in range(10):
        assert np.isfinite(run(steps))
        held.append((info := mallinfo()).used + info.mapped)
    # A leak shows in every run, but the cache grows only in those where more calls overlap than
    # ever before. The bounds are half of what the least leak in each step would make: 32 bytes from
    # malloc, or a block of 128 KB from the cache.
    grown = np.quantile(np.diff(held).astype(np.int32), 0.25)
    assert grown < count * (16 if make_calls is valid_calls else 2**16)


@pytest.mark.skipif("TF_PLUGIN_LARGE_TESTS" not in os.environ, reason="it needs 9 GB")
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_a_batch_of_more_than_2_to_the_31_elements(interpolation):
    one = np.random.default_rng(0).integers(0, 256, (1024, 1024, 3), np.uint8)
    batch = tf.bitwise.bitwise_xor(one, tf.cast(tf.range(700) % 256, tf.uint8)[:, None, None, None])
    assert batch.shape.num_elements() > 2**31
    turned = image.transform(batch, [0, 1, 0, 1, 0, 0, 0, 0], interpolation)
    for index in (0, 682, 683, 699):
        np.testing.assert_array_equal(turned[index], one.transpose(1, 0, 2) ^ np.uint8(index % 256))
