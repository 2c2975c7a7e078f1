import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from tf_plugin.addons import layers

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(4, 6, 6, 6)))


def standardized(x, axes):
    x = np.float64(x)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-3)


@pytest.mark.parametrize("axis", [1, 2, -2, -1])
def test_normalization_far_from_zero(axis):
    x = X + 300
    last = np.moveaxis(x, axis, -1)
    each = np.moveaxis(standardized(last, (1, 2)), -1, axis)
    np.testing.assert_allclose(layers.InstanceNormalization(axis=axis)(x), each, atol=1e-3)
    groups = standardized(last.reshape(4, 36, 2, 3), (1, 3)).reshape(x.shape)
    actual = layers.GroupNormalization(2, axis)(x)
    np.testing.assert_allclose(actual, np.moveaxis(groups, -1, axis), atol=1e-3)


@pytest.mark.parametrize(("kind", "reduce"), [("Average", np.mean), ("Max", np.max)])
def test_pooling_with_unknown_sizes_and_its_gradient(kind, reduce):
    x = tf.constant(np.stack([X, X + 1], 1))
    layer = getattr(layers, f"Adaptive{kind}Pooling3D")((3, 2, 3), "channels_first")
    function = tf.function(layer, input_signature=[tf.TensorSpec([None, 2, None, None, None])])
    assert function.get_concrete_function().structured_outputs.shape == (None, 2, 3, 2, 3)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    expected = reduce(x.numpy().reshape(4, 2, 3, 2, 2, 3, 3, 2), (3, 5, 7))
    np.testing.assert_allclose(y, expected, atol=1e-6)
    np.testing.assert_allclose(np.sum(tape.gradient(y, x) * x), expected.sum(), 1e-4)
    with pytest.raises(tf.errors.InvalidArgumentError, match="multiple of `output_size`"):
        function(x[:, :, 1:])


def test_stochastic_depth_draws_once_for_the_batch():
    layer = layers.StochasticDepth(0.8, seed=0)
    step = tf.function(lambda: layer([tf.ones(3), 2 * tf.ones(3)], training=True))
    results = [tuple(step().numpy()) for _ in range(200)]
    assert set(results) == {(1, 1, 1), (3, 3, 3)}
    assert 140 < results.count((3, 3, 3)) < 180


def test_the_spectral_norm_becomes_one_without_rounding_the_kernel():
    dense = keras.layers.Dense(3, dtype="mixed_bfloat16")
    layer = layers.SpectralNormalization(dense, 50, dtype="mixed_bfloat16")
    assert layer(X).dtype == tf.bfloat16
    dense.kernel.assign(kernel := X[0, 0, :, :3] + 1)
    layer(X, training=True)
    np.testing.assert_allclose(dense.kernel, kernel / np.linalg.norm(kernel, 2), 1e-5)
    assert [weight.name for weight in layer.weights] == ["kernel", "bias", "sn_u"]
    dense.kernel.assign(0 * kernel)
    assert not np.float32(layer(X, training=True)).any()
    assert layer.u.numpy().any()


def test_weight_normalization_starts_from_the_data_once():
    dense = keras.layers.Dense(3, "relu")
    layer, x = layers.WeightNormalization(dense), X[0, 0]
    layer.build(x.shape)
    v, step = dense.kernel.numpy(), tf.function(layer)
    step(x)
    g, bias = 1 / (x @ v).std(0), -(x @ v).mean(0) / (x @ v).std(0)
    expected = np.maximum(2 * x @ (g * v / np.linalg.norm(v, axis=0)) + bias, 0)
    np.testing.assert_allclose(step(2 * x), expected, atol=1e-5)
    assert [weight.name for weight in layer.weights] == ["g", "kernel", "bias", "initialized"]
    layer.g.assign(-g)
    before = layer(x)
    np.testing.assert_allclose([layer.remove()(x), layer(x)], [before] * 2, atol=1e-5)


def test_one_example_leaves_the_layer_as_it_is():
    dense = keras.layers.Dense(3)
    expected = dense(X[0, 0, :1])
    np.testing.assert_allclose(layers.WeightNormalization(dense)(X[0, 0, :1]), expected, atol=1e-6)


def test_the_inner_layer_keeps_its_losses_and_state():
    inner = keras.layers.GRU(3, dropout=0.5, activity_regularizer="l2", recurrent_regularizer="l2")
    layer = layers.WeightNormalization(inner, False)
    first, second = layer(X[0, :1], training=True), layer(X[0, :1], training=True)
    assert not np.allclose(first, second)
    expected = [0.01 * np.sum(np.square(second)), 0.01 * np.sum(np.square(layer.v))]
    np.testing.assert_allclose(layer.losses, expected, 1e-5)


def test_masks_pass_through():
    ids = keras.Input([None], dtype="int32")
    x = layers.SpectralNormalization(keras.layers.Embedding(5, 4, mask_zero=True))(ids)
    x = layers.StochasticDepth()([x, layers.GELU()(x)])
    x = layers.WeightNormalization(keras.layers.Dense(4))(x)
    model = keras.Model(ids, layers.WeightNormalization(keras.layers.LSTM(2), False)(x))
    np.testing.assert_allclose(model(np.int32([[1, 3, 0, 0]])), model(np.int32([[1, 3]])), 1e-5)


def test_inside_time_distributed():
    inner = layers.WeightNormalization(keras.layers.Dense(2), False)
    model = keras.Sequential([keras.Input([6, 6]), keras.layers.TimeDistributed(inner)])
    expected = X[0] @ inner.v.numpy()
    np.testing.assert_allclose(model.predict_on_batch(X[0]), expected, atol=1e-5)


def network(policy):
    keras.utils.set_random_seed(0)
    own = {"dtype": policy}
    images = keras.Input(X.shape[1:])
    x = layers.WeightNormalization(keras.layers.Conv2D(6, 3, padding="same", **own))(images)
    x = layers.GELU(**own)(layers.InstanceNormalization(**own)(x))
    branch = layers.SpectralNormalization(keras.layers.Conv2D(6, 1, **own))(x)
    x = layers.StochasticDepth(1.0, **own)([x, layers.GroupNormalization(2, **own)(branch)])
    x = layers.AdaptiveMaxPooling2D(1, **own)(layers.AdaptiveAveragePooling2D(2, **own)(x))
    return keras.Model(images, x)


def trained(model, **options):
    model.compile(keras.optimizers.SGD(0.1), "mse", **options)
    return model.fit(X, X[:, :1, :1], epochs=3, shuffle=False, verbose=0).history["loss"]


def test_training_agrees_in_each_mode_and_after_saving(tmp_path):
    model = network("float32")
    expected = trained(model)
    np.testing.assert_allclose(trained(tf_plugin.accelerate(network("float32"))), expected, 1e-3)
    np.testing.assert_allclose(trained(network("mixed_float16"), jit_compile=True), expected, 0.03)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded(X + 1), model(X + 1))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: layers.GroupNormalization(0), "groups"),
        (lambda: layers.InstanceNormalization(axis=-4)(X), "no axis of channels"),
        (lambda: layers.AdaptiveMaxPooling1D(4)(keras.Input([6, 1])), "multiple of"),
        (lambda: layers.AdaptiveMaxPooling1D(0), "output_size"),
        (lambda: layers.StochasticDepth(1.5), "survival_probability"),
        (lambda: layers.StochasticDepth()(keras.Input([2])), "list of two"),
        (lambda: layers.WeightNormalization(keras.layers.ReLU())(X), "kernel"),
        (lambda: layers.WeightNormalization(keras.layers.Conv2DTranspose(2, 1))(X), "data_init"),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
