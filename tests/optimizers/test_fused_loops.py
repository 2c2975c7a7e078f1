"""Rules that see all variables at once are fused from one trace, and take Keras's own steps."""

import contextlib
import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops
from keras.src.backend.common import global_state

import tf_plugin
from tests.graphs import op_types
from tests.optimizers import fused
from tests.optimizers.fused import agree, assert_close, assert_fused, compare, train, values
from tests.optimizers.papers import AdEMAMix, Prodigy
from tf_plugin import raw_ops
from tf_plugin.optimizers import fuse
from tf_plugin.optimizers._fusion import _in_place

SHAPES = [(9, 5), (9, 5), ()]
ONE_ARRAY = SHAPES[1:]


def descend(optimizer, dtype, steps=12):
    """Minimises the distance to 3, and gives all the weights as one vector."""
    weights = fused.variables(SHAPES, dtype)
    for _ in range(steps):
        optimizer.apply([w - 3 for w in weights], weights)
    return np.concatenate([x.ravel() for x in values(weights)])


def numpy_prodigy(x, steps=12):
    start, m, v, s, r, d = x, 0, 0, 0, 0, 0.01
    for _ in range(steps):
        g = x - 3
        m, v = 0.9 * m + 0.1 * d * g, 0.999 * v + 0.001 * d**2 * g**2
        r = 0.999**0.5 * r + (1 - 0.999**0.5) * d**2 * g @ (start - x)
        s = 0.999**0.5 * s + (1 - 0.999**0.5) * d**2 * g
        x, d = x - d * m / (np.sqrt(v) + d * 1e-8), max(d, r / np.abs(s).sum())
    assert d > 0.1, "the estimate has played no part"
    return x


def numpy_ademamix(x, steps=12):
    m1 = m2 = v = 0
    first, last = np.log([0.9, 0.9999])
    for t in range(1, steps + 1):
        g, alpha = x - 3, min(t * 5 / 8, 5)
        beta = min(np.exp(first * last / ((1 - t / 8) * last + t / 8 * first)), 0.9999)
        m1, m2, v = 0.9 * m1 + 0.1 * g, beta * m2 + (1 - beta) * g, 0.999 * v + 0.001 * g**2
        step = (m1 / (1 - 0.9**t) + alpha * m2) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
        x = x - 0.125 * (step + 0.25 * x)
    return x


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-4), ("float64", 1e-6)])
@pytest.mark.parametrize(
    ("make", "reference"),
    [
        (lambda: Prodigy(first_d=0.01), numpy_prodigy),
        (lambda: AdEMAMix(0.125, warmup=8, weight_decay=0.25), numpy_ademamix),
    ],
    ids=["Prodigy", "AdEMAMix"],
)
def test_rules_from_papers(make, reference, dtype, tolerance):
    optimizer = fuse(make())
    actual, start = descend(optimizer, dtype), descend(None, dtype, 0)
    assert_close([actual] * 2, [reference(start), descend(make(), dtype)], tolerance)
    assert_fused(optimizer)
    assert "1 pass over memory" in optimizer.explain()


class Loop(keras.optimizers.Optimizer):
    def __init__(self, step, rate=0.1, **options):
        super().__init__(rate, **options)
        self.step, self.seeds = step, keras.random.SeedGenerator(7)
        self.seen, self.counts = {"last": 0}, np.zeros(1)

    def build(self, variables):
        super().build(variables)
        self.m = self.add_optimizer_variables(variables, "m")
        self.total = self.add_variable((), name="total")

    def _backend_update_step(self, grads, variables, rate):
        self.step(self, grads, variables, rate)

    def slot(self, variable):
        return self.m[self._get_variable_index(variable)]


def normalised(self, grads, variables, rate):
    """No weight can move before every slot has."""
    squares, moves = [], []
    for g, w in zip(grads, variables, strict=True):
        self.assign(self.slot(w), 0.5 * self.slot(w) + g)
        squares.append(ops.sum(ops.square(self.slot(w))))
        moves.append(rate * self.slot(w))
    self.total.assign_add(ops.sum(ops.stack(squares)))
    for move, w in zip(moves, variables, strict=True):
        w.assign_sub(move / ops.sqrt(self.total))


def with_old_values(self, grads, variables, rate):
    old = [self.slot(w) * 1 for w in variables]
    for g, w in zip(grads, variables, strict=True):
        self.assign(self.slot(w), w)
        self.assign(w, g)
    top = ops.max(ops.stack([ops.max(self.slot(w)) for w in variables]))
    for before, w in zip(old, variables, strict=True):
        self.assign_add(w, rate * before * ops.tanh(top))


def in_turn(self, grads, variables, rate):
    """Each variable sees the sum so far, after the earlier ones have moved."""
    for g, w in zip(grads, variables, strict=True):
        centred = g - ops.mean(g, axis=0) if len(w.shape) else g
        self.assign_sub(w, rate * centred * ops.cos(self.total))
        self.assign_add(self.total, ops.mean(w))


def guarded(self, grads, variables, rate):
    def move():
        self.total.assign_add(1.0)
        for g, w in zip(grads, variables, strict=True):
            self.assign_sub(w, rate * ops.where(g > 0, g, tf.zeros_like(g)) / self.total)

    tf.cond(sum(ops.sum(g) for g in grads) > 0, move, lambda: None)


def coupled(self, grads, variables, rate):
    first, second = filter(lambda w: len(w.shape) == 2, variables)
    first.assign_sub(rate * second * grads[0])
    second.assign_sub(rate * first * grads[1])


def counting(self, grads, variables, rate):
    count = sum(ops.count_nonzero(ops.relu(g)) for g in grads) // 2 + 1
    for g, w in zip(grads, variables, strict=True):
        self.assign_sub(w, rate * g * 20 / ops.cast(count, w.dtype))


def with_inner_products(self, grads, variables, rate):
    for g, w in zip(grads, variables, strict=True):
        if tf.keras.backend.is_sparse(g) or isinstance(g, tf.SparseTensor):
            raise ValueError("It takes dense gradients")
        self.total.assign_add(ops.vdot(g, w) - tf.tensordot(ops.ravel(g), ops.ravel(g), 1))
    for g, w in zip(grads, variables, strict=True):
        self.assign_sub(w, g * self.total / 1000)


def noisy(self, grads, variables, rate):
    for g, w in zip(grads, variables, strict=True):
        self.assign_sub(w, rate * g + keras.random.normal(w.shape, seed=self.seeds))


@pytest.mark.parametrize(
    "step",
    [normalised, with_old_values, in_turn, guarded, coupled, counting, with_inner_products, noisy],
)
def test_loops_fuse(step):
    assert_fused(compare(lambda: Loop(step), SHAPES, steps=5))


def assign_if(self, condition, target, value):
    tf.cond(condition, lambda: self.assign(target, value * 0.5), lambda: None)


def following(script, self, grads, variables, rate):
    """Each line of the script makes a value from two earlier ones, or assigns one."""
    arrays, numbers = [], []
    for g, w in zip(grads, variables, strict=True):
        arrays.append((g, w + 0, self.slot(w) + 0, w, self.slot(w)))
    numbers.extend([rate, self.total])
    for kind, i, j, k in script:
        own, number = arrays[i % len(arrays)], numbers[k % len(numbers)]
        x, y, target = own[j % len(own)], own[k % len(own)], own[3 + i // 7 % 2]
        if kind == 0:
            numbers.append(ops.tanh(ops.mean(x * y) + number))
        elif kind == 1:
            arrays.append((*own, ops.sin(x * number) - ops.mean(y, axis=0)))
        elif kind == 2:
            target.assign(x)
        elif kind == 3:
            target.assign_add(ops.tanh(x) * numbers[-1])
        elif kind == 4:
            self.total.assign(number * 0.5)
        else:
            assign_if(self, numbers[-1] > 0.05, target, x)


def random_loop(seed):
    script = np.random.default_rng(seed).integers(0, [6, 99, 99, 99], (30, 4)).tolist()
    return Loop(functools.partial(following, script))


@pytest.mark.parametrize("seed", range(4))
def test_random_loops(seed):
    assert_fused(compare(lambda: random_loop(seed), SHAPES[:2], tolerance=1e-4, steps=2))


@pytest.mark.parametrize(
    ("options", "wrap"),
    [
        ({"global_clipnorm": 1.0, "use_ema": True, "ema_overwrite_frequency": 2}, tf.function),
        ({"clipnorm": 1.0, "loss_scale_factor": 4.0}, tf.function(jit_compile=True)),
        ({"clipvalue": 0.5, "gradient_accumulation_steps": 2, "use_ema": True}, tf.function),
        ({"rate": keras.optimizers.schedules.CosineDecay(0.5, 4)}, lambda f: f),
    ],
)
def test_options_join_a_loop(options, wrap):
    make = functools.partial(Loop, normalised, weight_decay=0.5, **options)
    assert_fused(compare(make, ONE_ARRAY, wrap=wrap))


def test_each_round_of_sums_is_one_op_however_many_variables():
    optimizer, weights = fuse(Loop(normalised, use_ema=True)), fused.variables([(4, 3)] * 6)
    optimizer.build(weights)
    line = "2 passes over memory: _backend_update_step, moving average"
    assert line in optimizer.explain()
    types = op_types(lambda given: optimizer.apply(given, weights), fused.gradients(0, weights))
    assert types.count("ApplyFusedUpdate") == 2
    assert not {"Square", "AssignSubVariableOp"} & set(types)
    assert line in optimizer.explain()


@pytest.mark.filterwarnings("ignore:Gradients do not exist")
def test_a_loop_gets_sparse_and_missing_gradients_as_in_keras():
    def run(wrap):
        optimizer, weights = wrap(Prodigy(first_d=0.1, use_ema=True)), fused.variables(SHAPES)
        for step in range(4):
            given = fused.gradients(step, weights, sparse=True)
            sparse = tf.IndexedSlices(given[0].values, given[0].indices, tf.constant(SHAPES[0]))
            optimizer.apply([sparse, None if step % 2 else given[1], given[2]], weights)
        if wrap is fuse:
            assert_fused(optimizer)
        return values(weights, optimizer.variables)

    agree(run)


def test_eager_steps_follow_python_values_and_a_callable_rate():
    def run(wrap):
        rates, weights = [0.1], fused.variables(ONE_ARRAY)
        optimizer = wrap(Loop(normalised, lambda: rates[0]))
        train(optimizer, weights, 1)
        rates[0] = 0.5
        train(optimizer, weights, 1)
        optimizer.step = in_turn
        return train(optimizer, weights, 1)

    agree(run)


def sorts(self, grads, variables, rate):
    variables[0].assign_sub(ops.sort(grads[0]))


def counts_in_python(self, grads, variables, rate):
    self.calls = getattr(self, "calls", 0) + 1
    variables[0].assign_sub(grads[0] / self.calls)


def appends_to_an_alias(self, grads, variables, rate):
    log = self.m if rate is not None else []
    log.append(None)
    variables[0].assign_sub(grads[0] / len(self.m))


def extends_an_alias(self, grads, variables, rate):
    log = self.m
    log += [None]
    variables[0].assign_sub(ops.sort(grads[0]) / len(log))


def extends_an_unpacked_alias(self, grads, variables, rate):
    log, weight = self.m, variables[0]
    log += [None]
    weight.assign_sub(grads[0] / len(log))


def merges_into_a_dict(self, grads, variables, rate):
    (seen,) = [self.seen]
    seen |= {str(len(seen)): 1.0, "last": len(seen)}
    variables[0].assign_sub(grads[0] / (len(seen) + seen["last"]))


def adds_to_an_array(self, grads, variables, rate):
    for counts in [self.counts]:
        counts += 1
    variables[0].assign_sub(grads[0] / float(counts[0]))


def sums_in_a_new_variable(self, grads, variables, rate):
    total = tf.Variable(0.0)
    total.assign_add(ops.mean(grads[0]))
    variables[0].assign_sub(grads[0] * total)


def needs_a_value(self, grads, variables, rate):
    variables[0].assign_sub(grads[0] * float(ops.max(grads[0])))


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (sorts, "it uses TopKV2"),
        (counts_in_python, "it sets `calls`"),
        (appends_to_an_alias, "it calls `append`"),
        (extends_an_alias, "it changes `m` in place"),
        (extends_an_unpacked_alias, "it changes `m` in place"),
        (merges_into_a_dict, "it changes `seen` in place"),
        (adds_to_an_array, "it changes `counts` in place"),
        (sums_in_a_new_variable, "it makes a variable"),
        (needs_a_value, "it cannot be traced"),
    ],
)
def test_a_loop_that_cannot_be_fused_runs_as_it_is(step, reason):
    make = functools.partial(Loop, step, clipnorm=1.0, weight_decay=0.1, use_ema=True)
    (_, line) = compare(make, ONE_ARRAY, steps=2).explain().splitlines()
    assert line.startswith(f"  not fused, because {reason}")


@pytest.mark.parametrize(
    ("dtype", "scope", "reason"),
    [
        ("bfloat16", contextlib.nullcontext, "a variable has 16 bits"),
        ("float32", tf_plugin.portable, "it is inside `tf_plugin.portable()`"),
        ("float32", tf.distribute.OneDeviceStrategy("CPU:0").scope, "it runs under a distribution"),
    ],
)
def test_where_a_loop_is_not_fused(dtype, scope, reason):
    with scope():
        optimizer = compare(lambda: Prodigy(first_d=0.1), ONE_ARRAY, dtype, 0, steps=2)
        assert f", because {reason}" in optimizer.explain()
        assert "over memory" not in optimizer.explain()


@pytest.mark.parametrize("calls_keras", [False, True])
@pytest.mark.parametrize("hook", ["apply", "_backend_apply_gradients", "_backend_update_step"])
def test_explain_claims_a_pass_only_once_a_hook_has_called_keras(hook, calls_keras):
    def own(self, grads, variables, *rest):
        if calls_keras:
            getattr(super(cls, self), hook)(grads, variables, *rest)
        else:
            variables[0].assign_sub(grads[0])

    cls = type("Own", (keras.optimizers.SGD,), {hook: own, "__module__": __name__})
    strategy = tf.distribute.get_strategy()
    if hook == "_backend_update_step":  # Without a strategy, a trace of the loop tells.
        strategy = tf.distribute.OneDeviceStrategy("CPU:0")
    with strategy.scope():
        optimizer, weights = fuse(cls()), fused.variables(ONE_ARRAY)
        optimizer.build(weights)
        doubt = f"overrides `{hook}`, and no step has reached Keras's update."
        assert optimizer.explain().endswith(doubt)
        (reason,) = _in_place.reasons(cls(), fused.gradients(0, weights), weights)
        assert f"overrides `{hook}`, so it is fused only if" in reason
        strategy.run(optimizer.apply, (fused.gradients(0, weights), weights))
        assert optimizer.explain().endswith(doubt) != calls_keras
        assert ("1 pass over memory: update_step" in optimizer.explain()) == calls_keras


def test_explain_remembers_the_update_while_gradients_accumulate():
    class Own(keras.optimizers.SGD):
        def _backend_apply_gradients(self, grads, variables):
            super()._backend_apply_gradients(grads, variables)

    text = compare(lambda: Own(gradient_accumulation_steps=2), ONE_ARRAY, steps=3).explain()
    assert "1 pass over memory: update_step" in text


@pytest.mark.parametrize("is_fusable", [True, False])
def test_an_own_weight_decay_leaves_the_other_options_in_the_pass(is_fusable):
    class Decaying(keras.optimizers.Adam):
        def _apply_weight_decay(self, variables):
            size = sum(ops.sum(ops.abs(w)) for w in variables)
            if not is_fusable:
                size = float(size)
            for place, w in enumerate(variables):
                w.assign_sub(w * (place + 1) / size)

    text = compare(
        lambda: Decaying(0.1, clipvalue=0.5, use_ema=True), SHAPES, sparse=True
    ).explain()
    assert "1 pass over memory: clipping, update_step, moving average" in text
    assert ("2 passes over memory: weight decay" in text) == is_fusable
    assert ("not fused, because it cannot be traced" in text) != is_fusable


class Each(keras.optimizers.Optimizer):
    def __init__(self, direction):
        super().__init__(0.1)
        self.direction, self.seeds = direction, keras.random.SeedGenerator(7)

    def update_step(self, gradient, variable, learning_rate):
        self.assign_sub(variable, learning_rate * self.direction(self, gradient, variable))


def reseed(seed):
    keras.utils.set_random_seed(seed)
    global_state.set_global_attribute("global_seed_generator", None)  # Keras 3.12 would keep it.


DIRECTIONS = {
    "atan2": lambda self, g, w: ops.arctan2(g, w),
    "==": lambda self, g, w: ops.where(ops.sign(g) == ops.sign(w), g, 0.0),
    "!=": lambda self, g, w: ops.where(ops.relu(w) != 0, g, 0.0),
    "count": lambda self, g, w: g * ops.cast(ops.count_nonzero(g * w > 0), g.dtype) / 9,
    "counts": lambda self, g, w: g * tf.math.count_nonzero(ops.relu(g), 0, True, g.dtype),
    "integers": lambda self, g, w: g * tf.cast(9 / (tf.math.count_nonzero(g > 0) + 1), g.dtype),
    "inner product": lambda self, g, w: g * ops.vdot(g, w) / 9,
    "generator": lambda self, g, w: g + keras.random.normal(g.shape, seed=self.seeds),
    "fixed seed": lambda self, g, w: g + keras.random.normal(g.shape, seed=3),
    "no seed": lambda self, g, w: g + keras.random.normal(ops.shape(g), stddev=0.5),
}


@pytest.mark.parametrize("direction", DIRECTIONS.values(), ids=DIRECTIONS)
def test_angles_counts_and_noise_are_as_in_keras(direction):
    def run(wrap):
        optimizer, weights = wrap(Each(direction)), fused.variables([(9, 5), (7,)])
        for seed, mode in enumerate([lambda f: f, lambda f: f, tf.function]):
            reseed(seed)
            state = train(optimizer, weights, 2, mode)
            if wrap is fuse:
                assert_fused(optimizer)
        return state + values([optimizer.seeds.state])

    agree(run)


def test_a_comparison_of_shapes_that_do_not_broadcast_is_one_truth_value():
    def direction(self, g, w):
        return g * ops.cast(g != tf.ones([2]), g.dtype)

    compare(lambda: Each(direction), [(9, 5)], steps=1)


def test_a_loop_may_draw_without_a_seed():
    def step(self, grads, variables, rate):
        variables[0].assign_add(keras.random.normal(variables[0].shape))

    def run(wrap):
        optimizer = wrap(Loop(step))
        reseed(0)
        state = train(optimizer, fused.variables(ONE_ARRAY), 2, tf.function)
        if wrap is fuse:
            assert_fused(optimizer)
        return state

    agree(run)


def test_accelerate_fuses_a_loop():
    x = np.random.default_rng(0).normal(size=(8, 3)).astype("float32")

    def run(wrap):
        keras.utils.set_random_seed(0)
        model = wrap(keras.Sequential([keras.Input([3]), keras.layers.Dense(2)]))
        model.compile(Prodigy(first_d=0.01, global_clipnorm=1.0), "mse", jit_compile=False)
        model.fit(x, x[:, :2], batch_size=2, epochs=2, shuffle=False, verbose=0)
        return model

    ours, plain = run(tf_plugin.accelerate), run(lambda model: model)
    assert_close(*(values(m.weights, m.optimizer.variables) for m in (ours, plain)))
    assert op_types(ours.train_step, (x, x[:, :2])).count("ApplyFusedUpdate") == 2


def test_the_op_returns_each_total_in_its_place():
    def totals(words, count):
        jobs = "".join(f"job float32\nrun 0 x{i} > {word}\n" for i, word in enumerate(words))
        return raw_ops.ApplyFusedUpdate(
            variables=[],
            inputs=[tf.constant([1.0, 2.0]) * 10**i for i in range(len(words))],
            seed=0,
            step=0,
            regions="region 2\ninput\nreduce_sum 1 0\noutput 1\n",
            jobs=f"update 1\n{jobs}",
            totals=count,
        )

    assert totals(["+2", "+", "+2"], 4).numpy().tolist() == [30, 0, 303, 0]
    for word, count in [("+2", 2), ("+1", 0), ("+-1", 2)]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="cannot be written"):
            totals([word], count)
