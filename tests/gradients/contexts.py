"""The ways to run and differentiate a function, as the table in docs/gradients.md lists them."""

import functools
import tempfile
from concurrent.futures import ThreadPoolExecutor

import keras
import pytest
import tensorflow as tf

# AutoGraph takes longer than the trace itself, and these functions have nothing for it to convert.
traced = functools.partial(tf.function, autograph=False)


def gradient(function, *inputs):
    """Of the sum of the output, by the first input."""
    inputs = [tf.convert_to_tensor(x) for x in inputs]
    with tf.GradientTape() as tape:
        tape.watch(inputs[0])
        output = function(*inputs)
    return tape.gradient(output, inputs[0])


def in_cond(f):
    return traced(
        lambda x: tf.cond(tf.size(x) + tf.cast(x[0], "int32") < 99, lambda: f(x), lambda: x)
    )


def in_case(f):
    return traced(lambda x: tf.switch_case(tf.cast(x[0] > 99, "int32"), [lambda: f(x), lambda: x]))


def in_loop(f):
    def body(x, i, total):
        return i + 1, total + f(x) / 2

    return traced(
        lambda x: tf.while_loop(
            lambda i, _: i < 2, lambda *state: body(x, *state), [0, x * 0], maximum_iterations=2
        )[1]
    )


def vectorized(f):
    return lambda x: tf.vectorized_map(f, x[:, None])[:, 0]


def reloaded(f, x):
    module = tf.Module()
    module.f = traced(lambda x: f(x), input_signature=[tf.TensorSpec([None], x.dtype)])
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder)
        return tf.saved_model.load(folder)


def through_fit(f, x, **options):
    """SGD moves a bias by minus the gradient."""

    class Shifted(keras.Layer):
        def build(self):
            self.bias = self.add_weight(x.shape, "zeros")

        def call(self, inputs):
            return f(inputs[0] + self.bias)[None]

    model = keras.Sequential([keras.Input(x.shape), Shifted()])
    model.compile(keras.optimizers.SGD(1.0), lambda _, y: keras.ops.sum(y, axis=-1), **options)
    model.fit(x[None], x[None], verbose=0)
    return -model.weights[0].numpy()


def in_session(f, x):
    value = x.numpy()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        fed = tf.compat.v1.placeholder(x.dtype, [None])
        return session.run(tf.gradients(f(fed), fed)[0], {fed: value})


def forward_mode(f, x):
    with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as accumulator:
        output = f(x)
    return accumulator.jvp(output)


def jacobian(f, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        output = f(x)
    return tf.reduce_sum(tape.jacobian(output, x), axis=0)


def inside(wrap, **options):
    return lambda f, x: traced(lambda x: gradient(wrap(f), x), **options)(x)


def outside(wrap):
    return lambda f, x: gradient(wrap(f), x)


def exported(wrap, prepare=lambda loaded: loaded):
    def run(f, x):
        loaded = prepare(reloaded(wrap(f), x))
        with ThreadPoolExecutor(1) as outside_any_scope:
            return outside_any_scope.submit(gradient, loaded.f, x).result()

    return run


def rewritten(loaded):
    from tf_plugin.gradients import with_overrides  # Late, for a test that runs without it.

    return with_overrides(loaded, {})


def nested(f):
    inner = traced(lambda x: f(x))
    return traced(lambda x: inner(x))


UNKNOWN_LENGTH = {"input_signature": [tf.TensorSpec([None])]}
# Each takes an element-wise function and a vector. The keys are the rows of the table.
CONTEXTS = {
    "Eager": [gradient],
    "`tf.function`, tape inside": [inside(lambda f: f), inside(lambda f: f, **UNKNOWN_LENGTH)],
    "`tf.function`, tape outside": [outside(lambda f: tf.function(lambda x: f(x)))],
    "Nested functions": [inside(nested), outside(nested)],
    "`cond`, `switch_case`": [inside(in_cond), outside(in_cond), outside(in_case)],
    "`while_loop`": [inside(in_loop), outside(in_loop)],
    "XLA": [
        inside(lambda f: f, jit_compile=True, **UNKNOWN_LENGTH),
        inside(in_loop, jit_compile=True),
        lambda f, x: through_fit(f, x, jit_compile=True),
        outside(lambda f: traced(lambda x: f(x), jit_compile=True)),
    ],
    "`vectorized_map`, `tape.jacobian`": [
        inside(vectorized),
        outside(vectorized),
        lambda f, x: vectorized(lambda row: gradient(f, row))(x),
        jacobian,
    ],
    "`recompute_grad`": [
        inside(lambda f: tf.recompute_grad(lambda x: f(x))),
        outside(lambda f: tf.recompute_grad(lambda x: f(x))),
    ],
    "Forward mode": [forward_mode, lambda f, x: traced(lambda x: forward_mode(f, x))(x)],
    "`model.fit`": [through_fit],
    "`tf.compat.v1.Session`": [in_session],
    "Export to a SavedModel": [exported(lambda f: f), exported(nested)],
    "Export, inside `cond` or `while_loop`": [
        exported(wrap, rewritten) for wrap in (in_cond, in_loop)
    ],
}


RUNS = {
    "eager": gradient,
    "tape_inside": inside(lambda f: f),
    "tape_outside": outside(lambda f: tf.function(lambda x: f(x))),
}
every_run = pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
