"""What is not the posterior gets one warning that names the cause, and correct use gets none."""

import contextlib
import re
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.optimizers.models import X, Y, fit, linear_model
from tf_plugin.optimizers import PSGLD, SGHMC, SGLD, PosteriorSamples, to_arviz

layers = keras.layers
LABELS = (Y > 0).astype("int32")
WEIGHTS, MASK = np.linspace(0.5, 2, 16, dtype="float32"), np.float32(np.arange(16) % 2)


@contextlib.contextmanager
def warns_only(*patterns):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    messages = [str(each.message) for each in caught if each.category is UserWarning]
    assert len(messages) == len(patterns), messages
    for pattern, message in zip(patterns, messages, strict=True):
        assert re.search(pattern, message), message


def network(*middle, optimizer=None, **options):
    model = keras.Sequential([keras.Input([3]), *middle, layers.Dense(1, "sigmoid")])
    model.compile(optimizer or SGLD(0.01, data_size=16), "binary_crossentropy", **options)
    return model


def train(model, *data, collect=True, **options):
    callbacks = [PosteriorSamples(0, 1)] if collect else []
    for _ in range(2):
        model.fit(*data or (X, LABELS), shuffle=False, verbose=0, callbacks=callbacks, **options)


@pytest.mark.parametrize(
    ("middle", "expected"),
    [
        (lambda: [layers.Dropout(0.5, name="drop")], ["Dropout in the layer 'drop'"]),
        (lambda: [keras.Sequential([layers.GaussianDropout(0.5)])], ["Dropout"]),
        (lambda: [layers.GaussianNoise(0.5)], ["GaussianNoise"]),
        (lambda: [layers.Reshape([3, 1]), layers.SimpleRNN(1, dropout=0.5)], ["Dropout.*rnn"]),
        (lambda: [layers.Dropout(0.0), layers.BatchNormalization()], []),
    ],
)
def test_dropout(middle, expected):
    with warns_only(*expected):
        train(network(*middle(), run_eagerly=True), tf.data.Dataset.from_tensors((X, LABELS)))


@pytest.mark.parametrize(
    ("sampler", "options"), [(PSGLD, {"run_eagerly": True}), (SGHMC, {"jit_compile": True})]
)
@pytest.mark.slow
def test_a_sampler_warns_without_the_callback(sampler, options):
    optimizer = keras.optimizers.LossScaleOptimizer(sampler(0.01, data_size=16))
    model = network(layers.Dropout(0.5), optimizer=optimizer, **options)
    with warns_only("Dropout", "`class_weight`"):
        train(model, collect=False, class_weight={0: 1, 1: 3})


def test_dropout_in_a_loop_of_the_users_own():
    model, samples = network(layers.Dropout(0.5)), PosteriorSamples(0, 1)
    with warns_only("Dropout"):
        for _ in range(2):
            model.optimizer.apply(list(map(tf.zeros_like, model.weights)), model.weights)
            samples.observe(model, model.optimizer)


def test_a_sampler_at_temperature_0_may_do_as_an_optimizer_does():
    model = network(layers.Dropout(0.5), optimizer=SGLD(0.01, data_size=16, temperature=0))
    with warns_only():
        train(model, sample_weight=WEIGHTS)


@pytest.mark.parametrize("collect", [False, True])
@pytest.mark.parametrize("in_dataset", [False, True])
@pytest.mark.parametrize(("weights", "expected"), [(WEIGHTS, ["`sample_weight`"]), (MASK, [])])
def test_sample_weights_other_than_a_mask(weights, expected, in_dataset, collect):
    with warns_only(*expected):
        if in_dataset:
            train(network(), tf.data.Dataset.from_tensors((X, LABELS, weights)), collect=collect)
        else:
            train(network(), sample_weight=weights, collect=collect)


def test_weights_that_change_nothing_and_those_of_validation_do_not_warn():
    model = network()
    with warns_only():
        train(model, class_weight={0: 1, 1: 1}, validation_data=(X, LABELS, WEIGHTS))
    with warns_only("`class_weight`"):  # Though the step is not traced again.
        model.fit(X, LABELS, class_weight={1: 2}, verbose=0, callbacks=[PosteriorSamples(0, 1)])
    with warns_only("`sample_weight`"):
        network().train_on_batch(X, LABELS, sample_weight=WEIGHTS)


def test_an_optimizer_that_does_not_sample():
    with warns_only("Adam is not a sampler"):
        train(network(optimizer=keras.optimizers.LossScaleOptimizer(keras.optimizers.Adam(), 2.0)))


@pytest.mark.parametrize(("burn_in", "thin"), [(5, 1), (1, 5)])
def test_a_fit_that_ends_before_the_first_sample(burn_in, thin):
    model, samples = network(), PosteriorSamples(burn_in, thin)
    with warns_only(f"ended at step 2.*burn-in of {burn_in}.*due at step 6"):
        for _ in range(3):
            fit(model, 2, callbacks=[samples])
    assert samples.steps == [6]


def chain(seed, start=0.0):
    model, samples = linear_model(SGLD(0.1, data_size=16, seed=seed)), PosteriorSamples(0, 1)
    model.set_weights([np.full((3, 1), start), np.zeros(1)])
    fit(model, 4, callbacks=[samples])
    return samples


def test_chains_that_are_not_independent():
    first, twin, other, coupled = chain(0), chain(0), chain(1), chain(0, start=1.0)
    with warns_only():
        to_arviz([first, other])
    with pytest.raises(ValueError, match="Chains 0 and 2 are identical"):
        to_arviz([first, other, twin, first], X)
    with pytest.raises(ValueError, match="Chains 1 and 2 have the same seed"):
        to_arviz([other, first, coupled])


def overflow():
    return pytest.raises(OverflowError, match=r"gradient of '.*kernel' overflowed.*have stopped")


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.slow
def test_weights_that_a_huge_gradient_stopped_are_an_error(jit_compile, form):
    model = linear_model(PSGLD(0.1, data_size=16, seed=0), jit_compile=jit_compile)
    outlier = X.copy()
    outlier[0, 0] = 1e21
    with overflow():
        train(model, outlier, Y, collect=jit_compile == (form == "native"))


def test_they_are_an_error_in_loops_of_the_users_own():
    model, samples = linear_model("sgd"), PosteriorSamples(2, 1)
    eager, traced = PSGLD(0.1, data_size=1), PSGLD(0.1, data_size=1, rho=0.99)
    traced.build(model.weights[:1])
    step = tf.function(lambda gradient: traced.apply([gradient]))
    gradients = [tf.fill([3, 1], size) for size in (1.0, 1.0, 1e20, 1.0, 1.0)]
    with overflow():
        for gradient in gradients:
            eager.apply([gradient], model.weights[:1])
    with overflow():
        for gradient in gradients:
            step(gradient)
            samples.observe(model, traced)
