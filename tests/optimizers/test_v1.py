"""The TensorFlow 1 style optimizer."""

import numpy as np
import pytest
import tensorflow as tf
from sklearn import datasets

from tests.optimizers import reference
from tests.processes import run_python
from tf_plugin.optimizers.v1 import PSGLDOptimizer

v1 = tf.compat.v1
SETTINGS = {"data_size": 50, "prior_stddev": 0.5, "seed": 3}
either_kind_of_variable = pytest.mark.parametrize("use_resource", [True, False])


@either_kind_of_variable
def test_trains_a_convolutional_network_on_the_native_kernel(use_resource):
    images, labels = datasets.load_digits(return_X_y=True)
    with tf.Graph().as_default() as graph, v1.variable_scope("net", use_resource=use_resource):
        v1.set_random_seed(0)
        x = tf.constant(images.reshape(-1, 8, 8, 1) / 16, tf.float32)
        features = tf.nn.relu(tf.nn.conv2d(x, v1.get_variable("filters", [3, 3, 1, 8]), 2, "SAME"))
        logits = tf.reshape(features, [-1, 128]) @ v1.get_variable("dense", [128, 10])
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        step = v1.train.get_or_create_global_step()
        optimizer = PSGLDOptimizer(0.01, data_size=len(labels), prior_stddev=1)
        train = optimizer.minimize(loss, global_step=step)
        with v1.Session() as session:
            session.run(v1.global_variables_initializer())
            assert not session.run(v1.report_uninitialized_variables()).size
            for _ in range(100):
                session.run(train)
            assert session.run(step) == 100
            assert np.mean(session.run(logits).argmax(axis=1) == labels) > 0.8
    assert "ApplyPSGLD" in {op.type for op in graph.get_operations()}


@either_kind_of_variable
@pytest.mark.slow
def test_matches_numpy_across_a_saver(use_resource, form, tmp_path):
    lazy = use_resource == (form == "native")

    def run(rates, restore):
        with tf.Graph().as_default():
            dense, table = (v1.Variable([1.0, 2.0], use_resource=use_resource) for _ in range(2))
            loss = tf.reduce_sum(3 * dense) + tf.reduce_sum(tf.gather(table, [0, 0]))
            rate = v1.placeholder(tf.float32, [])
            train = PSGLDOptimizer(rate, lazy_sparse=lazy, **SETTINGS).minimize(loss)
            saver = v1.train.Saver()
            with v1.Session() as session:
                session.run(v1.global_variables_initializer())
                if restore:
                    saver.restore(session, f"{tmp_path}/model")
                for value in rates:
                    session.run(train, {rate: value})
                saver.save(session, f"{tmp_path}/model")
                return session.run([dense, table])

    run([0.5, 0.25], restore=False)
    dense, table = run([0.125], restore=True)
    settings = {"learning_rate": [0.5, 0.25, 0.125], **SETTINGS}
    np.testing.assert_allclose(dense, reference.psgld([1, 2], [[3, 3]] * 3, **settings), atol=1e-5)
    touched = [[0]] * 3 if lazy else None
    expected = reference.psgld([1, 2], [[2, 0]] * 3, variable=1, touched=touched, **settings)
    np.testing.assert_allclose(table, expected, atol=1e-5)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function, tf.function(jit_compile=True)])
def test_works_outside_a_session(wrap):
    variable, optimizer = tf.Variable([1.0, 2.0]), PSGLDOptimizer(lambda: 0.25, **SETTINGS)

    @wrap
    def step():
        optimizer.minimize(lambda: tf.reduce_sum(variable), var_list=[variable])

    step()
    step()
    expected = reference.psgld([1, 2], [[1, 1]] * 2, learning_rate=0.25, **SETTINGS)
    np.testing.assert_allclose(variable, expected, atol=1e-5)


@pytest.mark.slow
def test_export_reaches_every_spelling_and_importing_does_not():
    script = """
import tensorflow as tf, tensorflow.compat.v1 as v1, tf_plugin
assert not hasattr(tf.compat.v1.train, "PSGLDOptimizer")
v1.disable_v2_behavior()
tf_plugin.optimizers.v1.export()
tf_plugin.optimizers.v1.export()
from tensorflow.compat.v1.train import PSGLDOptimizer
assert PSGLDOptimizer is v1.train.PSGLDOptimizer is tf.compat.v1.train.PSGLDOptimizer
w = v1.get_variable("w", initializer=3.0)
train = tf.compat.v1.train.PSGLDOptimizer(0.5, data_size=1, temperature=0).minimize(w)
with v1.Session() as session:
    session.run(v1.global_variables_initializer())
    session.run(train)
    assert abs(session.run(w) - 2.5) < 1e-4
"""
    run_python("-c", script)
