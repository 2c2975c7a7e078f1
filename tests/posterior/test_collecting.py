import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import special, stats

from tf_plugin.optimizers import SGLD, CyclicalSchedule, PosteriorSamples, to_arviz

X = np.float32([[1], [2]])
# Plain SGD makes the weights easy to foretell.
pytestmark = pytest.mark.filterwarnings("ignore:SGD is not a sampler")


def counting_model(learning_rate=1.0, run_eagerly=True, **options):
    """Outputs w * x, where w is the number of optimizer steps taken."""
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input([1]), layer])
    optimizer = keras.optimizers.SGD(
        learning_rate, gradient_accumulation_steps=options.pop("accumulate", None)
    )
    model.compile(optimizer, lambda _, output: -output, run_eagerly=run_eagerly, **options)
    return model


def fit(model, batches, samples):
    ones = tf.data.Dataset.from_tensors(([[1.0]], [[1.0]])).repeat(batches)
    model.fit(ones, shuffle=False, verbose=0, callbacks=samples)


def test_predicts_over_the_due_steps_and_leaves_the_weights():
    model, samples = counting_model(run_eagerly=False), PosteriorSamples(burn_in=3, thin=4)
    fit(model, 9, [samples])
    fit(model, 8, samples)
    assert (samples.steps, len(samples)) == ([7, 11, 15], 3)
    prediction = samples.predict(X)
    np.testing.assert_allclose(prediction.mean, 11 * X)
    np.testing.assert_allclose(prediction.stddev, np.std([7, 11, 15]) * X, rtol=1e-6)
    assert model.get_weights()[0].item() == 17


@pytest.mark.parametrize(
    ("options", "max_samples", "steps"),
    [
        ({}, 2, [9, 12]),
        ({"accumulate": 2}, None, [3, 6]),
        ({"steps_per_execution": 2}, None, [4, 6, 10, 12]),
    ],
)
def test_counts_optimizer_steps(options, max_samples, steps):
    samples = PosteriorSamples(0, 3, max_samples)
    fit(counting_model(run_eagerly=False, **options), 12, [samples])
    assert samples.steps == steps
    np.testing.assert_allclose(samples.predict(X).mean, np.mean(steps) * X)


def test_keeps_non_trainable_state_and_the_structure_of_outputs():
    inputs = keras.Input([1])
    normalised = keras.layers.BatchNormalization(momentum=0.5, epsilon=0, scale=False)(inputs)
    model = keras.Model(inputs, {"normalised": normalised, "doubled": inputs * 2})
    model.compile(keras.optimizers.SGD(0.0), {"normalised": "mse", "doubled": "mse"})
    samples = PosteriorSamples(0, 1)
    x = np.float32([[3], [5]])  # Its mean is 4, so the moving mean goes to 2 and then 3.
    model.fit(x, {"normalised": x, "doubled": x}, epochs=2, verbose=0, callbacks=[samples])
    prediction = samples.predict(X)
    np.testing.assert_allclose(prediction.mean["normalised"], X - 2.5)
    np.testing.assert_allclose(prediction.stddev["doubled"], 0 * X)


def test_a_chain_that_goes_non_finite_is_reported_once_and_not_averaged_in():
    model, samples = counting_model(learning_rate=1e38), PosteriorSamples(0, 1)
    with pytest.warns(RuntimeWarning, match="not finite at step 4") as caught:
        fit(model, 9, [samples])
    assert [warning.category for warning in caught].count(RuntimeWarning) == 1
    fit(model, 2, [samples])
    assert (samples.steps, samples.non_finite_step) == ([1, 2, 3], 4)
    with pytest.raises(ValueError, match=r"not finite at step 4.*earlier checkpoint"):
        samples.predict(X)
    assert samples.get_weights(0)[0] == np.float32(1e38)


def test_non_finite_weights_are_found_during_the_burn_in():
    samples = PosteriorSamples(100, 1)
    with pytest.warns(RuntimeWarning, match="not finite at step 4"):
        fit(counting_model(learning_rate=1e38), 9, [samples])
    with pytest.raises(ValueError, match="not finite at step 4"):
        samples.predict(X)


def test_a_fixed_weight_may_be_infinite():
    model, samples = counting_model(), PosteriorSamples(0, 1)
    model.layers[0]._tracker.unlock()
    model.layers[0].add_weight((), keras.initializers.Constant(-np.inf), trainable=False)
    fit(model, 2, [samples])
    assert samples.steps == [1, 2]


@pytest.mark.parametrize(("accumulate", "steps"), [(None, [5, 6, 11, 12]), (2, [3, 6])])
def test_keeps_nothing_from_an_exploring_phase(accumulate, steps):
    model, samples = counting_model(), PosteriorSamples(0, 1)
    schedule = CyclicalSchedule(0.1, cycle_steps=6, exploring_fraction=2 / 3)
    model.compile(SGLD(schedule, data_size=1, gradient_accumulation_steps=accumulate), "mse")
    fit(model, 12, [samples])
    assert samples.steps == steps


def test_observes_a_loop_of_the_users_own():
    model, samples = counting_model(), PosteriorSamples(1, 2)
    for _ in range(6):
        model.optimizer.apply([-np.ones((1, 1), np.float32)], model.trainable_variables)
        samples.observe(model, model.optimizer)
    assert samples.steps == [3, 5]
    assert samples.get_weights(-1)[0].item() == 5


@pytest.mark.parametrize("classes", [1, 3])
@pytest.mark.parametrize("from_logits", [False, True])
def test_uncertainty(classes, from_logits):
    activation = None if from_logits else "sigmoid" if classes == 1 else "softmax"
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(classes, activation)])
    model.compile(SGLD(1.0, data_size=1, seed=0), "mse")
    samples = PosteriorSamples(0, 1)
    model.fit(X / 9, np.zeros((2, classes)), epochs=4, verbose=0, callbacks=[samples])
    logits = np.stack([X @ w + b for w, b in map(samples.get_weights, range(4))])
    each = special.softmax(np.pad(logits, [(0, 0), (0, 0), (0, int(classes == 1))]), axis=-1)
    total, data = stats.entropy(each.mean(0), axis=-1), stats.entropy(each, axis=-1).mean(0)
    expected = each.mean(0)[:, :classes], total, total - data, data
    for actual, value in zip(
        samples.uncertainty(X, from_logits=from_logits), expected, strict=True
    ):
        np.testing.assert_allclose(actual, value, atol=1e-5)


def test_uncertainty_refuses_what_are_not_probabilities():
    model, samples = counting_model(), PosteriorSamples(0, 2)
    fit(model, 3, [samples])
    with pytest.raises(ValueError, match="from_logits=True"):
        samples.uncertainty(X)
    assert model.get_weights()[0].item() == 3


def test_chains_go_to_arviz_without_those_that_failed():
    chains = [PosteriorSamples(0, 1) for _ in range(3)]
    fit(counting_model(1.0), 4, chains[0])
    fit(counting_model(2.0), 5, chains[2])
    with pytest.warns(RuntimeWarning):
        fit(counting_model(1e38), 5, chains[1])
    with (
        pytest.warns(RuntimeWarning, match="Chain 1 is left out.* step 4"),
        pytest.warns(UserWarning, match="last 4"),
    ):
        weights, outputs = to_arviz(chains).posterior, to_arviz(chains, X).posterior
    expected = np.reshape([[1, 2, 3, 4], [4, 6, 8, 10]], (2, 4, 1, 1))
    (kernel,) = weights.data_vars.values()
    assert kernel.name.endswith(".kernel")
    assert kernel.dims[:2] == ("chain", "draw")
    np.testing.assert_array_equal(kernel, expected)
    np.testing.assert_array_equal(outputs["output"], expected * X)


def test_says_how_to_get_arviz(monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(ImportError, match="pip install arviz"):
        to_arviz([])


def test_a_failed_prediction_leaves_the_weights():
    model, samples = counting_model(run_eagerly=False), PosteriorSamples(0, 2)
    fit(model, 3, [samples])
    with pytest.raises(ValueError, match="shape"):
        samples.predict(np.ones((2, 5)))
    assert model.get_weights()[0].item() == 3


def test_says_why_there_are_no_samples():
    samples = PosteriorSamples(10, 5)
    with pytest.warns(UserWarning, match="burn-in"):
        fit(counting_model(), 4, [samples])
    with pytest.raises(ValueError, match=r"due at step 15.* reached step 4"):
        samples.predict(X)


@pytest.mark.parametrize("name", ["burn_in", "thin", "max_samples"])
def test_bad_arguments_are_named(name):
    with pytest.raises(ValueError, match=name):
        PosteriorSamples(**{"burn_in": 0, "thin": 1, name: -1})


def test_warns_if_every_due_step_falls_while_exploring():
    model, samples = counting_model(), PosteriorSamples(burn_in=5, thin=10)
    model.compile(SGLD(CyclicalSchedule(0.1, 10), data_size=1), "mse")
    with pytest.warns(UserWarning, match="No sample was kept"):
        fit(model, 30, [samples])
    with pytest.raises(IndexError, match="one of the 0 samples"):
        samples.get_weights(0)
