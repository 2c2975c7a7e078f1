import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import special

from tests.gradients.contexts import forward_mode, gradient
from tf_plugin import gradients
from tf_plugin.gradients import BinaryThreshold, binary_threshold, compare_and_set

X = np.float32([[-2, 0.5, 1], [0.25, 1.5, 3]])
SLOPES = {
    "identity": np.ones_like,
    "clipped": lambda distance: np.abs(distance) <= 1,
    "sigmoid": lambda distance: special.expit(distance) * special.expit(-distance),
}


def all_gradients(function, *values):
    variables = [tf.Variable(value) for value in values]
    with tf.GradientTape() as tape:
        output = function(*variables)
    return output, tape.gradient(output, variables)


@pytest.mark.parametrize("surrogate", SLOPES)
def test_thresholds(surrogate):
    threshold = np.float32([0, 0.5, 2])
    slope, above = SLOPES[surrogate](X - threshold) * 1.0, threshold < X
    output, found = all_gradients(lambda x, t: binary_threshold(x, t, surrogate), X, threshold)
    np.testing.assert_array_equal(output, above)
    for actual, expected in zip(found, [slope, -slope.sum(0)], strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-6)

    output, found = all_gradients(lambda *x: compare_and_set(*x, surrogate), X, threshold, 5.0, 2.0)
    np.testing.assert_array_equal(output, np.where(above, 5, 2))
    for actual, expected in zip(found, [3 * slope, -3 * slope.sum(0), 3, 3], strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("value", "dtype"), [(1e8, "float32"), (np.inf, "float32"), (4096, "float16")]
)
def test_straight_through_values_are_exact(value, dtype):
    x = tf.constant([value, -value, 0.5], dtype)
    assert gradients.straight_through_sign(x).numpy().tolist() == [1, -1, 1]
    assert gradients.straight_through_round(x).numpy().tolist() == [value, -value, 0]
    for function in (gradients.straight_through_sign, gradients.straight_through_round):
        assert gradient(function, x).numpy().tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (gradients.reverse_gradient, [-3, 4]),
        (lambda x: gradients.reverse_gradient(x, tf.Variable(0.5)), [-1.5, 2]),
        (lambda x: gradients.scale_gradient(x, [2, 0]), [6, 0]),
        (lambda x: gradients.clip_gradient(x, value=3.5), [3, -3.5]),
        (lambda x: gradients.clip_gradient(x, norm=2.5), [1.5, -2]),
    ],
)
def test_identities_with_another_gradient(function, expected):
    x = tf.constant([np.inf, 2.0])
    assert function(x).numpy().tolist() == [np.inf, 2]
    assert gradient(lambda x: function(x) * [3, -4], x).numpy().tolist() == expected


@pytest.mark.parametrize("dtype", ["float32", "mixed_float16"])
def test_layers_and_activations_train_and_save(dtype, tmp_path):
    layers = [
        keras.layers.Activation(gradients.straight_through_round, dtype=dtype),
        gradients.scale_gradient.layer(factor=2.0),
        BinaryThreshold(0.75, "clipped", dtype=dtype),
    ]
    model = keras.Sequential([keras.Input([3]), *layers])
    model.compile(
        keras.optimizers.SGD(1.0), lambda _, y: keras.ops.sum(y, -1), auto_scale_loss=False
    )
    model.fit(X, X, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    # Rounding gives [[-2, 0, 1], [0, 2, 3]], of which one in each column is within 1 of 0.75.
    assert loaded.get_weights()[0].tolist() == [1.25] * 3
    assert gradient(loaded, X).numpy().tolist() == [[0, 0, 2], [0, 2, 0]]


def test_bad_arguments():
    with pytest.raises(ValueError, match="`surrogate` must be one of 'identity'"):
        binary_threshold(X, surrogate="tanh")
    with pytest.raises(ValueError, match="`surrogate` must be one of"):
        BinaryThreshold(surrogate="tanh")
    with pytest.raises(TypeError, match="`x` must be floating-point"):
        binary_threshold([0, -1], -0.5)
    for limits in ({}, {"value": 1, "norm": 1}, {"value": -1}):
        with pytest.raises(ValueError, match=r"either `value` or `norm`|`value` must be"):
            gradients.clip_gradient(X, **limits)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_each_is_the_same_in_every_context(dtype):
    def all_of_them(x, threshold):
        return [
            *(binary_threshold(x, threshold, surrogate) for surrogate in SLOPES),
            *(compare_and_set(x, threshold, x, -1, surrogate) for surrogate in SLOPES),
            gradients.straight_through_round(x),
            gradients.straight_through_sign(x),
            gradients.scale_gradient(x, threshold),
            gradients.reverse_gradient(x),
            gradients.clip_gradient(x, value=1),
            gradients.clip_gradient(x, norm=1),
        ]

    report = gradients.check(all_of_them, X.astype(dtype), np.array([0, 0.75, 2], dtype))
    assert [row.verdict for row in report.rows[:-1]] == ["ok"] * 5


@pytest.mark.parametrize("mode", [lambda f: f, tf.function], ids=["eager", "graph"])
@pytest.mark.parametrize(
    "function", [gradients.clip_gradient.bind(value=0.5), gradients.guided_backprop(tf.nn.relu)]
)
def test_a_rule_that_is_not_linear_refuses_forward_mode(function, mode):
    with pytest.raises(ValueError, match="has no forward mode"):
        mode(lambda x: forward_mode(function, x))(tf.constant(X))
