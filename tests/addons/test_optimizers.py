import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from tests.optimizers import fused
from tf_plugin.addons import optimizers

RNG = np.random.default_rng(0)
START, GRADIENTS = np.float32(RNG.normal(size=(4, 3))), np.float32(RNG.normal(size=(4, 4, 3)))
X = np.float32(RNG.normal(size=(8, 3)))
HALVING = keras.optimizers.schedules.ExponentialDecay(0.2, 1, 0.5)
BIAS = {"exclude_from_weight_decay": ["first/bias"]}


def after_steps(optimizer, names=("w",), **keywords):
    weights = [keras.Variable(START, name=name) for name in names]
    for gradient in GRADIENTS:
        optimizer.apply_gradients([(tf.constant(gradient), w) for w in weights], **keywords)
    return weights


def adam_directions(epsilon=0):
    mean = square = 0
    for step, gradient in enumerate(GRADIENTS, 1):
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        yield mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + epsilon)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def test_the_decay_has_its_own_schedule_and_spares_names(form):
    decayed = spared = START
    for step, direction in enumerate(adam_directions()):
        decayed, spared = decayed * (1 - 0.2 / 2**step) - 0.1 * direction, spared - 0.1 * direction
    optimizer = optimizers.AdamW(HALVING, lr=0.1, exclude_from_weight_decay=["^b"])
    assert_close(after_steps(optimizer, ["ab", "ba"]), [decayed, spared])
    assert optimizer.exclude_from_weight_decay == ["^b"]


def test_decay_var_list_holds_for_one_step():
    a, b = keras.Variable([8.0], name="a"), keras.Variable([8.0], name="b")
    optimizer = optimizers.SGDW(0.5, 1.0)
    optimizer.exclude_from_weight_decay(var_list=[b])
    for only, expected in [([b], [7, 3]), (None, [2.5, 2]), ([], [1.5, 1])]:
        optimizer.minimize(lambda: a + b, [a, b], decay_var_list=only)
        assert [a.numpy(), b.numpy()] == expected


@pytest.mark.parametrize(("cls", "expected"), [(optimizers.SGDW, 2), (optimizers.AdamW, 3)])
def test_a_sparse_gradient_decays_its_own_rows(cls, expected):
    table = keras.Variable([8.0, 8.0])
    cls(0.5, 1.0).apply([tf.IndexedSlices(tf.ones(2), tf.constant([1, 1]))], [table])
    assert_close(table, [8, expected])


@pytest.mark.parametrize("kind", ["number", "variable", "function"])
def test_the_decay_can_change_after_tracing(kind):
    w, rate = keras.Variable([8.0]), tf.Variable(0.5)
    optimizer = optimizers.SGDW({"number": 0.5, "variable": rate, "function": rate.value}[kind])
    step = tf.function(lambda: optimizer.apply_gradients([(tf.zeros(1), w)]))
    step()
    rate.assign(0.25)
    if kind == "number":
        optimizer.weight_decay = 0.25
    step()
    assert w.numpy() == 3
    fused.assert_fused(optimizer)


def test_extending_keeps_the_hooks_of_the_base():
    extended = optimizers.extend_with_decoupled_weight_decay(keras.optimizers.Nadam)
    expected = after_steps(keras.optimizers.Nadam(0.1, weight_decay=2.0))
    assert_close(after_steps(extended(0.2, 0.1)), expected)


def test_lamb(form):
    scaled = plain = START
    for direction in adam_directions(1e-6):
        own = direction + 0.3 * scaled
        scaled = scaled - 0.1 * np.linalg.norm(scaled) / np.linalg.norm(own) * own
        plain = plain - 0.1 * (direction + 0.3 * plain)
    optimizer = optimizers.LAMB(0.1, weight_decay=0.3, exclude_from_layer_adaptation=["b"])
    assert_close(after_steps(optimizer, "ab"), [scaled, plain])


def test_cocob():
    w, peak, reward = START, 0, 0
    for count, gradient in enumerate(GRADIENTS, 1):
        peak, seen = np.maximum(peak, abs(gradient)), GRADIENTS[:count]
        reward = np.maximum(reward - (w - START) * gradient, 0)
        share = -seen.sum(0) / (peak * np.maximum(abs(seen).sum(0) + peak, 3 * peak))
        w = START + share * (peak + reward)
    assert_close(after_steps(optimizers.COCOB(3)), [w])


@pytest.mark.parametrize("norm", ["fro", "nuclear"])
def test_conditional_gradient(norm):
    w = START
    for gradient in GRADIENTS:
        left, _, right = np.linalg.svd(gradient)
        top = np.outer(left[:, 0], right[0])
        w = 0.8 * w - 0.4 * (top if norm == "nuclear" else gradient / np.linalg.norm(gradient))
    assert_close(after_steps(optimizers.ConditionalGradient(0.8, 2.0, ord=norm)), [w])


def test_proximal_adagrad_is_tensorflows():
    w, squares = tf.Variable(START), tf.Variable(np.full_like(START, 0.1))
    for gradient in GRADIENTS:
        tf.raw_ops.ResourceApplyProximalAdagrad(
            var=w.handle, accum=squares.handle, lr=0.3, l1=0.6, l2=0.4, grad=gradient
        )
    assert_close(after_steps(optimizers.ProximalAdagrad(0.3, 0.1, 0.6, 0.4)), [w])


@pytest.mark.parametrize(
    ("keywords", "kept"),
    [
        ({}, [0.5] * 4),
        ({"num_updates": 2}, [0.25] * 4),
        ({"start_step": 2, "dynamic_decay": True}, [0, 0, 1 / 10, 2 / 11]),
    ],
)
def test_moving_average(keywords, kept):
    average, path = START, START - GRADIENTS.cumsum(0)
    for share, w in zip(kept, path, strict=True):
        average = share * average + (1 - share) * w
    optimizer = optimizers.MovingAverage(keras.optimizers.SGD(1.0), 0.5, **keywords)
    weights = after_steps(optimizer)
    for expected in (average, path[-1]):
        optimizer.swap_weights()
        assert_close(weights, [expected])
    optimizer.assign_average_vars(weights)
    assert_close(weights, [average])


def test_an_average_of_ones_own():
    class Ramp(optimizers.AveragedOptimizerWrapper):
        def average_op(self, var, average_var, local_apply_state):
            average_var.assign_add(tf.cast(self.iterations, var.dtype) * var)

    weights = after_steps(optimizer := Ramp(keras.optimizers.SGD(1.0)))
    optimizer.assign_average_vars(weights)
    assert_close(weights, [np.tensordot(np.arange(4), START - GRADIENTS.cumsum(0), 1)])


def test_the_methods_of_keras_2(tmp_path):
    w, other = tf.Variable([8.0], trainable=False), tf.Variable([1.0])
    optimizer = optimizers.MovingAverage(optimizers.AdamW(0.25, 5.0), 0.5)
    optimizer.lr = 1.0
    optimizer.minimize(lambda: 3 * w + other, [w, other])
    slots = [optimizer.get_slot(w, name).read_value() for name in ("m", "v", "average")]
    assert_close([w, *slots], [[5], [0.3], [0.009], [6.5]])
    state, checkpoint = optimizer.get_weights(), tf.train.Checkpoint(w=w, optimizer=optimizer)
    checkpoint.read(checkpoint.write(str(tmp_path / "state"))).assert_consumed()
    with tf.GradientTape() as tape:
        loss = 3 * w + other
    optimizer.minimize(loss, lambda: [other], tape=tape)
    optimizer.set_weights(state)
    assert_close(optimizer.get_slot(other, "m"), [0.1])
    for variable, name in (w, "slow"), (tf.Variable(0.0), "m"):
        with pytest.raises(KeyError, match=name):
            optimizer.get_slot(variable, name)


def test_a_callback_can_set_lr():
    w, optimizer = keras.Variable([8.0]), optimizers.LazyAdam()
    step = tf.function(lambda: optimizer.minimize(lambda: 2 * w, [w]))
    step()
    optimizer.lr = 1000 * optimizer.lr
    step()
    assert_close(w, [6.999])


def test_decay_slows_the_rate():
    expected = START - np.tensordot(2 / (1 + 0.5 * np.arange(4)), GRADIENTS, 1)
    assert_close(after_steps(optimizers.SGDW(0.0, lr=2.0, decay=0.5)), [expected])


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda **x: optimizers.SGDW(0.1, 0.1, **x), "momentum"),
        (lambda **x: optimizers.AdamW(0.1, 0.1, **x), "beta_1"),
        (lambda **x: optimizers.LAMB(0.1, **x), "beta_2"),
        (lambda **x: optimizers.LazyAdam(0.1, **x), "beta_1"),
        (lambda **x: optimizers.AdaBelief(0.1, **x), "beta_1"),
        (lambda **x: optimizers.NovoGrad(0.1, **x), "beta_2"),
        (lambda **x: optimizers.Yogi(0.1, **x), "beta1"),
        (lambda **x: optimizers.ConditionalGradient(0.5, **x), "lambda_"),
    ],
)
def test_a_setting_follows_a_variable_or_a_function(make, name):
    expected, value = after_steps(make(**{name: 0.25})), tf.Variable(0.0)
    assert_close(after_steps(make(**{name: lambda: 0.25})), expected)
    w, optimizer = keras.Variable(START), make(**{name: value})
    step = tf.function(lambda x: optimizer.apply([x], [w])).get_concrete_function(GRADIENTS[0])
    value.assign(0.25)
    for gradient in GRADIENTS:
        step(gradient)
    assert_close([w], expected)
    fused.assert_fused(optimizer)
    assert optimizer.get_config()[name] == 0.25


def test_a_cyclical_rate_with_a_lambda_comes_back_from_its_config():
    rate = optimizers.CyclicalLearningRate(1.0, 4.0, 1, lambda cycle: 1 / cycle)
    assert type(rate).from_config(rate.get_config())(3) == 2.5


def network(policy="float32"):
    random.seed(0)
    names = "first", "second", "third"
    dense = [keras.layers.Dense(3, name=name, dtype=policy) for name in names]
    return keras.Sequential([keras.Input([3]), *dense])


def by_groups(model):
    pairs = (optimizers.SGDW(0.1, 0.1, 0.5), model.layers[0]), ("adam", model.layers[2:])
    return optimizers.MultiOptimizer(pairs)


def test_each_group_has_its_own_optimizer_and_others_have_none():
    model, slow, fast = network(), keras.optimizers.SGD(1.0), keras.optimizers.SGD(1.0)
    specs = [optimizers.MultiOptimizer.create_optimizer_spec(slow, model.layers[0])]
    specs += [optimizers.MultiOptimizer.create_optimizer_spec(fast, model.layers[2:])]
    optimizer, before = optimizers.MultiOptimizer(optimizer_specs=specs), model.get_weights()
    fast.learning_rate = 3.0
    optimizer.apply([tf.ones(w.shape) for w in model.weights], model.weights)
    moves = [np.mean(a - b) for a, b in zip(before, model.get_weights(), strict=True)]
    assert_close(moves, [1, 1, 0, 0, 3, 3])


MAKERS = {
    "AdamW": lambda _: optimizers.AdamW(HALVING, tf.Variable(0.1), **BIAS),
    "extended": lambda _: optimizers.extend_with_decoupled_weight_decay(optimizers.Yogi)(
        0.1, 0.01, 0.5, **BIAS
    ),
    "LAMB": lambda _: optimizers.LAMB(0.1, weight_decay=0.1, **BIAS),
    "COCOB": lambda _: optimizers.COCOB(10),
    "ConditionalGradient": lambda _: optimizers.ConditionalGradient(0.9),
    "ProximalAdagrad": lambda _: optimizers.ProximalAdagrad(0.1, 0.2, 0.3, 0.4),
    "MovingAverage": lambda _: optimizers.MovingAverage(optimizers.AdamW(0.1, **BIAS), 0.5),
    "MultiOptimizer": by_groups,
}


def train(model):
    for _ in range(2):
        model.train_on_batch(X, X)
    return fused.values(model.weights)


@pytest.mark.parametrize("name", MAKERS)
def test_they_are_fused_and_resume_from_a_file(name, tmp_path):
    model = network()
    model.compile(MAKERS[name](model), "mse")
    train(model)
    fused.assert_fused(model.optimizer)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    loaded.run_eagerly = True  # So few steps take less time than a trace.
    fused.assert_close(train(loaded), train(model))
    fused.assert_close(*(fused.values(x.optimizer.variables) for x in (loaded, model)))


@pytest.mark.parametrize("name", ["LAMB", "MovingAverage", "MultiOptimizer"])
def test_with_xla_a_scaled_loss_and_accelerate(name):
    plain, mixed, fast = network(), network("mixed_float16"), tf_plugin.accelerate(network())
    for model in (plain, fast):
        model.compile(MAKERS[name](model), "mse", run_eagerly=model is plain)
    scaled = keras.optimizers.LossScaleOptimizer(MAKERS[name](mixed), 64.0)
    mixed.compile(scaled, "mse", jit_compile=True)
    scaled.build(mixed.trainable_weights)  # Or the step would be traced twice.
    expected = train(plain)
    fused.assert_close(train(fast), expected)
    fused.assert_close(train(mixed), expected, 5e-3)


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda: optimizers.AdamW(-1.0), ValueError, "weight_decay"),
        (lambda: optimizers.AdamW(0.1, exclude_from_weight_decay="bias"), TypeError, "list of"),
        (lambda: optimizers.LAMB(exclude_from_layer_adaptation=["("]), ValueError, "bad regular"),
        (lambda: optimizers.LAMB(HALVING, decay=0.1), ValueError, "with a number"),
        (lambda: optimizers.LAMB(beta_1=lambda: 2), ValueError, "beta_1"),
        (lambda: optimizers.ConditionalGradient(0.5, decay=0.1), ValueError, "no `decay`"),
        (lambda: optimizers.COCOB(learning_rate=0.1), TypeError, "no learning rate"),
        (lambda: optimizers.extend_with_decoupled_weight_decay("adam"), TypeError, "class of"),
        (lambda: optimizers.extend_with_decoupled_weight_decay(optimizers.LAMB), TypeError, "own"),
        (lambda: optimizers.extend_with_decoupled_weight_decay(optimizers.SWA), TypeError, "wraps"),
        (lambda: optimizers.MultiOptimizer([("sgd", "first")]), TypeError, "a layer"),
        (lambda: by_groups(network()).build(network().weights), ValueError, "None of the"),
    ],
)
def test_refusals(make, error, cause):
    with pytest.raises(error, match=cause):
        make()
