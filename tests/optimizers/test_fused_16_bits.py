"""With 16-bit weights, a rule computes in float32."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from tests.optimizers.fused import KERAS, assert_fused, skip_if_broken, values
from tf_plugin import optimizers
from tf_plugin.optimizers import fuse

ADDONS = ["Yogi", "NovoGrad", "LazyAdam", "RectifiedAdam", "AdaBelief"]


def moved(optimizer, dtype, steps=4, gradient=(0.5, -2.0), start=0.0, kind=keras.Variable):
    w = kind(tf.constant([start] * len(gradient), dtype))
    for _ in range(steps):
        optimizer.apply([tf.constant(gradient, dtype)], [w])
    return values([w])[0] - start


@pytest.mark.parametrize("name", [*KERAS, *ADDONS])
def test_bfloat16_weights_move_as_float32_ones_do(name):
    skip_if_broken(name)
    if name in ADDONS:
        actual, expected = (
            moved(getattr(optimizers, name)(0.1), x) for x in ("bfloat16", "float32")
        )
    else:
        make = functools.partial(getattr(keras.optimizers, name), 0.1)
        actual, expected = moved(fuse(make()), "bfloat16"), moved(make(), "float32")
    np.testing.assert_allclose(actual, expected, rtol=0.04)


@pytest.mark.parametrize("kind", [keras.Variable, tf.Variable])
def test_adam_does_not_divide_by_a_square_that_float16_cannot_hold(kind, form):
    make = functools.partial(keras.optimizers.AdamW, 0.1)
    actual = moved(fuse(make()), "float16", 1, [1e-3], kind=kind)
    np.testing.assert_allclose(actual, moved(make(), "float32", 1, [1e-3]), rtol=0.01)


def test_a_loss_scale_and_a_norm_may_exceed_float16():
    scaled = fuse(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(1.0), 2.0**16))
    np.testing.assert_array_equal(moved(scaled, "float16", 1, [2.0**14]), [-0.25])
    actual = moved(optimizers.NovoGrad(1.0, 0.0), "float16", 2, [300.0, 400.0])
    np.testing.assert_allclose(actual, [-1.2, -1.6], rtol=0.01)


class Compensated(keras.optimizers.Optimizer):
    def build(self, variables):
        super().build(variables)
        self.errors = self.add_optimizer_variables(variables, "error")

    def update_step(self, gradient, variable, learning_rate):
        error, before = self.errors[self._get_variable_index(variable)], variable + 0
        change = error - gradient * ops.cast(learning_rate, self.dtype_of(variable))
        variable.assign_add(change)
        error.assign(change - (variable - before))

    def dtype_of(self, variable):
        return variable.dtype


class CompensatedInBfloat16(Compensated):
    def dtype_of(self, variable):
        return "bfloat16"


@pytest.mark.parametrize("cls", [Compensated, CompensatedInBfloat16])
def test_a_rule_sees_its_own_rounding(cls):
    optimizer = fuse(cls(2.0**-10))
    np.testing.assert_allclose(moved(optimizer, "bfloat16", 32, [1.0], 1.0), -(2.0**-5), atol=2e-3)
    assert_fused(optimizer)
