"""Rules that users write fuse where they can, and are never silently wrong where they cannot."""

import itertools
import types

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from tests.optimizers import fused, models, reference
from tests.optimizers.fused import assert_close, assert_fused, compare, train, values
from tf_plugin.optimizers import PSGLD, SGHMC, SGLD, CyclicalSchedule, Sampler, fuse

SAME_SHAPES = [(4, 3)] * 4


class Rule(keras.optimizers.Optimizer):
    """It has no `get_config`, like an optimizer that was written five minutes ago."""

    def __init__(self, step, **options):
        super().__init__(0.1, **options)
        self.step, self.beta, self.calls = step, 0.5, 0

    def build(self, variables):
        super().build(variables)
        self.m = self.add_optimizer_variables(variables, "m")
        self.named = {self._var_key(x): {"v": self.add_variable(x.shape)} for x in variables}
        self.scales = [1 + i // 2 for i in range(len(variables))]
        self.first = variables[0]
        self.count = self.add_variable((), name="count")

    def update_step(self, gradient, variable, learning_rate):
        self.calls += 1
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


def test_variables_that_are_treated_alike_share_a_trace():
    def scaled(self, g, w, rate):
        self.assign_sub(w, rate * self.scales[self._get_variable_index(w)] * g)

    assert compare(lambda: Rule(cautious), SAME_SHAPES).calls == 1
    assert compare(lambda: Rule(scaled), SAME_SHAPES).calls == 2


RATES = [1.0, 2.0, 3.0, 4.0]
PERSONAL = {
    "name": lambda self, w: 2.0 if "w2" in w.name else 1.0,
    "text": lambda self, w: 2.0 if "w2" in str(w)[:30] else 1.0,
    "index": lambda self, w: 0.5 ** self._get_variable_index(w),
    "own list": lambda self, w: RATES[self._get_variable_index(w)],
    "identity": lambda self, w: 2.0 if w is self.first.value else 1.0,
    "path": lambda self, w: int(self._trainable_variables[self._get_variable_index(w)].path[-1]),
    "comparison": lambda self, w: 2.0 if self._get_variable_index(w) == 3 else 1.0,
}


@pytest.mark.parametrize("factor", PERSONAL.values(), ids=PERSONAL)
def test_a_rule_may_tell_variables_apart(factor):
    def step(self, g, w, rate):
        self.assign_add(self.slot(w), g)
        self.assign_sub(w, rate * factor(self, w) * self.slot(w))

    assert_fused(compare(lambda: Rule(step), SAME_SHAPES))


def follows_the_first(self, g, w, rate):
    self.assign_sub(w, rate * g * self.first)


def follows_a_slot(self, g, w, rate):
    self.assign_add(self.slot(w), g)
    self.assign_sub(w, rate * self.m[0])


def counts_in_a_variable(self, g, w, rate):
    self.assign_add(self.count, 1)
    self.assign_sub(w, rate * g / self.count)


def needs_values(self, g, w, rate):
    self.assign_sub(w, rate * g / max(float(ops.max(g)), 1))


def sorts(self, g, w, rate):
    self.assign_sub(w, rate * ops.sort(g))


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (follows_the_first, "depend on each other"),
        (follows_a_slot, "depend on each other"),
        (counts_in_a_variable, "depend on each other"),
        (needs_values, "cannot be traced"),
        (sorts, "it uses TopKV2"),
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
    assert "1 pass over memory: update_step" in optimizer.explain()
    assert "it overrides `_backend_update_step`" in optimizer.explain()


@pytest.mark.parametrize("place", ["attribute", "cell", "item", "namespace", "array"])
def test_eager_steps_follow_python_values(place):
    def run(wrap):
        cell, items, space, array = 1.0, {"x": [1.0]}, types.SimpleNamespace(x=1.0), np.float32([1])

        def step(self, g, w, rate):
            self.assign_sub(w, g * (self.beta * cell * items["x"][0] * space.x * float(array[0])))

        optimizer, weights = wrap(Rule(step)), fused.variables(SAME_SHAPES)
        train(optimizer, weights, 2)
        optimizer.beta *= 1 + (place == "attribute")
        cell *= 1 + (place == "cell")
        items["x"][0] *= 1 + (place == "item")
        space.x *= 1 + (place == "namespace")
        array *= 1 + (place == "array")
        return optimizer, train(optimizer, weights, 2)

    optimizer, actual = run(fuse)
    assert_close(actual, run(lambda plain: plain)[1])
    assert_fused(optimizer)


def test_a_value_that_changes_at_every_step_is_not_traced_each_time():
    def run(optimizer):
        weights = fused.variables()
        for step in range(4):
            optimizer.beta_1 = 0.1 * step
            state = train(optimizer, weights, 1, first=step)
        return state

    with pytest.warns(UserWarning, match="`beta_1` keeps changing"):
        assert_close(run(fuse("adam")), run(keras.optimizers.Adam()))


def counting():
    def step(self, g, w, rate):
        self.beta = self.beta + 1
        self.assign_sub(w, g / self.beta)

    return Rule(step)


def iterating():
    numbers = itertools.count(1)
    return Rule(lambda self, g, w, rate: self.assign_sub(w, g / next(numbers)))


def drawing():
    rng = np.random.default_rng(0)
    return Rule(lambda self, g, w, rate: self.assign_sub(w, g * float(rng.normal())))


@pytest.mark.parametrize("make", [counting, iterating, drawing])
def test_a_rule_with_python_state_of_its_own_is_not_frozen(make):
    with pytest.warns(UserWarning, match="is not fused, because it (changes|draws)"):
        compare(make, SAME_SHAPES)


def test_a_change_that_a_traced_step_cannot_see_warns():
    model = models.fit(models.linear_model(fuse("adam")), 1)
    with pytest.warns(UserWarning, match="`beta_1` has changed"):
        model.optimizer.beta_1 = 0.5
    settings = {"scale": 1.0}
    rule = Rule(lambda self, g, w, rate: self.assign_sub(w, rate * g * settings["scale"]))
    model = models.fit(models.linear_model(fuse(rule)), 1)
    settings["scale"] = 2.0
    with pytest.warns(UserWarning, match="`settings` has changed"):
        models.fit(model, 1)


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
