"""The dense ops check their own inputs, and change everything or nothing."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from tests.optimizers import raw, reference
from tf_plugin import raw_ops

INVALID, PRECONDITION = tf.errors.InvalidArgumentError, tf.errors.FailedPreconditionError


def ones(shape=(2, 3), dtype=tf.float32):
    return tf.Variable(tf.ones(shape, dtype))


def assert_refused(error, message, change):
    """`change` returns new arguments, given two variables and their mean squares."""
    variables, mean_squares = [ones(), ones()], [ones(), ones()]
    with pytest.raises(error, match=message):
        raw.apply(variables, mean_squares, [tf.ones([2, 3])] * 2, **change(variables, mean_squares))
    np.testing.assert_array_equal(variables + mean_squares, np.ones((4, 2, 3)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, np.nan) for name in list(raw.UNIT_NOISE)[:6]),
        *((name, -1) for name in [*list(raw.UNIT_NOISE)[:6], "step"]),
        *((name, [1]) for name in raw.UNIT_NOISE),
        *((name, 0) for name in ("data_size", "prior_stddev", "epsilon", "freeze_after")),
        ("learning_rate", np.inf),
        ("rho", 1.5),
        ("variable_ids", [0]),
        ("variable_ids", [3, 3]),
        ("variable_ids", [0, -1]),
        ("variable_ids", [0, 2**23]),
        ("grad", [tf.ones([2, 3])]),
        ("grad", [tf.ones([2, 3]), tf.ones([3, 2])]),
        ("grad", [tf.ones([2, 3]), tf.ones([2, 3], tf.float64)]),
    ],
)
def test_refuses_bad_values(name, value):
    assert_refused(INVALID, f"{name}.* must", lambda *_: {name: value})


@pytest.mark.parametrize(
    "slot", [ones(dtype=tf.float64), ones(dtype=tf.float16), ones((3, 2)), tf.Variable("text")]
)
def test_refuses_a_slot_of_another_dtype_or_shape(slot):
    message = r"mean_square\[1\] must be float32 of shape \[2,3\]"
    assert_refused(
        INVALID, message, lambda _, slots: {"mean_square": [slots[0].handle, slot.handle]}
    )


def test_refuses_one_variable_in_two_roles():
    message = r"var\[0\] and mean_square\[1\] are the same variable"
    assert_refused(
        INVALID, message, lambda v, slots: {"mean_square": [slots[0].handle, v[0].handle]}
    )
    assert_refused(INVALID, "the same variable", lambda v, _: {"var": [v[0].handle] * 2})


def test_refuses_handles_that_are_not_live_variables():
    never_assigned = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[2, 3], shared_name="absent")
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
    for handle in (never_assigned, table.resource_handle):
        assert_refused(PRECONDITION, r"var\[1\]", lambda v, _, h=handle: {"var": [v[0].handle, h]})
    assert_refused(
        INVALID,
        r"var\[1\] must be one variable",
        lambda v, _: {"var": [v[0].handle, tf.reshape(v[1].handle, [1])]},
    )


def test_tensors_read_earlier_keep_their_values():
    weights, mean_square = ones(), ones()
    before = weights.read_value()
    raw.apply([weights], [mean_square], [before], temperature=0.0)
    np.testing.assert_array_equal(before, np.ones((2, 3)))
    np.testing.assert_array_equal(weights, np.full((2, 3), 0.75))


@pytest.mark.kernel
def test_one_call_takes_many_sizes_and_dtypes():
    sizes = [0, 1, 1151, 0, 1152, 1153, 70_001, 5, 0]
    dtypes = [tf.float32, tf.float64] * 4 + [tf.float32]
    gradients = [tf.zeros(size, dtype) for size, dtype in zip(sizes, dtypes, strict=True)]
    variables, mean_squares = ([tf.Variable(zeros) for zeros in gradients] for _ in range(2))
    raw.apply(variables, mean_squares, gradients)
    for index, (variable, size) in enumerate(zip(variables, sizes, strict=True)):
        np.testing.assert_allclose(variable, reference.noise(0, 0, index, size), atol=3e-6)


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_every_16_bit_value_widens_exactly_and_rounds_to_even(dtype):
    values = np.arange(2**16, dtype=np.uint16).view(dtype.as_numpy_dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        wide = values.astype(np.float32)
        # With rho = 1 and a zero mean square the step is w - g / 2, exact or tied in float32.
        gradient = np.roll(values, 1)
        expected = (wide - gradient.astype(np.float32) / 2).astype(values.dtype).astype(np.float32)
    weights, mean_square = tf.Variable(values), tf.Variable(tf.zeros(2**16))
    raw.apply([weights], [mean_square], [gradient], temperature=0.0, step=1, freeze_after=1)
    normal = ~(np.abs(wide) < 1e-36)  # TensorFlow flushes float32 denormals to zero.
    np.testing.assert_array_equal(np.float32(weights.numpy())[normal], expected[normal])


def test_concurrent_steps_neither_deadlock_nor_lose_updates():
    variables = [ones([20_000]) for _ in range(2)]
    mean_squares = [ones([20_000]) for _ in range(2)]

    def step(index):
        order = slice(None, None, 1 if index % 2 else -1)
        gradients = [tf.ones([20_000])] * 2
        raw.apply(variables[order], mean_squares[order], gradients, temperature=0.0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(step, range(200)))
    np.testing.assert_array_equal(variables, np.full((2, 20_000), 1 - 200 * 0.25))


@pytest.mark.parametrize(
    ("momentum", "velocity", "message"),
    [
        *((value, ones(), "momentum must be") for value in (1.0, -0.1, np.nan)),
        (0.5, ones(dtype=tf.float64), r"velocity\[0\] must be float32"),
    ],
)
def test_sghmc_checks_its_own_inputs(momentum, velocity, message):
    weights = ones()
    common = ["learning_rate", "temperature", "data_size", "prior_stddev", "seed", "step"]
    with pytest.raises(INVALID, match=message):
        raw_ops.ApplySGHMC(
            var=[weights.handle],
            velocity=[velocity.handle],
            grad=[tf.ones([2, 3])],
            momentum=momentum,
            variable_ids=[0],
            **{name: raw.UNIT_NOISE[name] for name in common},
        )
    np.testing.assert_array_equal(weights, np.ones((2, 3)))
