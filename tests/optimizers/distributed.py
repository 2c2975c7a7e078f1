"""Checks that tests/replicas.py runs. As a program, one of two workers that write to a folder."""

import os
import sys

import keras
import numpy as np
import tensorflow as tf

from tests.graphs import op_types
from tests.optimizers import models
from tests.optimizers.test_fused_rules import Langevin
from tf_plugin import accelerate
from tf_plugin.optimizers import PSGLD, SGHMC, SGLD, Lookahead, PosteriorSamples, Yogi, fuse

SETTINGS = {"learning_rate": 0.02, "data_size": 16, "prior_stddev": 1}
DENSE, SPARSE = (models.linear_model, models.X), (models.embedding_model, models.TOKENS)
CASES = [(SGLD, DENSE), (PSGLD, SPARSE), (SGHMC, DENSE), (Langevin, SPARSE)]
STEPS = 3


def eagerly(model, x):
    """So few steps take less time than a trace."""
    model.run_eagerly = True
    return models.fit(model, STEPS, x=x)


def check_replicas_are_identical_and_match_one_device(strategy):
    def check(make, x):
        with strategy.scope():
            model = make()
        expected = eagerly(make(), x)
        models.assert_same_weights(models.fit(model, STEPS, x=x), expected, atol=1e-5)
        for variable in [*model.weights, *model.optimizer.variables]:
            np.testing.assert_array_equal(*variable.value.values)
        return model

    def psgld(**options):
        return PSGLD(**SETTINGS, seed=0, **options)

    for sampler, (make, x) in CASES:
        check(lambda make=make, sampler=sampler: make(sampler(**SETTINGS, seed=0)), x)
    check(lambda: models.embedding_model(psgld(lazy_sparse=True)), models.TOKENS)
    check(lambda: models.linear_model(keras.optimizers.LossScaleOptimizer(psgld())), models.X)

    def constrained_and_before_a_review():
        model = models.linear_model(psgld(), {"kernel_constraint": "non_neg"})
        model.optimizer.build(model.trainable_variables)
        model.optimizer.iterations.assign(254)
        model.optimizer.variables[-1].assign([1e12])
        return model

    model = check(constrained_and_before_a_review, models.X)
    assert model.optimizer.variables[-1].numpy() < 1e8
    types = op_types(lambda: strategy.run(model.train_step, [(models.X, models.Y)]))
    assert types.count("ApplyPSGLD") == 2, "one call for each replica"

    samples = PosteriorSamples(0, 1)
    own = models.fit(model, 3, callbacks=[samples]).get_weights()
    expected = np.mean([models.X @ w + b for w, b in map(samples.get_weights, range(3))], axis=0)
    np.testing.assert_allclose(samples.predict(models.X, batch_size=5).mean, expected, atol=1e-5)
    np.testing.assert_array_equal(model.get_weights()[0], own[0])


def check_fused_optimizers_match_plain_ones(strategy):
    def adamw():
        return keras.optimizers.AdamW(0.1, 0.5, clipnorm=1.0, use_ema=True, loss_scale_factor=2.0)

    def scaled():
        return keras.optimizers.LossScaleOptimizer(keras.optimizers.Lamb(0.1), 4.0)

    for make in (adamw, scaled):
        with strategy.scope():
            plain, fused = models.linear_model(make()), models.linear_model(fuse(make()))
        models.assert_same_weights(models.fit(fused, STEPS), models.fit(plain, STEPS), atol=1e-5)
        np.testing.assert_array_equal(*fused.weights[0].value.values)
        assert "over memory: update_step" in fused.optimizer.explain()
    with strategy.scope():
        model = models.embedding_model(Lookahead(Yogi(0.1), 2))
    alone = eagerly(models.embedding_model(Lookahead(Yogi(0.1), 2)), models.TOKENS)
    models.assert_same_weights(models.fit(model, STEPS, x=models.TOKENS), alone, atol=1e-5)


def worker(folder):
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    rank = strategy.cluster_resolver.task_id
    for index, (sampler, (make, x)) in enumerate(CASES):
        keras.utils.set_random_seed(rank)  # Each draws its own seed; the chief's must win.
        with strategy.scope():
            model = make(sampler(**SETTINGS))
            model.optimizer.build(model.trainable_variables)

        def step(x, y, model=model):
            with tf.GradientTape() as tape:
                loss = tf.nn.compute_average_loss(keras.losses.mean_squared_error(y, model(x)))
            variables = model.trainable_variables
            model.optimizer.apply(tape.gradient(loss, variables), variables)

        run = tf.function(lambda x, y, step=step: strategy.run(step, (x, y)))
        samples = PosteriorSamples(0, 1, directory=os.path.join(folder, f"samples-{index}"))
        for _ in range(STEPS):
            run(x[rank::2], models.Y[rank::2])
            samples.observe(model, model.optimizer)
        np.savez(os.path.join(folder, f"{index}-{rank}.npz"), *model.get_weights())
    for name, wrap in (("fused", fuse), ("accelerated", lambda optimizer: optimizer)):
        with strategy.scope():
            model = models.linear_model(wrap(keras.optimizers.AdamW(0.1, 0.5)))
            accelerate(model, name == "accelerated").optimizer.build(model.trainable_variables)
        run = tf.function(lambda x, y, model=model: strategy.run(step, (x, y, model)))
        for _ in range(STEPS):
            run(models.X[rank::2], models.Y[rank::2])
        np.savez(os.path.join(folder, f"{name}-{rank}.npz"), *model.get_weights())


def check_variables_on_other_devices_match_one_cpu():
    def step_on(*names):
        variables = []
        for name in names:
            with tf.device(name):
                variables.append(tf.Variable([1.0, 2.0]))
        optimizer = PSGLD(0.1, data_size=1, seed=0)
        optimizer.build(variables)
        step = tf.function(lambda: optimizer.apply([tf.ones(2)] * len(names), variables))
        step()
        return [variable.numpy() for variable in variables], op_types(step).count("ApplyPSGLD")

    expected, _ = step_on("CPU:0", "CPU:0")
    for names, native_calls in [(("CPU:0", "CPU:1"), 2), (("/device:XLA_CPU:0",) * 2, 0)]:
        values, calls = step_on(*names)
        assert calls == native_calls, (names, calls)
        np.testing.assert_allclose(values, expected, atol=1e-5)


if __name__ == "__main__":
    os.environ.update(TF_CONFIG=sys.argv[2], no_grpc_proxy="127.0.0.1")
    worker(sys.argv[1])
