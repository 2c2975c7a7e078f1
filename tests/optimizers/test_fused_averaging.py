"""`Lookahead` and `SWA` stand for the optimizer that they wrap."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.optimizers import fused, models
from tf_plugin.optimizers import SWA, Lookahead, NovoGrad, Yogi

WRAPPERS = pytest.mark.parametrize("wrapper", [Lookahead, SWA])
SETTINGS = {
    "learning_rate": 0.25,
    "weight_decay": 0.5,
    "clipvalue": 0.1,
    "loss_scale_factor": 8.0,
    "use_ema": True,
    "ema_momentum": 0.5,
    "gradient_accumulation_steps": 2,
    "beta_1": 0.5,
}


@WRAPPERS
def test_settings_reach_the_inner_optimizer(wrapper):
    def run(optimizer):
        for name, value in SETTINGS.items():
            setattr(optimizer, name, value)
            assert getattr(optimizer, name) == value
        optimizer.exclude_from_weight_decay(var_names=["w1"])
        weights = fused.variables([(3,), (3,)])
        fused.train(optimizer, weights)
        optimizer.finalize_variable_values(weights)
        return [*fused.values(weights), optimizer.scale_loss(1.0)]

    fused.assert_close(run(wrapper("adam")), run(keras.optimizers.Adam()))


def test_a_wrapper_keeps_its_own_settings():
    outer = Lookahead(Lookahead("sgd", 2), 3)
    outer.sync_period = 4
    assert (outer.sync_period, outer.inner_optimizer.sync_period) == (4, 2)


@WRAPPERS
def test_a_loss_scaler_takes_over_the_scaling(wrapper):
    inner = wrapper(keras.optimizers.SGD(1.0, loss_scale_factor=4.0))
    optimizer, w = keras.optimizers.LossScaleOptimizer(inner, 16.0), keras.Variable([0.0])
    optimizer.apply([optimizer.scale_loss(tf.ones(1))], [w])
    assert w.numpy() == -1


@WRAPPERS
def test_the_moving_average_can_be_swapped_in(wrapper):
    def run(wrap):
        inner = wrap(keras.optimizers.SGD(0.1, use_ema=True, ema_momentum=0.5))
        model = models.linear_model(keras.optimizers.LossScaleOptimizer(inner), run_eagerly=True)
        return models.fit(model, 3, callbacks=[keras.callbacks.SwapEMAWeights(True)])

    models.assert_same_weights(run(wrapper), run(lambda plain: plain), atol=1e-5)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_blended_weights_keep_their_constraints(wrap):
    for optimizer in (
        Lookahead(keras.optimizers.SGD(1.0), 2),
        SWA(keras.optimizers.SGD(1.0), 0, 1),
    ):
        weights = fused.variables([(5,)])
        weights[0].constraint = keras.constraints.UnitNorm()
        fused.train(optimizer, weights, 4, wrap)
        if isinstance(optimizer, SWA):
            optimizer.assign_average_vars(weights)
        np.testing.assert_allclose(np.linalg.norm(weights[0].numpy()), 1, rtol=1e-5)


def test_the_mean_of_bfloat16_weights_keeps_moving():
    w = keras.Variable([64.0], dtype="bfloat16")
    optimizer = SWA(keras.optimizers.SGD(1.0), average_period=1)
    for step in range(40):  # No step after the tenth moves the mean by half a bit of bfloat16.
        optimizer.apply([tf.constant([-2.0 * (step == 10)], tf.bfloat16)], [w])
    optimizer.assign_average_vars([w])
    assert w.numpy() == (10 * 64 + 30 * 66) / 40


@pytest.mark.parametrize("batches", [None, 2])
def test_the_mean_of_a_trained_optimizer_holds_only_the_steps_since_it_was_wrapped(batches):
    def descend(optimizer, steps):
        for _ in range(steps * (batches or 1)):
            optimizer.apply([-tf.ones(1)], [w])

    w, plain = keras.Variable([0.0]), keras.optimizers.SGD(1.0, gradient_accumulation_steps=batches)
    descend(plain, 5)
    optimizer = SWA(plain, start_averaging=1, average_period=3)
    descend(optimizer, 2)
    with pytest.raises(ValueError, match="no mean yet"):
        optimizer.assign_average_vars([w])
    descend(optimizer, 5)
    optimizer.assign_average_vars([w])
    assert w.numpy() == (8 + 11) / 2


def test_a_traced_function_does_not_assign_a_mean_of_nothing():
    w, optimizer = keras.Variable([3.0]), SWA("sgd")
    optimizer.build([w])
    with pytest.raises(tf.errors.InvalidArgumentError, match="no mean yet"):
        tf.function(lambda: optimizer.assign_average_vars([w]))()
    tf.function(lambda: optimizer.assign_average_vars([w]), jit_compile=True)()
    assert w.numpy() == 3


def test_no_gradients_are_no_step_and_variables_may_come_from_a_generator():
    w, optimizer = keras.Variable([0.0]), Lookahead(keras.optimizers.SGD(1.0), 2)
    optimizer.apply([], [w])
    for _ in range(2):
        optimizer.apply([-tf.ones(1)], iter([w]))
    assert w.numpy() == 1


def test_slots_have_paths_of_their_own():
    """An HDF5 file stores each under its path."""
    optimizer = SWA(NovoGrad(amsgrad=True))
    optimizer.build(fused.variables())
    paths = [x.path for x in optimizer.variables]
    assert len(set(paths)) == len(paths)


def test_the_old_name_of_the_learning_rate_serves():
    assert Yogi(lr=0.5).learning_rate == 0.5
