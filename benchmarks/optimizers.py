"""pSGLD steps, and predictions over posterior samples."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from benchmarks.harness import Builders, Peer, Workload
from tf_plugin.optimizers import PSGLD, PosteriorSamples

_RATE, _DATA_SIZE, _RHO, _EPSILON = 1e-3, 60_000, 0.99, 1e-5

Step = Callable[[], object]


class _Problem:
    def __init__(self, count: int, size: int) -> None:
        rng = np.random.default_rng(0)
        self._start = rng.standard_normal((count, size), np.float32)
        self._gradients = [tf.constant(g) for g in rng.standard_normal((count, size), np.float32)]

    def variables(self) -> list[tf.Variable]:
        return [tf.Variable(row) for row in self._start]

    def traced(self, step: Callable[[Sequence[tf.Tensor]], Any], xla: bool = False) -> Step:
        def discard_result(gradients: Sequence[tf.Tensor]) -> None:
            step(gradients)

        # Captured, as gradients come from the graph in training. Passing hundreds of arguments
        # would time tf.function's own dispatch.
        return tf.function(lambda: discard_result(self._gradients), jit_compile=xla)

    def with_optimizer(self, optimizer: Any, xla: bool = False) -> tuple[Step, list[tf.Variable]]:
        variables = self.variables()
        optimizer.build(variables)
        return self.traced(lambda gradients: optimizer.apply(gradients, variables), xla), variables

    def with_stock_ops(self, xla: bool) -> tuple[Step, list[tf.Variable]]:
        variables = self.variables()
        mean_squares = [tf.Variable(tf.square(g)) for g in self._gradients]
        steps = tf.Variable(0)

        def step(gradients: Sequence[tf.Tensor]) -> None:
            for i, (w, v, g) in enumerate(zip(variables, mean_squares, gradients, strict=True)):
                mean_square = _RHO * v + (1 - _RHO) * g * g
                rate = _RATE / (_EPSILON + tf.sqrt(mean_square))
                noise = tf.random.stateless_normal(w.shape, [i, steps])
                w.assign_add(tf.sqrt(rate * (2 / _DATA_SIZE)) * noise - rate * g)
                v.assign(mean_square)
            steps.assign_add(1)

        return self.traced(step, xla), variables

    def with_fused_rmsprop(self) -> Step:
        (w,), (v,), (momentum,) = self.variables(), self.variables(), self.variables()
        v.assign(tf.square(v))
        return self.traced(
            lambda gradients: tf.raw_ops.ResourceApplyRMSProp(
                var=w.handle, ms=v.handle, mom=momentum.handle, grad=gradients[0],
                lr=_RATE, rho=_RHO, momentum=0.0, epsilon=_EPSILON,
            )
        )  # fmt: skip

    def with_no_work(self) -> Step:
        """Passes weights, mean squares and gradients as a step does, and computes nothing."""
        state = self.variables() + self.variables()

        def step(gradients: Sequence[tf.Tensor]) -> None:
            graph = tf.compat.v1.get_default_graph()
            for tensor in [*gradients, *(variable.handle for variable in state)]:
                graph.capture(tensor)

        return self.traced(step)

    def checked(self, contender: tuple[Step, list[tf.Variable]]) -> Step:
        """Noise streams differ, so this checks that a first step is the drift plus unit noise."""
        step, variables = contender
        step()
        gradients = np.stack(self._gradients).astype(np.float64)
        rate = _RATE / (_EPSILON + np.abs(gradients))
        moved = np.stack([variable.numpy() for variable in variables]) - self._start
        noise = (moved + rate * gradients) / np.sqrt(2 * rate / _DATA_SIZE)
        np.testing.assert_allclose([noise.mean(), noise.std()], [0, 1], atol=0.01)
        return step

    def psgld(self, xla: bool = False) -> Step:
        return self.checked(self.with_optimizer(PSGLD(_RATE, data_size=_DATA_SIZE, seed=0), xla))


def _one_large_variable(size: int) -> Workload:
    problem = _Problem(1, size)
    return Workload(
        problem.psgld(),
        [
            Peer("stock ops", problem.checked(problem.with_stock_ops(xla=False))),
            Peer("stock ops under XLA", problem.checked(problem.with_stock_ops(xla=True)), 8),
            Peer("tf_plugin under XLA", problem.psgld(xla=True)),
            Peer("ResourceApplyRMSProp", problem.with_fused_rmsprop(), 1 / 1.25),
        ],
    )


def _many_small_variables(size: int) -> Workload:
    problem = _Problem(200, size)
    rmsprop = functools.partial(keras.optimizers.RMSprop, _RATE)
    return Workload(
        problem.psgld(),
        [
            Peer("stock ops", problem.checked(problem.with_stock_ops(xla=False))),
            Peer("Keras RMSprop", problem.with_optimizer(rmsprop())[0], 3),
            Peer("tf_plugin under XLA", problem.psgld(xla=True)),
            Peer("Keras RMSprop under XLA", problem.with_optimizer(rmsprop(), xla=True)[0]),
            Peer("the call alone, with no work", problem.with_no_work()),
        ],
    )


def _sparse_table(rows: int, lazy: bool) -> Workload:
    """A batch touches 4,096 rows of the table, some more than once."""
    rng = np.random.default_rng(0)
    values = tf.constant(rng.standard_normal((4096, 64), np.float32))
    indices, shape = tf.constant(rng.integers(0, rows, 4096)), tf.constant([rows, 64])
    table = tf.Variable(tf.zeros(shape))  # Shared, or the largest size would not fit in memory.

    def stepping(optimizer: Any, densify: bool = False) -> Step:
        optimizer.build([table])

        # An argument, or Grappler would make the dense gradient once and keep it.
        @tf.function
        def step(values: tf.Tensor) -> None:
            sparse = tf.IndexedSlices(values, indices, shape)
            optimizer.apply([tf.convert_to_tensor(sparse) if densify else sparse], [table])

        return functools.partial(step, values)

    sampler = PSGLD(_RATE, data_size=_DATA_SIZE, seed=0, lazy_sparse=lazy)
    ours, dense = stepping(sampler), stepping(sampler, densify=True)
    compared = indices if lazy else tf.concat([indices, tf.range(4096, dtype=tf.int64)], 0)
    first_steps = []
    for step in (ours, dense):
        table.assign(tf.zeros(shape))
        sampler.iterations.assign(0)
        step()
        first_steps.append(tf.gather(table, compared))
    np.testing.assert_array_equal(*first_steps)
    rmsprop = stepping(keras.optimizers.RMSprop(_RATE))
    return Workload(ours, [Peer("ours, made dense first", dense), Peer("Keras RMSprop", rmsprop)])


def _fit(width: int) -> Workload:
    rng = np.random.default_rng(0)
    batch = rng.random((100, 784), np.float32), rng.integers(0, 10, 100)
    batches = tf.data.Dataset.from_tensors(batch).repeat(50)

    def fitting(optimizer: Any) -> Step:
        hidden = [keras.layers.Dense(width, "relu") for _ in range(2)]
        model = keras.Sequential([keras.Input([784]), *hidden, keras.layers.Dense(10, "softmax")])
        model.compile(optimizer, "sparse_categorical_crossentropy")
        run = functools.partial(model.fit, batches, shuffle=False, verbose=0)
        np.testing.assert_array_less(run().history["loss"], np.log(10))  # Both learn the batch.
        return run

    ours = PSGLD(5e-4, data_size=_DATA_SIZE, temperature=1 / _DATA_SIZE, prior_stddev=1, seed=0)
    return Workload(
        fitting(ours), [Peer("Keras RMSprop", fitting(keras.optimizers.RMSprop(5e-4)), 1)]
    )


def _predict(rows: int) -> Workload:
    """The peers loop over the samples by hand, with each of the usual ways to run a model."""
    rng = np.random.default_rng(0)
    hidden = [keras.layers.Dense(128, "relu") for _ in range(2)]
    model = keras.Sequential([keras.Input([64]), *hidden, keras.layers.Dense(10, "softmax")])
    model.compile(PSGLD(_RATE, data_size=100, prior_stddev=1, seed=0), "mse")
    samples = PosteriorSamples(burn_in=0, thin=1)
    data = rng.random((50, 64), np.float32), rng.random((50, 10), np.float32)
    model.fit(*data, batch_size=1, callbacks=[samples], verbose=0)
    weights = list(map(samples.get_weights, range(len(samples))))
    x = rng.random((rows, 64), np.float32)

    def looping(run: Callable[[Any], Any]) -> Step:
        def loop() -> tuple[Any, Any]:
            outputs = []
            for sample in weights:
                model.set_weights(sample)
                outputs.append(np.asarray(run(x)))
            stacked = np.stack(outputs)
            return stacked.mean(axis=0), stacked.std(axis=0)

        np.testing.assert_allclose(samples.predict(x), loop(), atol=1e-5)
        return loop

    return Workload(
        functools.partial(samples.predict, x),
        [
            Peer("a loop of model(x)", looping(model), 1),
            Peer("a loop of predict_on_batch", looping(model.predict_on_batch), 1),
        ],
    )


def builders(scale: int) -> Builders:
    width = round(400 * scale**0.6)  # So that the count of weights grows with the scale.
    return {
        f"pSGLD, one float32 variable of {10 * scale}M": functools.partial(
            _one_large_variable, 10_000_000 * scale
        ),
        f"pSGLD, 200 variables of {5000 * scale:,}": functools.partial(
            _many_small_variables, 5000 * scale
        ),
        f"pSGLD, sparse, {scale}M x 64": functools.partial(_sparse_table, 10**6 * scale, False),
        f"pSGLD, lazy, {scale}M x 64": functools.partial(_sparse_table, 10**6 * scale, True),
        f"pSGLD, 50 steps of fit, 784-{width}-{width}-10": functools.partial(_fit, width),
        "Posterior predict, 50 samples, one row": functools.partial(_predict, 1),
        f"Posterior predict, 50 samples, {20_000 * scale:,} rows": functools.partial(
            _predict, 20_000 * scale
        ),
    }
