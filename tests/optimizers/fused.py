"""Compares a fused optimizer with the plain one, which is the reference."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_plugin.optimizers import fuse

SHAPES = [(9, 5), (9, 5), (37,), (), (2, 3, 4)]
KERAS = sorted(
    name
    for name, value in vars(keras.optimizers).items()
    if isinstance(value, type) and issubclass(value, keras.optimizers.Optimizer)
    if name not in ("Optimizer", "LossScaleOptimizer", "MultiOptimizer")
)


def skip_if_broken(name):
    if name == "Muon":
        try:
            keras.optimizers.Muon().apply([tf.ones([2, 2])], variables([(2, 2)]))
        except AttributeError:
            pytest.skip("this Keras's own Muon fails on TensorFlow")


def variables(shapes=SHAPES, dtype="float32"):
    rng = np.random.default_rng(0)
    return [
        keras.Variable(rng.normal(size=shape), dtype=dtype, name=f"w{i}")
        for i, shape in enumerate(shapes)
    ]


def gradients(step, like, sparse=False):
    """The first is sparse if asked, with repeated rows."""
    rng = np.random.default_rng(step + 1)
    dense = [tf.constant(rng.normal(size=x.shape), x.dtype) for x in like]
    if sparse:
        dense[0] = tf.IndexedSlices(dense[0][:5], tf.constant(rng.integers(0, 4, 5) + step % 2))
    return dense


def densified(gradient, variable):
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    return tf.math.unsorted_segment_sum(gradient.values, gradient.indices, variable.shape[0])


def values(*lists):
    return [np.asarray(variable.numpy(), np.float64) for each in lists for variable in each]


def assert_close(actual, expected, tolerance=2e-5):
    for ours, theirs in zip(actual, expected, strict=True):
        assert np.isfinite(theirs).all()
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def train(optimizer, weights, steps=4, wrap=lambda f: f, sparse=False, densify=False, first=0):
    if not optimizer.built:
        optimizer.build(weights)
    step = wrap(lambda given: optimizer.apply(given, weights))
    for number in range(first, first + steps):
        given = gradients(number, weights, sparse)
        step(list(map(densified, given, weights)) if densify else given)
    return values(weights, optimizer.variables)


def compare(make, shapes=SHAPES, dtype="float32", tolerance=2e-5, wrap=lambda f: f, **options):
    """Returns the fused optimizer."""
    fused = fuse(make())
    actual = train(fused, variables(shapes, dtype), wrap=wrap, **options)
    expected = train(make(), variables(shapes, dtype), densify=True, **options)
    assert_close(actual, expected, tolerance)
    return fused


def agree(run, tolerance=2e-5):
    """`run` takes a function that fuses an optimizer or else leaves it plain, and gives arrays."""
    assert_close(run(fuse), run(lambda plain: plain), tolerance)


def assert_fused(optimizer):
    assert "over" in optimizer.explain()
    assert "not fused" not in optimizer.explain()
