"""The samplers as Keras optimizers."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.graphs import op_types
from tests.optimizers import reference
from tests.optimizers.models import SAMPLERS, X, Y, assert_same_weights, fit, linear_model
from tests.processes import run_python
from tf_plugin.optimizers import PSGLD, SGHMC, SGLD, CyclicalSchedule

every_sampler = pytest.mark.parametrize("sampler", SAMPLERS)


@every_sampler
@pytest.mark.parametrize(
    "options", [{"jit_compile": False}, {"jit_compile": True}, {"run_eagerly": True}], ids=str
)
def test_fit_matches_numpy(sampler, options):
    settings = {"learning_rate": 0.125, "data_size": 16, "prior_stddev": 2.0, "seed": 5}
    model = fit(linear_model(sampler(**settings), **options), steps=3, builds=False)
    assert model.jit_compile == options.get("jit_compile", False)
    kernel, bias, kernel_gradients, bias_gradients = np.zeros((3, 1)), np.zeros(1), [], []
    for _ in range(3):
        slope = 2 * (X @ kernel + bias - Y) / len(X)
        kernel_gradients.append(X.T @ slope)
        bias_gradients.append(slope.sum(axis=0))
        kernel = reference.steps(
            sampler.__name__, np.zeros((3, 1)), kernel_gradients, **settings, variable=0
        )
        bias = reference.steps(
            sampler.__name__, np.zeros(1), bias_gradients, **settings, variable=1
        )
    np.testing.assert_allclose(model.weights[0].numpy(), kernel, atol=1e-5)
    np.testing.assert_allclose(model.weights[1].numpy(), bias, atol=1e-5)


@every_sampler
def test_one_op_call_updates_every_variable(sampler):
    variables = [tf.Variable(tf.ones(3, dtype)) for dtype in ("float32", "float16", "float64") * 2]
    optimizer = sampler(0.1, data_size=1)
    types = op_types(lambda: optimizer.apply([tf.ones_like(v) for v in variables], variables))
    assert types.count(f"Apply{sampler.__name__}") == 1


@pytest.mark.slow
def test_resumes_bit_for_bit_in_a_new_process(tmp_path):
    decay = keras.optimizers.schedules.InverseTimeDecay(0.1, 1, 0.5)
    scheduled = {"data_size": 16, "temperature": decay, "prior_stddev": 3, "freeze_after": 4}
    models = [
        linear_model(PSGLD(decay, **scheduled), jit_compile=False),
        linear_model(PSGLD(decay, **scheduled), jit_compile=True),
        linear_model(SGLD(0.1, data_size=16)),
        linear_model(SGHMC(CyclicalSchedule(0.1, 4, 0.25), data_size=16)),
        linear_model(PSGLD(0.1, data_size=16), {"dtype": "mixed_float16"}),
        linear_model(keras.optimizers.LossScaleOptimizer(SGHMC(0.1, data_size=16), 8.0)),
    ]
    for index, model in enumerate(models):
        fit(model, steps=2).save(tmp_path / f"{index}.keras")
    resume = f"""
import keras, pathlib, numpy as np
from tests.optimizers.models import fit
for path in pathlib.Path("{tmp_path}").glob("*.keras"):
    np.save(path.with_suffix(".npy"), fit(keras.saving.load_model(path), 3).get_weights()[0])
"""
    run_python("-c", resume)
    for index, model in enumerate(models):
        expected = fit(model, steps=3).get_weights()[0]
        assert np.isfinite(expected).all()
        np.testing.assert_array_equal(np.load(tmp_path / f"{index}.npy"), expected)


@pytest.mark.parametrize(("sampler", "built"), [(PSGLD, False), (SGLD, True), (SGHMC, True)])
def test_resumes_from_a_checkpoint(sampler, built, tmp_path):
    first, second = (linear_model(sampler(0.1, data_size=16)) for _ in range(2))
    path = tf.train.Checkpoint(model=fit(first, 2), optimizer=first.optimizer).save(tmp_path / "c")
    if built:
        second.optimizer.build(second.trainable_variables)
    status = tf.train.Checkpoint(model=second, optimizer=second.optimizer).restore(path)
    assert_same_weights(fit(second, 2, builds=False), fit(first, 2))
    status.assert_consumed()


@every_sampler
def test_backup_and_restore(sampler, tmp_path):
    def make(seed):
        return linear_model(sampler(0.1, data_size=16, seed=seed), run_eagerly=True)

    def interrupt(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    def backup():
        return keras.callbacks.BackupAndRestore(tmp_path / "backup")

    interrupter = keras.callbacks.LambdaCallback(on_epoch_begin=interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit(make(1), 4, callbacks=[backup(), interrupter])
    resumed = fit(make(None), 4, builds=False, callbacks=[backup()])
    assert_same_weights(resumed, fit(make(1), 4))


def test_loss_scaling_accumulation_and_steps_per_execution_leave_the_chain_as_it_is():
    def make(**options):
        return PSGLD(0.05, data_size=16, prior_stddev=1, seed=0, **options)

    plain = fit(linear_model(make()), 4)
    scaled = keras.optimizers.LossScaleOptimizer(make(), initial_scale=1024.0)
    assert_same_weights(fit(linear_model(scaled), 4), plain)
    assert_same_weights(fit(linear_model(make(loss_scale_factor=64.0)), 4), plain)
    accumulated = fit(linear_model(make(gradient_accumulation_steps=2)), 4, batch_size=8)
    assert_same_weights(accumulated, plain, atol=1e-5)
    twice = fit(linear_model(make(), steps_per_execution=2), 2, batch_size=8)
    assert_same_weights(twice, fit(linear_model(make(), run_eagerly=True), 2, batch_size=8), 1e-6)


def test_mixed_precision_skips_steps_that_overflow():
    def make():
        return PSGLD(0.05, data_size=16, seed=0)

    scaled = keras.optimizers.LossScaleOptimizer(make(), initial_scale=2.0**17)
    model = fit(linear_model(scaled, {"dtype": "mixed_float16"}), 8)
    taken = int(scaled.iterations.numpy())
    assert 0 < taken < 8
    assert_same_weights(model, fit(linear_model(make(), run_eagerly=True), taken), atol=2e-3)


def test_constraints_hold_after_the_noise():
    model = linear_model(PSGLD(0.1, data_size=16, seed=0), {"kernel_constraint": "non_neg"})
    first, second, _ = fit(model, 5).get_weights()[0]
    assert first > 0 == second


def test_a_constrained_chain_samples_the_truncated_distribution():
    w = keras.Variable(np.ones(4000, "float32"))
    w.constraint, sampler = keras.constraints.NonNeg(), SGLD(5e-4, data_size=1, seed=0)
    sampler.build([w])

    @tf.function
    def run():
        for _ in tf.range(6000):
            sampler.apply([w.value.read_value()], [w])

    run()
    assert w.numpy().mean() == pytest.approx(np.sqrt(2 / np.pi), abs=0.05)  # A half-normal's.
    assert np.mean(w.numpy() == 0) < 0.03


@pytest.mark.parametrize(
    ("option", "value", "advice"),
    [
        ("weight_decay", 0.1, "prior_stddev"),
        ("clipnorm", 1.0, "learning_rate"),
        ("clipvalue", 1.0, "learning_rate"),
        ("global_clipnorm", 1.0, "learning_rate"),
        ("use_ema", True, "PosteriorSamples"),
    ],
)
def test_options_that_change_the_target_warn_once(option, value, advice):
    with pytest.warns(UserWarning, match=f"`{option}`.*`{advice}`") as caught:
        fit(linear_model(SGLD(0.1, data_size=16, **{option: value}), run_eagerly=True), 3)
    (warning,) = (warning for warning in caught if option in str(warning.message))
    assert warning.filename == __file__


def test_plain_options_do_not_warn_but_one_set_later_does():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        optimizer = PSGLD(data_size=1, prior_stddev=1)
    optimizer.clipnorm = 1.0
    with pytest.warns(UserWarning, match="clipnorm"):
        optimizer.apply([tf.ones(1)], [tf.Variable([0.0])])


@pytest.mark.slow
def test_keras_2_is_named_as_the_cause():
    script = """
import numpy as np, pytest
from tests.optimizers.models import X, Y, fit, linear_model
from tf_plugin.optimizers import PSGLD, PosteriorSamples, v1

assert "Keras 2" not in str(PSGLD(data_size=1))
import tf_keras
model = tf_keras.Sequential([tf_keras.Input([3]), tf_keras.layers.Dense(1, None, True, "zeros")])
with pytest.raises(ValueError, match="`tf_keras`.*TF_USE_LEGACY_KERAS.*Keras 2.*PSGLDOptimizer"):
    model.compile(PSGLD(data_size=16), "mse")

# Both pieces of advice work, and give the same chain.
model.compile(v1.PSGLDOptimizer(0.1, data_size=16, seed=0), "mse")
expected = fit(linear_model(PSGLD(0.1, data_size=16, seed=0)), 3).get_weights()[0]
np.testing.assert_allclose(fit(model, 3).get_weights()[0], expected, atol=1e-5)
with pytest.raises(TypeError, match="Keras 3 model.*Keras 2"):
    fit(model, 1, callbacks=[PosteriorSamples(0, 1)])
"""
    run_python("-c", script)


def test_saved_state_keeps_its_order():
    # Keras restores by position, so users' files depend on this.
    optimizer = PSGLD(0.5, data_size=1, seed=2**62 + 1)
    optimizer.apply([tf.constant([3.0], tf.float16)], [tf.Variable([0.0], dtype=tf.float16)])
    assert [v.numpy().tolist() for v in optimizer.variables] == [1, 0.5, 2**62 + 1, [9.0]]
    assert optimizer.variables[-1].dtype == "float32"


@pytest.mark.parametrize(
    ("sampler", "own"),
    [
        (PSGLD, {"rho": 0.9, "epsilon": 0.1, "freeze_after": 3, "lazy_sparse": True}),
        (SGLD, {"lazy_sparse": True}),
        (SGHMC, {"momentum": 0.5}),
    ],
)
def test_config_round_trip(sampler, own):
    settings = {
        "learning_rate": 0.25, "data_size": 7, "temperature": 0.5, "prior_stddev": 2, "seed": 4,
        "name": "chain", **own,
    }  # fmt: skip
    restored = keras.optimizers.deserialize(keras.optimizers.serialize(sampler(**settings)))
    assert type(restored) is sampler
    assert {name: restored.get_config()[name] for name in settings} == settings


def test_a_drawn_seed_honours_set_random_seed():
    def first_step():
        variable = tf.Variable([0.0])
        PSGLD(data_size=1).apply([tf.ones(1)], [variable])
        return variable.numpy()[0]

    keras.utils.set_random_seed(1)
    first, second = first_step(), first_step()
    keras.utils.set_random_seed(1)
    assert first_step() == first != second


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("learning_rate", -1e-3, ValueError),
        ("data_size", 0, ValueError),
        ("data_size", None, TypeError),
        ("data_size", tf.data.Dataset.range(1).repeat().cardinality(), ValueError),
        ("temperature", np.nan, ValueError),
        ("temperature", "hot", TypeError),
        ("prior_stddev", 0, ValueError),
        ("rho", 1.1, ValueError),
        ("epsilon", 0, ValueError),
        ("freeze_after", 0, ValueError),
        ("freeze_after", 1.5, TypeError),
        ("seed", 2**63, ValueError),
        ("lazy_sparse", "no", TypeError),
        ("momentum", 1, ValueError),
    ],
)
def test_bad_arguments_are_named(name, value, error):
    sampler = SGHMC if name == "momentum" else PSGLD
    with pytest.raises(error, match=f"`{name}` must be"):
        sampler(**{"learning_rate": 0.1, "data_size": 1, name: value})


def test_refuses_variables_that_are_not_real_floats():
    with pytest.raises(TypeError, match="'phase:0' is complex64"):
        PSGLD(data_size=1).build([tf.Variable([1j], dtype=tf.complex64, name="phase")])


@pytest.mark.parametrize("setting", ["temperature", "data_size", "prior_stddev", "rho", "seed"])
def test_a_setting_that_traced_steps_would_miss_cannot_be_changed(setting):
    sampler = PSGLD(data_size=4)
    config = sampler.get_config()
    with pytest.raises(AttributeError, match=f"`{setting}` is fixed"):
        setattr(sampler, setting, 2)
    assert sampler.get_config() == config
