"""What a step computes, in both forms."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.optimizers import reference
from tf_plugin.optimizers import PSGLD, SGHMC, SGLD, CyclicalSchedule

pytestmark = pytest.mark.usefixtures("form")

BASE = {"learning_rate": 2.0**-7, "data_size": 50, "seed": 3}
TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 2e-6, "float64": 2e-7}


def run(weights, gradients, sampler=PSGLD, **options):
    variable = tf.Variable(weights)
    optimizer = sampler(**{**BASE, **options})
    for gradient in gradients:
        optimizer.apply([gradient], [variable])
    return variable.numpy().astype(np.float64)


def problem(dtype="float32"):
    values = np.random.default_rng(0).uniform(-1, 1, (5, 7, 59))
    weights, *gradients = values.astype(tf.as_dtype(dtype).as_numpy_dtype)
    return weights, gradients


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("sampler", "options"),
    [
        (PSGLD, {}),
        (PSGLD, {"prior_stddev": 0.3, "temperature": 0.1, "rho": 0.5, "epsilon": 0.01}),
        (PSGLD, {"freeze_after": 2}),
        (SGLD, {"prior_stddev": 0.3, "temperature": 0.1}),
        (SGHMC, {}),
        (SGHMC, {"prior_stddev": 0.3, "temperature": 0.1, "momentum": 0.5}),
    ],
)
def test_matches_numpy(sampler, options, dtype):
    weights, gradients = problem(dtype)
    expected = reference.steps(
        sampler.__name__, weights, gradients, **BASE, **options, stored_as=weights.dtype
    )
    actual = run(weights, gradients, sampler, **options)
    np.testing.assert_allclose(actual, expected, atol=TOLERANCES[dtype])


def test_an_sgld_step_without_gradient_has_the_stated_spread():
    zeros = np.zeros(100_000, np.float32)
    moved = run(zeros, [zeros], SGLD, learning_rate=0.005, data_size=1)
    assert moved.std() == pytest.approx(0.1, rel=0.01)


def test_a_cycle_explores_without_noise_and_then_samples():
    weights, gradients = problem()
    schedule = CyclicalSchedule(0.5, cycle_steps=3, exploring_fraction=1 / 3)
    actual = run(weights, gradients, SGHMC, learning_rate=schedule, temperature=0.3)
    # Half the peak times 1 + cos(pi * k / 3).
    options = {"learning_rate": [0.5, 0.375, 0.125, 0.5], "temperature": [0, 0.3, 0.3, 0]}
    expected = reference.steps("SGHMC", weights, gradients, **{**BASE, **options})
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.kernel
def test_float64_keeps_its_precision():
    weights, gradients = problem("float64")
    options = {"temperature": 0, "prior_stddev": 0.3}
    expected = reference.psgld(weights, gradients, **BASE, **options)
    np.testing.assert_allclose(run(weights, gradients, **options), expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize("gradient", [1e-4, 1e3])
def test_float16_gradients_whose_square_is_beyond_float16(gradient):
    moved = run(np.float16([0]), [np.float16([gradient])] * 2, temperature=0, epsilon=1e-9)
    np.testing.assert_allclose(moved, [-2 * BASE["learning_rate"]], rtol=1e-3)


def test_schedules():
    weights, gradients = problem()
    halving = keras.optimizers.schedules.ExponentialDecay(0.5, decay_steps=1, decay_rate=0.5)
    stepped = keras.optimizers.schedules.PiecewiseConstantDecay([1], [0.0, 2.0])
    actual = run(weights, gradients, learning_rate=halving, temperature=stepped)
    options = {"learning_rate": [0.5, 0.25, 0.125, 0.0625], "temperature": [0, 0, 2, 2]}
    expected = reference.psgld(weights, gradients, **{**BASE, **options})
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_noise_follows_the_variable_and_not_the_order_of_the_call():
    variables = [tf.Variable(tf.zeros(5)) for _ in range(3)]
    optimizer = PSGLD(**BASE)
    optimizer.build(variables)
    optimizer.apply([tf.ones(5)] * 2, [variables[2], variables[1]])
    for index in (1, 2):
        expected = reference.psgld(np.zeros(5), [np.ones(5)], **BASE, variable=index)
        np.testing.assert_allclose(variables[index], expected, atol=1e-7)


def test_gradient_accumulation_takes_one_step_on_the_mean():
    weights, gradients = problem()
    means = [(gradients[0] + gradients[1]) / 2, (gradients[2] + gradients[3]) / 2]
    actual = run(weights, [tf.constant(g) for g in gradients], gradient_accumulation_steps=2)
    np.testing.assert_allclose(actual, reference.psgld(weights, means, **BASE), atol=2e-6)


def test_a_bad_step_changes_nothing():
    variables = [tf.Variable([1.0]), tf.Variable([1.0, 1.0])]
    with pytest.raises(ValueError, match=r"must have shape \(2,\); got \(1,\)"):
        PSGLD(**BASE).apply([tf.ones(1), tf.ones(1)], variables)
    optimizer = PSGLD(keras.optimizers.schedules.PolynomialDecay(-1.0, 10), data_size=1)
    step = tf.function(lambda: optimizer.apply([tf.ones(1), tf.ones(2)], variables))
    with pytest.raises(tf.errors.InvalidArgumentError, match="learning_rate must be finite"):
        step()
    assert [variable.numpy().tolist() for variable in variables] == [[1], [1, 1]]
