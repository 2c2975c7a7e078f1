"""The optimizers from tensorflow-addons take its arguments, and give its numbers."""

import os
import subprocess
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.optimizers import fused, models
from tests.parity import optimizer_cases as cases
from tf_plugin import optimizers


@pytest.fixture(scope="module")
def addons(tmp_path_factory):
    """`make parity` asks tensorflow-addons itself; other runs use its stored answers."""
    path = Path(__file__).with_name("addons_steps.npz")
    if "ADDONS_PYTHON" in os.environ:
        path = tmp_path_factory.mktemp("parity") / path.name
        subprocess.run([os.environ["ADDONS_PYTHON"], cases.__file__, path], check=True)
    with np.load(path) as archive:
        return dict(archive)


@pytest.mark.parametrize("index", range(len(cases.CASES)))
def test_steps(addons, index, form):
    name, options = cases.CASES[index]
    actual = cases.final_weights(optimizers, name, options)
    np.testing.assert_allclose(actual, addons[f"{index} {name}"], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", cases.RATES)
def test_rates(addons, name):
    np.testing.assert_allclose(cases.rates(optimizers, name), addons[name], rtol=1e-5)


@pytest.mark.parametrize("name", cases.NAMES)
def test_signatures(addons, name):
    assert list(cases.signature(optimizers, name)) == list(addons[f"signature of {name}"])


@pytest.mark.parametrize("index", [2, 4, 7, 9, 12, 13, 14])
def test_they_are_fused_and_come_back_from_their_configs(index):
    name, options = cases.CASES[index]
    rate = optimizers.ExponentialCyclicalLearningRate(0.1, 0.2, 2, gamma=0.9)
    options = {key: rate if value == "schedule" else value for key, value in options.items()}
    if "optimizer" in options:
        options["optimizer"] = "adam"
    first = getattr(optimizers, name)(**options)
    second = keras.optimizers.deserialize(keras.optimizers.serialize(first))
    shapes = [(9, 5)]
    expected = fused.train(first, fused.variables(shapes), 6, sparse=True)
    actual = fused.train(second, fused.variables(shapes), 6, sparse=True, wrap=tf.function)
    fused.assert_close(actual, expected)
    fused.assert_fused(second)


def test_lookahead_starts_from_the_weights_of_its_first_step():
    model = models.linear_model(
        optimizers.Lookahead(keras.optimizers.SGD(0.0), 1), jit_compile=True
    )
    model.optimizer.build(model.trainable_weights)
    model.set_weights([np.ones([3, 1]), np.ones(1)])
    assert (models.fit(model, 1).get_weights()[0] == 1).all()


def test_swa_has_no_mean_before_a_step():
    with pytest.raises(ValueError, match="no mean yet"):
        optimizers.SWA("sgd").assign_average_vars([])
