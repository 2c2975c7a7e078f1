"""`fuse` copies what the optimizer owns, and shares what is the user's."""

import copy
import functools
import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops, optimizers

from tests.optimizers import fused
from tests.optimizers.fused import agree, assert_close, assert_fused, train, values
from tf_plugin import optimizers as ours
from tf_plugin.optimizers import Lookahead, fuse

SHAPES = [(3,), (2, 2)]


class Counting(optimizers.Optimizer):
    def __init__(self, scale=1.0):
        super().__init__(0.1)
        self.count = keras.Variable(0.0)
        self.scale = scale

    def build(self, variables):
        super().build(variables)
        self.sums = [tf.Variable(tf.zeros(x.shape)) for x in variables]

    def update_step(self, gradient, variable, learning_rate):
        index = self._get_variable_index(variable)
        scale = self.scale[index] if isinstance(self.scale, list) else self.scale
        self.assign_add(self.count, 1)
        self.assign_add(self.sums[index], gradient)
        self.assign_sub(variable, self.sums[index] * scale / self.count)


def nadam():
    plain = optimizers.Nadam(0.05, use_ema=True, weight_decay=0.5)
    plain.exclude_from_weight_decay(var_names=["w1"])
    return plain


@pytest.mark.parametrize("make", [nadam, Counting, optimizers.Adafactor])
def test_the_argument_is_left_alone_and_its_state_is_copied(make):
    plain, weights = make(), fused.variables(SHAPES)
    before = train(plain, weights, 2)
    made = fuse(plain)
    assert [x.path for x in made.variables] == [x.path for x in plain.variables]
    actual = train(made, weights, 2, first=2)
    np.testing.assert_equal(values(plain.variables), before[len(weights) :])
    for variable, value in zip(weights, before, strict=False):
        variable.assign(value)
    assert_close(actual, train(plain, weights, 2, first=2))


def set_later(setting):
    plain = optimizers.SGD(0.1)
    plain.weight_decay = setting
    return plain


GIVEN = {
    "argument": lambda x: optimizers.RMSprop(0.1, rho=x),
    "attribute": set_later,
    "beside its own": Counting,
    "in a list": lambda x: Counting([x, x]),
    "wrapped": lambda x: optimizers.LossScaleOptimizer(optimizers.Adam(0.1, beta_1=x), 2.0),
}


@pytest.mark.parametrize("kind", [keras.Variable, tf.Variable])
@pytest.mark.parametrize("make", GIVEN.values(), ids=GIVEN)
def test_a_setting_in_the_users_variable_is_shared(make, kind):
    def run(wrap):
        setting, weights = kind(0.9), fused.variables(SHAPES)
        plain = make(setting)
        plain.build(weights)
        optimizer = wrap(plain)
        train(optimizer, weights, 1)
        setting.assign(0.2)
        return train(optimizer, weights, 2, first=1)

    agree(run)


def decayed(optimizer):
    return 0.5 / ops.cast(optimizer.iterations + 1, "float32")


class SelfAware(optimizers.SGD):
    def __init__(self, rate_of):
        super().__init__(0.1)
        self.learning_rate = rate_of(self)

    def rate(self):
        return decayed(self)


class Watching:
    def __init__(self, optimizer):
        self.optimizer = optimizer

    def __call__(self):
        return decayed(self.optimizer)


def calling(function):
    return lambda: function()


REDIRECTED = {
    "closure": lambda self: lambda: decayed(self),
    "default": lambda self: lambda own=self: decayed(own),
    "method": lambda self: self.rate,
    "partial": lambda self: functools.partial(decayed, self),
    "nested": lambda self: calling(self.rate),
}


@pytest.mark.parametrize("rate_of", [*REDIRECTED.values(), Watching], ids=[*REDIRECTED, "object"])
def test_what_leads_back_to_the_optimizer_sees_its_steps(rate_of):
    plain = SelfAware(rate_of)
    made = fuse(plain)
    actual = train(made, fused.variables(SHAPES))
    assert_close(actual, train(SelfAware(rate_of), fused.variables(SHAPES)))
    assert_fused(made)
    assert int(plain.iterations) == (4 if rate_of is Watching else 0)


def test_a_global_name_for_the_optimizer_sees_its_steps():
    def run(wrap):
        names = {"decayed": decayed}
        names["plain"] = optimizers.SGD(eval("lambda: decayed(plain)", names))
        return train(wrap(names["plain"]), fused.variables(SHAPES))

    agree(run)


@pytest.mark.parametrize(
    "path",
    [
        "_predictive.Prediction",
        "_samples._predictive.Uncertainty",
        "_samplers.PSGLD",
        "_cyclical.CyclicalSchedule",
        "_addons._averaging.SWA",
    ],
)
def test_a_pickle_finds_a_class_where_it_was_released(path):
    module, name = f"tf_plugin.optimizers.{path}".rsplit(".", 1)
    assert pickle.loads(f"c{module}\n{name}\n.".encode()) is getattr(ours, name)


@pytest.mark.parametrize("again", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_it_pickles(again):
    scaled = fuse(optimizers.LossScaleOptimizer(optimizers.Lion()))
    for optimizer in (
        fuse(optimizers.Adam(beta_1=0.5), lazy_sparse=True),
        scaled,
        Lookahead("sgd"),
    ):
        loaded = again(optimizer)
        assert type(loaded) is type(optimizer)
        assert loaded.get_config() == optimizer.get_config()
