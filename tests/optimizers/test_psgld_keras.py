"""PSGLD as a Keras optimizer."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.graphs import op_types
from tests.optimizers import reference
from tests.processes import run_python
from tf_plugin.optimizers import PSGLD

X = np.random.default_rng(0).normal(size=(16, 3)).astype(np.float32)
Y = X @ np.float32([[1], [-2], [0.5]])


def linear_model(optimizer, **options):
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(optimizer, "mse", **options)
    return model


def fit(model, steps):
    model.fit(X, Y, batch_size=len(X), epochs=steps, shuffle=False, verbose=0)
    return model


@pytest.mark.parametrize(
    "options", [{"jit_compile": False}, {"jit_compile": True}, {"run_eagerly": True}], ids=str
)
def test_fit_matches_numpy(options):
    settings = {"learning_rate": 0.125, "data_size": 16, "prior_stddev": 2.0, "seed": 5}
    model = fit(linear_model(PSGLD(**settings), **options), steps=3)
    assert model.jit_compile == options.get("jit_compile", False)
    kernel, bias, kernel_gradients, bias_gradients = np.zeros((3, 1)), np.zeros(1), [], []
    for _ in range(3):
        slope = 2 * (X @ kernel + bias - Y) / len(X)
        kernel_gradients.append(X.T @ slope)
        bias_gradients.append(slope.sum(axis=0))
        kernel = reference.psgld(np.zeros((3, 1)), kernel_gradients, **settings, variable=0)
        bias = reference.psgld(np.zeros(1), bias_gradients, **settings, variable=1)
    np.testing.assert_allclose(model.weights[0].numpy(), kernel, atol=1e-5)
    np.testing.assert_allclose(model.weights[1].numpy(), bias, atol=1e-5)


def test_one_op_call_updates_every_variable():
    variables = [tf.Variable(tf.ones(3, dtype)) for dtype in ("float32", "float16", "float64") * 2]
    optimizer = PSGLD(data_size=1)
    types = op_types(lambda: optimizer.apply([tf.ones_like(v) for v in variables], variables))
    assert types.count("ApplyPSGLD") == 1


@pytest.mark.parametrize("jit_compile", [False, True])
def test_resumes_bit_for_bit_in_a_new_process(jit_compile, tmp_path):
    decay = keras.optimizers.schedules.InverseTimeDecay(0.1, 1, 0.5)
    optimizer = PSGLD(decay, data_size=16, temperature=decay, prior_stddev=3, freeze_after=4)
    model = fit(linear_model(optimizer, jit_compile=jit_compile), steps=2)
    model.save(tmp_path / "model.keras")
    resume = f"""
import keras, tf_plugin
from tests.optimizers.test_psgld_keras import fit
fit(keras.saving.load_model("{tmp_path}/model.keras"), 3).save_weights("{tmp_path}/end.weights.h5")
"""
    run_python("-c", resume)
    expected = fit(model, steps=3).get_weights()
    model.set_weights([np.zeros_like(weight) for weight in expected])
    model.load_weights(tmp_path / "end.weights.h5")
    for actual, weight in zip(model.get_weights(), expected, strict=True):
        np.testing.assert_array_equal(actual, weight)


def test_saved_state_keeps_its_order():
    # Keras restores by position, so users' files depend on this.
    optimizer = PSGLD(0.5, data_size=1, seed=2**62 + 1)
    optimizer.apply([tf.constant([3.0], tf.float16)], [tf.Variable([0.0], dtype=tf.float16)])
    assert [v.numpy().tolist() for v in optimizer.variables] == [1, 0.5, 2**62 + 1, [9.0]]
    assert optimizer.variables[-1].dtype == "float32"


def test_config_round_trip():
    settings = {
        "learning_rate": 0.25, "data_size": 7, "temperature": 0.5, "prior_stddev": 2,
        "rho": 0.9, "epsilon": 0.1, "freeze_after": 3, "seed": 4, "name": "chain",
    }  # fmt: skip
    restored = keras.optimizers.deserialize(keras.optimizers.serialize(PSGLD(**settings)))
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


def test_mirrored_replicas_and_other_devices_match_one_cpu():
    script = """
import numpy as np, tensorflow as tf
from tests.graphs import op_types
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from tests.optimizers.test_psgld_keras import PSGLD, fit, linear_model

expected = fit(linear_model(PSGLD(0.1, data_size=16, seed=0)), 3).weights[0].numpy()
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    model = linear_model(PSGLD(0.1, data_size=16, seed=0))
first, second = fit(model, 3).weights[0].value.values
np.testing.assert_array_equal(first, second)
np.testing.assert_allclose(first, expected, atol=1e-5)

def step_on(*devices):
    variables = []
    for device in devices:
        with tf.device(device):
            variables.append(tf.Variable([1.0, 2.0]))
    optimizer = PSGLD(0.1, data_size=1, seed=0)
    optimizer.build(variables)
    step = tf.function(lambda: optimizer.apply([tf.ones(2)] * len(devices), variables))
    step()
    return [variable.numpy() for variable in variables], op_types(step).count("ApplyPSGLD")

expected, _ = step_on("CPU:0", "CPU:0")
for devices, native_calls in [(("CPU:0", "CPU:1"), 2), (("/device:XLA_CPU:0",) * 2, 0)]:
    values, calls = step_on(*devices)
    assert calls == native_calls, (devices, calls)
    np.testing.assert_allclose(values, expected, atol=1e-5)
"""
    # XLA_CPU stands in for an accelerator: it is a device on which the kernel is not registered.
    run_python("-c", script, TF_XLA_FLAGS="--tf_xla_enable_xla_devices")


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
    ],
)
def test_bad_arguments_are_named(name, value, error):
    with pytest.raises(error, match=f"`{name}` must be"):
        PSGLD(**{"data_size": 1, name: value})


def test_refuses_variables_that_are_not_real_floats():
    with pytest.raises(TypeError, match="'phase:0' is complex64"):
        PSGLD(data_size=1).build([tf.Variable([1j], dtype=tf.complex64, name="phase")])
