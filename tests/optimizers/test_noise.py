import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from tests.optimizers import raw, reference
from tf_plugin.optimizers._samplers import portable_noise

SIZE = 1_000_000
# Five standard errors of a correlation.
UNCORRELATED = 5 / np.sqrt(SIZE)


def native(seed=1, step=0, variable=0, size=SIZE):
    weights, mean_square = tf.Variable(tf.zeros(size)), tf.Variable(tf.zeros(size))
    raw.apply(
        [weights], [mean_square], [tf.zeros(size)], seed=seed, step=step, variable_ids=[variable]
    )
    return weights.numpy().astype(np.float64)


def portable(seed, step, variable, size):
    seed, step = tf.constant(seed, tf.int64), tf.constant(step, tf.int64)
    return portable_noise.standard_normal(tf.constant([size]), seed, step, variable)


def by_element(seed, step, variable, size):
    seed, step = tf.constant(seed, tf.int64), tf.constant(step, tf.int64)
    return portable_noise.standard_normal_at(tf.range(size, dtype=tf.int64), seed, step, variable)


def test_the_reference_gives_the_answer_published_with_random123():
    bits = reference.philox([0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], 0x299F31D0A4093822)
    assert bits.tolist() == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


@pytest.mark.parametrize(
    "draw",
    [
        pytest.param(native, marks=pytest.mark.kernel),
        portable,
        by_element,
        *map(tf.function(jit_compile=True), [portable, by_element]),
    ],
)
@pytest.mark.parametrize("stream", [(0, 0, 0, 100_001), (-5, 2**33 + 1, 2**23 - 1, 7)])
def test_every_form_draws_the_defined_stream(draw, stream):
    np.testing.assert_allclose(draw(*stream), reference.noise(*stream), rtol=0, atol=3e-6)


def test_is_standard_normal_into_the_tails():
    z = native(size=4 * SIZE)
    assert stats.kstest(z, "norm").pvalue > 1e-3
    assert stats.normaltest(z).pvalue > 1e-3
    edges = [-np.inf, -4.5, -4, -3, -2, 0, 2, 3, 4, 4.5, np.inf]
    expected = np.diff(stats.norm.cdf(edges)) * z.size
    assert stats.chisquare(np.histogram(z, edges)[0], expected).pvalue > 1e-3
    for position in range(4):  # Each word of a Philox block on its own.
        assert stats.kstest(z[position::4], "norm").pvalue > 1e-3


def assert_independent(a, b):
    assert abs(np.corrcoef(a, b)[0, 1]) < UNCORRELATED
    assert abs(np.corrcoef(a**2, b**2)[0, 1]) < UNCORRELATED
    cells = np.histogram2d(stats.norm.cdf(a), stats.norm.cdf(b), bins=16, range=[[0, 1]] * 2)[0]
    assert stats.chisquare(cells.ravel()).pvalue > 1e-4


@pytest.mark.parametrize("lag", [1, 2, 4, 16, 256, 1024])
def test_elements_are_independent(lag):
    z = native()
    assert_independent(z[:-lag], z[lag:])


@pytest.mark.parametrize(
    "other",
    [{"seed": 2}, {"seed": 1 + 2**32}, {"step": 1}, {"step": 2**32}, {"variable": 1}],
    ids=str,
)
def test_seeds_steps_and_variables_are_independent(other):
    assert_independent(native(), native(**other))
