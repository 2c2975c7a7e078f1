"""A fused Keras optimizer is a drop-in for the plain one."""

import functools
import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import optimizers

import tf_plugin
from tests.graphs import op_types
from tests.optimizers import fused, models
from tests.optimizers.fused import KERAS, assert_close, assert_fused, compare, train, values
from tests.processes import run_python
from tf_plugin.optimizers import fuse

XLA = functools.partial(tf.function, jit_compile=True)
OWN_OPTIONS = [
    ("Adam", {"amsgrad": True}),
    ("SGD", {"momentum": 0.9}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("RMSprop", {"momentum": 0.9, "centered": True}),
    ("Ftrl", {"l1_regularization_strength": 0.1, "learning_rate_power": -0.7, "beta": 0.1}),
    ("Adafactor", {"relative_step": False}),
    ("Muon", {"exclude_layers": ["w1"], "nesterov": False}),
]
OPTIONS = [
    {"weight_decay": 0.5, "clipnorm": 1.0, "loss_scale_factor": 4.0},
    {"clipvalue": 0.5, "use_ema": True, "ema_momentum": 0.5, "ema_overwrite_frequency": 3},
    {"global_clipnorm": 1.0, "gradient_accumulation_steps": 2, "use_ema": True},
]


def maker(name, **options):
    return functools.partial(getattr(optimizers, name), 0.05, **options)


@pytest.mark.parametrize(("name", "options"), [*((name, {}) for name in KERAS), *OWN_OPTIONS])
def test_every_optimizer(name, options):
    fused.skip_if_broken(name)
    shapes = fused.SHAPES[:3] if options else fused.SHAPES
    optimizer = compare(maker(name, **options), shapes, sparse=True, tolerance=1e-4, steps=3)
    assert isinstance(optimizer, getattr(optimizers, name))
    if name == "Muon":
        assert "not fused, because it uses" in optimizer.explain()
        assert "1 pass over memory" in optimizer.explain()
    else:
        assert_fused(optimizer)


@pytest.mark.parametrize(("name", "options"), list(zip(KERAS, itertools.cycle(OPTIONS))))
def test_every_optimizer_with_shared_options(name, options):
    fused.skip_if_broken(name)
    compare(maker(name, **options), fused.SHAPES[:3:2], tolerance=1e-4)


@pytest.mark.parametrize("name", ["Adafactor", "Muon"])
def test_optimizers_with_their_own_ideas_of_weight_decay(name):
    fused.skip_if_broken(name)
    compare(maker(name, weight_decay=0.5), fused.SHAPES[:3:2], tolerance=1e-4, steps=2)


@pytest.mark.parametrize("xla", [False, True])
@pytest.mark.parametrize("index", range(len(OPTIONS)))
def test_traced(index, xla):
    make = maker(["Lamb", "Nadam"][(index + xla) % 2], **OPTIONS[index])
    assert_fused(compare(make, fused.SHAPES[:3:2], wrap=XLA if xla else tf.function, sparse=True))


@pytest.mark.kernel
@pytest.mark.parametrize("name", ["AdamW", "Lamb", "Adafactor"])
def test_variables_of_many_blocks_and_of_none(name):
    shapes = [(1201, 131), (70_001,), (300, 40), (0,), (1, 1)][: 3 if name == "Adafactor" else 5]
    assert_fused(compare(maker(name, global_clipnorm=9.0), shapes, sparse=True, steps=2))


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float64", 1e-7), ("float16", 3e-2), ("bfloat16", 0.1)]
)
def test_dtypes(dtype, tolerance):
    make = maker("SGD", momentum=0.5, weight_decay=0.5, clipnorm=2.0)
    assert_fused(compare(make, dtype=dtype, tolerance=tolerance, sparse=True))


def test_one_op_and_one_pass():
    optimizer, weights = fuse(maker("AdamW", use_ema=True, clipvalue=1.0)()), fused.variables()
    optimizer.build(weights)
    before = optimizer.explain()
    types = op_types(lambda: optimizer.apply(fused.gradients(0, weights), weights))
    assert types.count("ApplyFusedUpdate") == 1
    assert (types.count("Pow"), sum("Assign" in x for x in types)) == (2, 1)
    assert (
        before
        == optimizer.explain()
        == (
            "5 variables: w0, w1, w2, ...\n"
            "  1 pass over memory: clipping, weight decay, update_step, moving average"
        )
    )


def test_portable_form_is_the_optimizers_own_ops():
    with tf_plugin.portable():
        for options in OPTIONS:
            optimizer = compare(maker("Adam", **options), fused.SHAPES[:3:2], sparse=True)
        weights = optimizer._trainable_variables
        assert "ApplyFusedUpdate" not in op_types(
            lambda: optimizer.apply(fused.gradients(0, weights))
        )
    assert "portable" in optimizer.explain()


def test_variables_without_a_gradient_are_still_averaged_and_reset():
    def run(optimizer):
        weights = fused.variables()
        for step in range(4):
            given = fused.gradients(step, weights)
            given[step % 3] = None
            with pytest.warns(UserWarning, match="Gradients do not exist"):
                optimizer.apply(given, weights)
        return values(weights, optimizer.variables)

    make = maker("Adam", use_ema=True, ema_momentum=0.5, gradient_accumulation_steps=2)
    assert_close(run(fuse(make())), run(make()))


@pytest.mark.parametrize("name", ["AdamW", "Lamb"])
def test_lazy_steps_change_only_their_rows(name, form):
    make = maker(name, weight_decay=0.5, global_clipnorm=1.0)
    lazy, plain = fuse(make(), lazy_sparse=True), make()
    ours, theirs = fused.variables(), fused.variables()
    plain.build(theirs)
    state = [x for x in [theirs[0], *plain.variables] if "w0" in x.path]
    for step in range(3):
        before = values(state)
        actual = train(lazy, ours, 1, sparse=True, first=step)
        train(plain, theirs, 1, sparse=True, densify=True, first=step)
        rows = np.isin(np.arange(9), fused.gradients(step, ours, True)[0].indices)
        for variable, old in zip(state, before, strict=True):
            variable.assign(np.where(rows[:, None], variable.numpy(), old))
        assert_close(actual, values(theirs, plain.variables))
    assert ("the gradient's rows: global" in lazy.explain()) == (
        (name, form) == ("AdamW", "native")
    )


def test_the_average_of_a_lazy_variable_has_all_rows():
    optimizer, weights = fuse(maker("SGD", use_ema=True)(), lazy_sparse=True), fused.variables()
    untouched = weights[0].numpy()[5:]
    train(optimizer, weights, sparse=True)
    optimizer.finalize_variable_values(weights)
    np.testing.assert_allclose(weights[0].numpy()[5:], untouched, rtol=1e-6)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function, XLA], ids=["eager", "graph", "xla"])
def test_dynamic_loss_scaling(wrap):
    def run(optimizer):
        weights = fused.variables()
        optimizer.build(weights)
        step = wrap(lambda given: optimizer.apply(given, weights))
        for number in range(5):
            given = [8 * x for x in fused.gradients(number, weights)]
            step([*given[:-1], given[-1] * (np.inf if number == 1 else 1)])
        return values(weights, optimizer.variables)

    def make():
        return optimizers.LossScaleOptimizer(maker("SGD", momentum=0.9)(), 8.0, 2)

    optimizer = fuse(make())
    assert_close(run(optimizer), run(make()))
    assert "1 pass over memory: loss scaling, update_step" in optimizer.explain()


@pytest.mark.skipif(not hasattr(optimizers, "MultiOptimizer"), reason="this Keras lacks it")
@pytest.mark.parametrize("by_function", [False, True])
def test_multi_optimizer(by_function):
    def make():
        first, others = maker("Lion")(), maker("Adam")()
        if by_function:
            return optimizers.MultiOptimizer(lambda x: first if x.name == "w0" else others)
        return optimizers.MultiOptimizer(optimizers.OptimizerMap(others, {"w0": first}))

    assert_fused(compare(make))


@pytest.mark.parametrize(
    "options",
    [{"jit_compile": True}, {"run_eagerly": True}, {"steps_per_execution": 2}],
    ids=str,
)
@pytest.mark.slow
def test_fit_with_a_schedule_and_a_short_last_batch(options):
    def make():
        return optimizers.AdamW(optimizers.schedules.CosineDecay(0.1, 9), global_clipnorm=1.0)

    def run(optimizer, **options):
        layer = {"kernel_constraint": "non_neg"}
        model = models.linear_model(optimizer, layer, **options)
        return models.fit(model, 3, batch_size=6, builds=False)

    model = run(fuse(make()), **options)
    models.assert_same_weights(model, run(make(), run_eagerly=True), atol=1e-5)
    assert "1 constraint, not fused" in model.optimizer.explain()


def test_fit_in_mixed_precision_on_a_plateau():
    def run(optimizer):
        model = models.linear_model(optimizer, {"dtype": "mixed_float16"})
        model.dtype_policy = "mixed_float16"
        model.compile(optimizer, "mse")
        assert isinstance(model.optimizer, optimizers.LossScaleOptimizer)
        plateau = keras.callbacks.ReduceLROnPlateau("loss", 0.5, patience=2, min_delta=1e9)
        return models.fit(model, 12, callbacks=[plateau])

    model = run(fuse(optimizers.Adam(0.1)))
    models.assert_same_weights(model, run(optimizers.Adam(0.1)), atol=1e-4)
    assert model.optimizer.learning_rate < 0.02
    assert model.get_weights()[0].all()


def trained(optimizer, steps=2):
    return models.fit(models.linear_model(optimizer, run_eagerly=True), steps)


@pytest.mark.parametrize("kind", ["weights", "checkpoint"])
@pytest.mark.parametrize("built", [False, True])
@pytest.mark.slow
def test_state_moves_both_ways(kind, built, tmp_path):
    def fusing(plain):
        model = models.linear_model(plain, run_eagerly=True)
        if built:
            plain.build(model.trainable_weights)
        model.compile(fuse(plain), "mse", run_eagerly=True)
        return model

    plain = functools.partial(models.linear_model, run_eagerly=True)
    make, expected = maker("Adam"), trained(maker("Adam")(), 4)
    for first, second in ((fusing, plain), (plain, fusing)):
        source, target = models.fit(first(make()), 2), second(make())
        target.optimizer.build(target.trainable_weights)
        if kind == "weights":
            source.save_weights(tmp_path / "a.weights.h5")
            target.load_weights(tmp_path / "a.weights.h5")
        else:
            tf.train.Checkpoint(model=source, adam=source.optimizer).write(tmp_path / "a")
            restored = tf.train.Checkpoint(model=target, adam=target.optimizer).read(tmp_path / "a")
            restored.assert_existing_objects_matched()
        models.assert_same_weights(models.fit(target, 2), expected, atol=1e-6)


@keras.saving.register_keras_serializable(package="tests")
class Registered(optimizers.SGD):
    pass


SAVED = {
    "adamw": lambda: fuse(maker("AdamW", use_ema=False)(), lazy_sparse=True),
    "scaled": lambda: fuse(optimizers.LossScaleOptimizer(maker("Adam")(), 4.0)),
    "own": lambda: fuse(Registered(0.1, momentum=0.5)),
    "wrapper": lambda: tf_plugin.optimizers.Lookahead(tf_plugin.optimizers.Yogi(0.1), 3),
}


def check_resumes(folder):
    for name, make in SAVED.items():
        loaded = keras.saving.load_model(f"{folder}/{name}.keras")
        assert type(loaded.optimizer) is type(make())
        assert loaded.optimizer.lazy_sparse == (name == "adamw")
        models.assert_same_weights(models.fit(loaded, 2), trained(make(), 4), atol=1e-6)
        assert_fused(loaded.optimizer)


@pytest.mark.slow
def test_a_keras_file_resumes_fused_in_a_new_process(tmp_path):
    for name, make in SAVED.items():
        trained(make()).save(tmp_path / f"{name}.keras")
    run_python("-c", f"import sys, {__name__} as t; t.check_resumes(sys.argv[1])", tmp_path)


def test_config_and_names():
    optimizer = fuse("adam")
    again = type(optimizer).from_config(optimizer.get_config())
    assert type(again) is type(optimizer) is type(fuse(optimizer))
    assert "no variables yet" in optimizer.explain()
    with pytest.raises(TypeError, match="Keras 3 optimizer"):
        fuse(optimizers.Adam)


BAD = {
    "shape": (tf.ones([1, 5]), "shape"),
    "index": (tf.IndexedSlices(tf.ones([2, 5]), tf.constant([0, 9])), "index|indices"),
    "negative": (tf.IndexedSlices(tf.ones([2, 5]), tf.constant([0, -1])), "index|indices"),
    "count": (tf.IndexedSlices(tf.ones([2, 5]), tf.constant([0])), "index|shape"),
}


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
@pytest.mark.parametrize("fault", BAD)
def test_a_bad_gradient_raises_and_changes_nothing(fault, mode):
    gradient, message = BAD[fault]
    optimizer, weights = fuse(maker("Nadam", weight_decay=0.5)()), fused.variables([(3,), (9, 5)])
    optimizer.build(weights)
    before = values(weights, optimizer.variables)
    is_sparse = isinstance(gradient, tf.IndexedSlices)
    parts = [gradient.values, gradient.indices] if is_sparse else [gradient]

    def step(*parts):
        optimizer.apply([tf.ones(3), tf.IndexedSlices(*parts) if is_sparse else parts[0]], weights)

    if mode != "eager":
        unknown = [tf.TensorSpec([None] * x.shape.rank, x.dtype) for x in parts]
        step = tf.function(step, unknown, jit_compile=mode == "xla")
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=f"(?i){message}"):
        step(*parts)
    np.testing.assert_equal(values(weights, optimizer.variables), before)


def test_too_few_gradients_are_refused():
    with pytest.raises(ValueError, match="1 gradients for 5 variables"):
        fuse("sgd").apply([tf.ones([9, 5])], fused.variables())


def test_eager_steps_that_differ_in_one_constant_have_kernels_of_their_own():
    for beta in (0.5, 0.75):
        compare(maker("Adam", beta_1=beta), [(3,)], steps=2)
