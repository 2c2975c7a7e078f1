import keras
import numpy as np
import pytest

from tf_plugin.optimizers import PosteriorSamples

X = np.float32([[1], [2]])


def counting_model(learning_rate=1.0, **options):
    """Outputs w * x, where w is the number of optimizer steps taken."""
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input([1]), layer])
    optimizer = keras.optimizers.SGD(
        learning_rate, gradient_accumulation_steps=options.pop("accumulate", None)
    )
    model.compile(optimizer, lambda _, output: -output, **options)
    return model


def fit(model, batches, samples):
    model.fit(
        np.ones((batches, 1)), np.ones((batches, 1)), batch_size=1, verbose=0, callbacks=samples
    )


def test_predicts_over_the_due_steps_and_leaves_the_weights():
    model, samples = counting_model(), PosteriorSamples(burn_in=3, thin=4)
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
    fit(counting_model(**options), 12, [samples])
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


def test_weights_that_are_not_finite_are_reported_and_left_out():
    samples = PosteriorSamples(0, 1)
    with pytest.warns(RuntimeWarning, match="not finite at step 2"):
        fit(counting_model(learning_rate=3e38), 2, [samples])
    assert samples.steps == [1]


def test_a_failed_prediction_leaves_the_weights():
    model, samples = counting_model(), PosteriorSamples(0, 2)
    fit(model, 3, [samples])
    with pytest.raises(ValueError, match="shape"):
        samples.predict(np.ones((2, 5)))
    with pytest.raises(TypeError, match="iterator"):
        samples.predict(iter([X]))
    assert model.get_weights()[0].item() == 3


def test_says_why_there_are_no_samples():
    samples = PosteriorSamples(10, 5)
    fit(counting_model(), 4, [samples])
    with pytest.raises(ValueError, match=r"due at step 15.* reached step 4"):
        samples.predict(X)


@pytest.mark.parametrize("name", ["burn_in", "thin", "max_samples"])
def test_bad_arguments_are_named(name):
    with pytest.raises(ValueError, match=name):
        PosteriorSamples(**{"burn_in": 0, "thin": 1, name: -1})
