"""A posterior's results, against SciPy on its own draws."""

import arviz
import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import special, stats

from tests.bayes.problems import briefly, outputs_by_hand, pooled
from tests.processes import run_python
from tf_plugin import bayes
from tf_plugin.bayes._results import _diagnostics, _plot

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(45, 3)).astype("float32")
Y = {
    "size": X[:, :2] + RANDOM.normal(0, [0.1, 1], (45, 2)),
    "kind": X.argmax(axis=1),
    "flag": X[:, 0] > 0,
    "count": RANDOM.poisson(np.exp(X[:, 0] + 1)),
}
LIKELIHOOD = {
    "size": "gaussian",
    "kind": bayes.Categorical(from_logits=True),
    "flag": "bernoulli",
    "count": "poisson",
}


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    inputs = keras.Input([3])
    hidden = keras.layers.Dropout(0.5)(keras.layers.Dense(8, "tanh")(inputs))
    shapes = {"size": [2], "kind": [3], "flag": [1, "sigmoid"], "count": [1, "softplus"]}
    outputs = [keras.layers.Dense(*own, name=name)(hidden) for name, own in shapes.items()]
    return keras.Model(inputs, outputs)


@pytest.fixture(scope="module")
def posterior(model):
    batches = tf.data.Dataset.from_tensor_slices((X, Y)).batch(16)
    return briefly(model, batches, None, LIKELIHOOD, jit_compile=None)


@pytest.fixture(scope="module")
def outputs(model, posterior):
    return outputs_by_hand(model, posterior, X)


@pytest.fixture(scope="module")
def noise(posterior):
    return pooled(posterior.noise_draws()[0])[:, None]


@pytest.fixture(scope="module")
def terms(outputs, noise):
    size, kind, flag, count = outputs
    return (
        stats.norm.logpdf(Y["size"], size, noise).sum(axis=-1)
        + special.log_softmax(kind, axis=-1)[:, np.arange(45), Y["kind"]]
        + stats.bernoulli.logpmf(Y["flag"], flag[..., 0])
        + stats.poisson.logpmf(Y["count"], count[..., 0])
    )


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-5)


def test_draws_are_the_model_without_dropout(posterior, outputs):
    for actual, expected in zip(posterior.draws(X), outputs, strict=True):
        assert actual.shape[:3] == (2, 6, 45)
        close(pooled(actual), expected)


def test_predictions_include_the_noise(posterior, outputs, noise):
    size, kind, _, count = outputs
    mean, stddev = posterior.predict(X)
    close(mean[0], size.mean(axis=0))
    close(stddev[0] ** 2, size.var(axis=0) + np.mean(noise**2, axis=0))
    close(mean[1], special.softmax(kind, axis=-1).mean(axis=0))
    close(stddev[3] ** 2, count.var(axis=0) + count.mean(axis=0))


def test_intervals_are_quantiles_of_the_mixture(posterior, outputs, noise):
    ends = zip(
        posterior.interval(X, 0.8, output="size"),
        posterior.interval(X, 0.8, output=3),
        [0.1, 0.9],
        strict=True,
    )
    for size, count, level in ends:
        close(stats.norm.cdf(size, outputs[0], noise).mean(axis=0), level)
        assert (stats.poisson.cdf(count, outputs[3]).mean(axis=0) >= level).all()
        assert (stats.poisson.cdf(count - 1, outputs[3]).mean(axis=0) < level).all()
    with pytest.raises(ValueError, match=r"'kind' has no measurement or count.*`output`"):
        posterior.interval(X)


def test_uncertainty(posterior, outputs):
    probabilities = special.softmax(outputs[1], axis=-1)
    result = posterior.uncertainty(X, output="kind")
    close(result.total, stats.entropy(probabilities.mean(axis=0), axis=-1))
    close(result.data, stats.entropy(probabilities, axis=-1).mean(axis=0))
    close(result.model, result.total - result.data)
    flag = posterior.uncertainty(X, output="flag")
    close(flag.total, stats.bernoulli.entropy(outputs[2].mean(axis=0))[:, 0])


def test_scores(posterior, outputs, terms):
    scores = posterior.evaluate(X, Y)
    close(scores["log_likelihood"], np.log(np.exp(terms).mean(axis=0)).mean())
    close(scores["size_rmse"] ** 2, np.mean((outputs[0].mean(axis=0) - Y["size"]) ** 2))
    for name in ("size", "count"):
        low, high = posterior.interval(X, output=name)
        y = Y[name].reshape(low.shape)
        close(scores[f"{name}_coverage"], np.mean((low <= y) & (y <= high)))
    kind = special.softmax(outputs[1], axis=-1).mean(axis=0)
    right, confidence = kind.argmax(axis=1) == Y["kind"], kind.max(axis=1)
    close(scores["kind_error"], 1 - right.mean())
    close(scores["kind_brier"], np.sum((kind - np.eye(3)[Y["kind"]]) ** 2) / 45)
    gaps, _ = np.histogram(confidence, 10, (0, 1), weights=confidence - right)
    close(scores["kind_calibration_error"], abs(gaps).sum() / 45)
    close(scores["flag_brier"], np.mean((outputs[2].mean(axis=0)[:, 0] - Y["flag"]) ** 2))


@pytest.mark.filterwarnings("ignore")
def test_arviz_gets_log_likelihoods(posterior, terms):
    data = posterior.to_arviz()
    close(pooled(data.log_likelihood["y"].values), terms)
    assert data.posterior["size_noise"].shape == (2, 6, 2)
    # Leaving an example out can only make it less likely.
    left_out = arviz.loo(data, pointwise=True)
    left_out = np.ravel(left_out.loo_i if hasattr(left_out, "loo_i") else left_out.elpd_i)
    np.testing.assert_array_less(left_out, np.log(np.exp(terms).mean(axis=0)))


def test_the_plot_has_calibrations_and_traces(posterior, tmp_path):
    figure = posterior.plot(X, Y, path=tmp_path / "plot.png")
    titles = [axes.get_title() for axes in figure.axes]
    assert titles[0] == "size: calibration"
    assert sum("R-hat" in title for title in titles) == 4
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_long_name_stays_within_the_plot():
    traces = {"sequential.a_layer_with_a_long_name.kernel": RANDOM.normal(size=(2, 50, 1))}
    figure = _plot.figure(_diagnostics.Diagnostics(traces, 0, None), {})
    figure.draw_without_rendering()
    title = figure.axes[0].title.get_window_extent()
    assert figure.bbox.x0 < title.x0 < title.x1 < figure.bbox.x1


def test_as_model(posterior, outputs):
    served = posterior.as_model()(X)
    close(served["size_stddev"], posterior.predict(X).stddev[0])
    close(served["count_stddev"], posterior.predict(X).stddev[3])
    close(served["kind_model"], posterior.uncertainty(X, output="kind").model)
    close(posterior.as_model(2)(X)["size_mean"], outputs[0][[3, 9]].mean(axis=0))


@pytest.mark.slow
def test_exported_models_load_without_the_plugin(posterior, tmp_path):
    layers = [keras.layers.Flatten(), keras.layers.Dense(2), keras.layers.Dropout(0.5)]
    layers += [keras.layers.ReLU(), keras.layers.Dense(2)]
    stack = briefly(keras.Sequential([keras.Input([3, 1]), *layers]), X[..., None], Y["size"])
    models = {"copies": posterior.as_model(2), "stack": stack.as_model()}
    assert sum(bool(layer.weights) for layer in models["stack"].layers) == 2  # No copies.
    for name, model in models.items():
        model.save(tmp_path / f"{name}.keras")
        model.export(tmp_path / name, verbose=False)
    copies = models["copies"](X)["size_stddev"]
    np.savez(tmp_path / "expected", x=X, copies=copies, stack=stack.predict(X[..., None]).stddev)
    script = """
import sys, keras, numpy as np, tensorflow as tf
sys.modules["tf_plugin"] = None
expected = np.load("expected.npz")
for name, key in [("copies", "size_stddev"), ("stack", "stddev")]:
    served = tf.saved_model.load(name)
    for function in keras.saving.load_model(name + ".keras"), served.serve:
        x = expected["x"][..., None] if name == "stack" else expected["x"]
        np.testing.assert_allclose(function(x)[key], expected[name], rtol=1e-4)
"""
    run_python("-c", script, cwd=tmp_path)
