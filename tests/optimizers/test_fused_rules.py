"""Rules that users write fuse where they can, and are never silently wrong where they cannot."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from tests.optimizers import fused, reference
from tests.optimizers.fused import assert_close, assert_fused, compare, train, values
from tf_plugin.optimizers import PSGLD, SGHMC, SGLD, CyclicalSchedule, Sampler, fuse

SAME_SHAPES = [(4, 3)] * 4


class Rule(keras.optimizers.Optimizer):
    """It has no `get_config`, like an optimizer that was written five minutes ago."""

    def __init__(self, step, **options):
        super().__init__(0.1, **options)
        self.step, self.beta = step, 0.5

    def build(self, variables):
        super().build(variables)
        self.m = self.add_optimizer_variables(variables, "m")
        self.named = {self._var_key(x): {"v": self.add_variable(x.shape)} for x in variables}
        self.scales = [1 + i // 2 for i in range(len(variables))]
        self.first = variables[0]
        self.count = self.add_variable((), name="count")

    def update_step(self, gradient, variable, learning_rate):
        self.step(self, gradient, variable, learning_rate)

    def slot(self, variable):
        return self.m[self._get_variable_index(variable)]


def cautious(self, g, w, rate):
    self.assign(self.slot(w), self.beta * self.slot(w) + g)
    agrees = ops.cast(self.slot(w) * g > 0, w.dtype)
    self.assign_sub(w, rate * self.slot(w) * agrees / ops.maximum(ops.mean(agrees), 1e-3))


def lars(self, g, w, rate):
    trust = ops.norm(ops.ravel(w)) / (tf.norm(g) + 1e-3)
    self.assign(self.slot(w), self.beta * self.slot(w) + trust * g)
    w.assign_sub(rate * self.slot(w))


def centralised(self, g, w, rate):
    if len(w.shape) > 1:
        g -= ops.mean(g, axis=tuple(range(len(w.shape) - 1)), keepdims=True)
    self.assign_sub(w, rate * g / ops.cast(ops.size(w), w.dtype))


def branching(self, g, w, rate):
    def adapt():
        self.assign_add(self.slot(w), ops.square(g))
        return g / ops.sqrt(self.slot(w) + 1), 2.0

    direction, scale = ops.cond(self.iterations % 2 == 1, adapt, lambda: (ops.zeros_like(g), 1.0))
    self.assign_sub(w, rate * scale * direction)


def swapping(self, g, w, rate):
    """The old values are needed after a reduction of the new."""
    old, v = ops.convert_to_tensor(self.slot(w)) + 0, self.named[self._var_key(w)]["v"]
    self.assign(self.slot(w), w)
    self.assign(v, g)
    self.assign(w, old + ops.max(self.slot(w)) * g * ops.cast(ops.any(g > 0), w.dtype))


@pytest.mark.parametrize("step", [cautious, lars, centralised, branching, swapping])
def test_rules_fuse(step):
    assert_fused(compare(lambda: Rule(step, weight_decay=0.1), sparse=True))


RATES = [1.0, 2.0, 3.0, 4.0]
PERSONAL = {
    "name": lambda self, w: 2.0 if "w2" in w.name else 1.0,
    "text": lambda self, w: 2.0 if "w2" in str(w)[:30] else 1.0,
    "index": lambda self, w: 0.5 ** self._get_variable_index(w),
    "own list": lambda self, w: RATES[self._get_variable_index(w)],
    "table": lambda self, w: self.scales[self._get_variable_index(w)],
    "type of a table": lambda self, w: 2.0 if isinstance(self.scales, list) else 1.0,
    "identity": lambda self, w: 2.0 if w is self.first.value else 1.0,
    "path": lambda self, w: int(self._trainable_variables[self._get_variable_index(w)].path[-1]),
    "comparison": lambda self, w: 2.0 if self._get_variable_index(w) == 3 else 1.0,
}


@pytest.mark.parametrize("factor", PERSONAL.values(), ids=PERSONAL)
def test_a_rule_may_tell_variables_apart(factor):
    def step(self, g, w, rate):
        self.assign_add(self.slot(w), g)
        self.assign_sub(w, rate * factor(self, w) * self.slot(w))

    assert_fused(compare(lambda: Rule(step), SAME_SHAPES, steps=2))


def follows_the_first(self, g, w, rate):
    self.assign_sub(w, rate * g * self.first)


def follows_a_slot(self, g, w, rate):
    self.assign_add(self.slot(w), g)
    self.assign_sub(w, rate * self.m[0])


def counts_in_a_variable(self, g, w, rate):
    self.assign_add(self.count, 1)
    self.assign_sub(w, rate * g / self.count)


@pytest.mark.parametrize("step", [follows_the_first, follows_a_slot, counts_in_a_variable])
def test_steps_that_depend_on_each_other_keep_their_order(step):
    assert_fused(compare(lambda: Rule(step, weight_decay=0.1), SAME_SHAPES))


def counts_and_sorts(self, g, w, rate):
    counts_in_a_variable(self, ops.sort(g), w, rate)


def needs_values(self, g, w, rate):
    self.assign_sub(w, rate * g / max(float(ops.max(g)), 1))


def sorts(self, g, w, rate):
    self.assign_sub(w, rate * ops.sort(g))


def looks_up(self, g, w, rate):
    step = tf.convert_to_tensor(self.iterations)
    self.assign_sub(w, g * ops.cond(step < 2, lambda: tf.gather([0.3, 0.2], step), lambda: 0.1))


def divides(self, g, w, rate):
    step = tf.cast(self.iterations, tf.int32)
    self.assign_sub(w, g * tf.cast(tf.cond(step > 0, lambda: 6 // step, lambda: 1), g.dtype))


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (counts_and_sorts, "depend on each other, and it uses TopKV2"),
        (needs_values, "cannot be traced"),
        (sorts, "it uses TopKV2"),
        (looks_up, "in a branch"),
        (divides, "it uses FloorDiv in a branch"),
    ],
)
def test_what_cannot_be_fused_runs_as_it_is(step, reason):
    assert reason in compare(lambda: Rule(step, weight_decay=0.1), SAME_SHAPES).explain()


def test_an_error_in_the_rule_changes_nothing():
    def step(self, g, w, rate):
        if len(w.shape) == 0:
            raise ValueError("no scalars")
        self.assign_sub(w, g)

    weights = fused.variables()
    with pytest.raises(ValueError, match="no scalars"):
        train(fuse(Rule(step)), weights)
    np.testing.assert_equal(values(weights), values(fused.variables()))


def test_hooks_of_a_subclass_see_what_they_would():
    class Centring(keras.optimizers.AdamW):
        def _backend_update_step(self, grads, variables, rate):
            grads = [g - ops.mean(w) * ops.max(g) for g, w in zip(grads, variables, strict=True)]
            super()._backend_update_step(grads, variables, rate)

    optimizer = compare(
        lambda: Centring(0.1, 0.5, clipnorm=1.0, loss_scale_factor=2.0), sparse=True
    )
    assert_fused(optimizer)


def test_a_rule_may_assign_to_the_learning_rate():
    def step(self, g, w, rate):
        self._learning_rate.assign(rate * 1.5)
        self.assign_sub(w, rate * g)

    for shapes in (SAME_SHAPES, SAME_SHAPES[:1]):
        compare(lambda: Rule(step), shapes, steps=2)


@pytest.mark.parametrize("rate", [0.5, keras.optimizers.schedules.InverseTimeDecay(0.5, 1, 1.0)])
def test_weight_decay_reads_the_learning_rate_as_it_would(rate):
    class Slower(keras.optimizers.SGD):
        @property
        def learning_rate(self):
            return super().learning_rate / 4

    assert_fused(compare(lambda: Slower(rate, weight_decay=0.5), SAME_SHAPES))


def test_a_subclass_may_call_its_parent_by_name():
    class Negating(keras.optimizers.Adam):
        def apply(self, grads, variables=None):
            keras.optimizers.Adam.apply(self, [tf.negative(g) for g in grads], variables)

    assert_fused(compare(lambda: Negating(0.1, loss_scale_factor=2.0), SAME_SHAPES))
    assert_fused(compare(lambda: Negating(0.1), SAME_SHAPES, wrap=tf.function))


def test_a_hook_may_be_set_on_the_instance():
    def make():
        optimizer = keras.optimizers.SGD(0.1)
        optimizer._clip_gradients = lambda grads: [g - grads[0] for g in grads]
        return optimizer

    assert_fused(compare(make, SAME_SHAPES))


@pytest.mark.skipif(
    not hasattr(keras.optimizers.SGD, "_backend_maybe_overwrite_model_variables"),
    reason="this Keras lacks the hook",
)
def test_a_subclass_decides_when_the_average_overwrites():
    class Always(keras.optimizers.SGD):
        def _backend_maybe_overwrite_model_variables(self, variables):
            self._overwrite_model_variables_with_average_value(variables)

    compare(lambda: Always(0.1, use_ema=True, ema_overwrite_frequency=9), SAME_SHAPES)


class Langevin(Sampler):
    def update_step(self, gradient, variable, learning_rate):
        scale = ops.sqrt(2 * learning_rate * self.current_temperature / self.data_size)
        self.assign_add(variable, scale * self.noise(variable) - learning_rate * gradient)


SETTINGS = {"learning_rate": 2.0**-6, "data_size": 10, "prior_stddev": 2.0, "seed": 3}


def expected_chain(rule, shapes, sparse=False, lazy=False, **settings):
    weights = fused.variables(shapes)
    steps = [fused.gradients(step, weights, sparse) for step in range(3)]
    return [
        reference.steps(
            rule,
            x.numpy(),
            [fused.densified(given[i], x) for given in steps],
            variable=i,
            touched=[given[0].indices.numpy() for given in steps] if lazy and i == 0 else None,
            **SETTINGS | settings,
        )
        for i, x in enumerate(weights)
    ]


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("lazy", [False, True])
def test_a_sampler_of_ones_own_draws_the_released_noise(dtype, lazy, form):
    shapes = [(9, 701), (9, 701), (), (40_001,)]
    sampler = Langevin(**SETTINGS, lazy_sparse=lazy)
    actual = train(sampler, fused.variables(shapes, dtype), 3, sparse=True)[:4]
    assert_close(actual, expected_chain("SGLD", shapes, True, lazy), 1e-5)
    assert ("not fused" in sampler.explain()) == (form == "portable")


@pytest.mark.parametrize("base", [SGLD, PSGLD, SGHMC])
def test_overriding_a_built_in_step_takes_effect_and_adds_the_prior_once(base):
    class Halved(base):
        def update_step(self, gradient, variable, learning_rate):
            super().update_step(gradient, variable, learning_rate / 2)

    own = {"freeze_after": 2} if base is PSGLD else {}
    sampler = Halved(**SETTINGS | {"learning_rate": 2.0**-5}, **own)
    actual = train(sampler, fused.variables(), 3, wrap=tf.function)[:5]
    assert_close(actual, expected_chain(base.__name__, fused.SHAPES, **own), 1e-5)
    assert_fused(sampler)


def test_a_subclass_may_give_each_element_a_rate_of_its_own():
    class Masked(SGLD):
        def update_step(self, gradient, variable, learning_rate):
            super().update_step(gradient, variable, ops.where(gradient > 0, learning_rate, 0))

    w, sampler = keras.Variable([1.0, 1.0]), Masked(0.25, data_size=1, temperature=0)
    sampler.apply([tf.constant([2.0, -2.0])], [w])
    assert w.numpy().tolist() == [0.5, 1]
    assert_fused(sampler)


def test_each_draw_is_independent_and_the_same_in_both_forms(form):
    class Twice(Sampler):
        def update_step(self, gradient, variable, learning_rate):
            self.assign(variable, self.noise(variable) - 2 * self.noise(variable))

    actual = train(Twice(**SETTINGS), fused.variables([(50,), (50,)]), 2)[1]
    draws = [reference.noise(3, 1 + draw * 2**48, 1, 50) for draw in range(2)]
    np.testing.assert_allclose(actual, draws[0] - 2 * draws[1], atol=1e-5)


def test_the_temperature_follows_schedules():
    options = {"temperature": keras.optimizers.schedules.ExponentialDecay(1.0, 1, 0.5)}
    options["learning_rate"] = CyclicalSchedule(0.01, 3, 0.4)
    ours, theirs = (train(x(**SETTINGS | options), fused.variables()) for x in (Langevin, SGLD))
    assert_close(ours, theirs, 1e-6)


def test_noise_is_for_the_variable_being_updated():
    class Wrong(Sampler):
        def update_step(self, gradient, variable, learning_rate):
            self.noise(self._trainable_variables[0])

    with pytest.raises(ValueError, match="the variable that is being updated"):
        train(Wrong(**SETTINGS), fused.variables())
