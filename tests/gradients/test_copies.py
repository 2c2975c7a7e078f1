"""Rules reach the ops of a function that was traced before, or the call is refused."""

import numpy as np
import pytest
import tensorflow as tf

from tf_plugin import elementwise, gradients

X = tf.constant([-1.0, 2.0])
PASS_THROUGH = {"Relu": lambda op, upstream: upstream}


def slope(function):
    with tf.GradientTape() as tape:
        tape.watch(X)
        y = function(X)
    return tf.convert_to_tensor(tape.gradient(y, X))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.nn.relu(tf.recompute_grad(tf.sin)(x)),
        tf.recompute_grad(lambda x: tf.nn.relu(tf.sin(x))),
    ],
    ids=["beside", "inside"],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_rule_and_recompute_grad(function):
    concrete = tf.function(function).get_concrete_function(X)
    with gradients.override(PASS_THROUGH):
        np.testing.assert_allclose(slope(concrete), np.cos(X), rtol=1e-6)


@pytest.mark.parametrize("relu", [tf.nn.relu, tf.function(lambda x: tf.nn.relu(x))])
def test_gradients_that_were_fixed_by_tracing_are_refused(relu):
    concrete = tf.function(lambda: slope(relu)).get_concrete_function()
    with pytest.raises(ValueError, match="inside itself"), gradients.override(PASS_THROUGH):
        concrete()


def test_an_op_that_is_already_fused_is_refused():
    concrete = tf.function(elementwise.fuse(lambda x: tf.nn.relu(x) * x)).get_concrete_function(X)
    with pytest.raises(ValueError, match="already fused"), gradients.override(PASS_THROUGH):
        concrete(X)
    with pytest.raises(ValueError, match=r"cannot be overridden or guided .* already fused"):
        gradients.guided_backprop(concrete)(X)


@pytest.mark.parametrize("mode", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_vectorized_map_keeps_the_rules_of_a_loaded_function(mode, tmp_path):
    module = tf.Module()
    inner = tf.function(lambda x: gradients.binary_threshold(x, surrogate="clipped"))
    module.f = tf.function(
        lambda x: gradients.reverse_gradient(x, 3.0) + inner(x / 1.5),
        input_signature=[tf.TensorSpec([])],
    )
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    actual = mode(lambda: slope(lambda x: tf.vectorized_map(loaded.f, x)))()
    np.testing.assert_allclose(actual, [-3 + 1 / 1.5, -3], rtol=1e-6)
