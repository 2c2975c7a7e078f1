"""Samplers inside Keras's MultiOptimizer."""

import keras
import numpy as np
import pytest

from tests.optimizers import reference
from tests.optimizers.models import SAMPLERS, X, Y, assert_same_weights, fit, linear_model
from tf_plugin.optimizers import SGLD, CyclicalSchedule, PosteriorSamples

pytestmark = [
    pytest.mark.skipif(not hasattr(keras.optimizers, "MultiOptimizer"), reason="An older Keras"),
    pytest.mark.filterwarnings("error::UserWarning"),
]


def split(kernel, bias):
    return keras.optimizers.MultiOptimizer(
        keras.optimizers.OptimizerMap(bias, {".*kernel": kernel})
    )


def chosen(kernel, bias):
    return keras.optimizers.MultiOptimizer(lambda v: kernel if v.name == "kernel" else bias)


def scaled(kernel, bias):
    return keras.optimizers.LossScaleOptimizer(split(kernel, bias), 2.0)


@pytest.mark.parametrize("combine", [split, chosen, scaled])
def test_only_sampling_steps_are_kept(combine):
    cyclical = SGLD(CyclicalSchedule(0.1, 6, exploring_fraction=2 / 3), data_size=16)
    samples = PosteriorSamples(0, 1)
    model = linear_model(combine(keras.optimizers.SGD(), cyclical))
    fit(model, 12, builds=False, callbacks=[samples])
    assert samples.steps == [5, 6, 11, 12]


def first_steps(samplers):
    variables = [keras.Variable(np.zeros(4000, "float32")) for _ in samplers]
    owners = dict(zip(map(id, variables), samplers, strict=True))
    optimizer = keras.optimizers.MultiOptimizer(lambda variable: owners[id(variable)])
    optimizer.apply([np.ones(4000, "float32")] * len(samplers), variables)
    return [variable.numpy() for variable in variables]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_samplers_with_one_seed_draw_independent_noise(sampler, form):
    seeds = 7, 7, 7, 8
    moved = first_steps([sampler(0.5, data_size=1, seed=seed) for seed in seeds])
    np.testing.assert_allclose(np.corrcoef(moved), np.eye(4), atol=0.06)  # Four standard errors.
    for index in (0, 3):  # These have no earlier twin, so they draw what they would alone.
        settings = {"learning_rate": 0.5, "data_size": 1, "seed": seeds[index], "variable": 0}
        alone = reference.steps(sampler.__name__, np.zeros(4000), [np.ones(4000)], **settings)
        np.testing.assert_allclose(moved[index], alone, atol=1e-4)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_it_resumes_bit_for_bit_and_another_seed_is_refused(jit_compile, tmp_path):
    def make(seed, jit_compile=jit_compile):
        samplers = (SGLD(0.1, data_size=16, seed=each) for each in (0, seed))
        return linear_model(split(*samplers), jit_compile=jit_compile)

    def stored():
        return [PosteriorSamples(0, 1, directory=tmp_path / "chain")]

    fit(make(0), 2, callbacks=stored()).save(tmp_path / "model.keras")
    resumed = fit(keras.saving.load_model(tmp_path / "model.keras"), 2, callbacks=stored())
    assert_same_weights(resumed, fit(make(0), 4))
    with pytest.raises(ValueError, match="another seed"):
        fit(make(1, jit_compile=False), 1, builds=False, callbacks=stored())


def test_its_samplers_warn_once_between_them():
    model = linear_model(split(SGLD(0.1, data_size=16), SGLD(0.1, data_size=16)))
    with pytest.warns(UserWarning, match="sample_weight") as caught:
        model.fit(X, Y, sample_weight=Y**2, verbose=0, callbacks=[PosteriorSamples(0, 1)])
    assert [warning.category for warning in caught].count(UserWarning) == 1
