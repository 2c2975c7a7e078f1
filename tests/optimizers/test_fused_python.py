"""A fused rule sees the Python values that the plain one would, and has the same effects."""

import collections
import dataclasses
import enum
import functools
import itertools
import math
import random
import threading
import types

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from tests.optimizers import fused
from tests.optimizers.fused import agree, assert_fused, compare, train
from tests.optimizers.test_fused_rules import Rule
from tf_plugin.optimizers import SGLD, Lookahead, fuse
from tf_plugin.optimizers._fusion._launch import Launch

SHAPES = [(3,)] * 2


def scaling(factor):
    return Rule(lambda self, g, w, rate: self.assign_sub(w, rate * g * factor(self, w)))


@dataclasses.dataclass(slots=True)
class Slotted:
    learning_rate: float = 1.0


class Settings:
    x = 1.0

    def __getitem__(self, key):
        return self.x

    @property
    def doubled(self):
        return 2 * self.x


class Mode(enum.Enum):
    SLOW, FAST = 1, 2


Pair = collections.namedtuple("Pair", "first second")


def set_x(held):
    held.x = 3.0


def set_item(held):
    held[0] = 3.0


# Each makes what holds a value, reads the value, and changes it.
SEEN = {
    "namespace": (lambda: types.SimpleNamespace(x=1.0), lambda s: s.x, set_x),
    "slots": (Slotted, lambda s: s.learning_rate, lambda s: setattr(s, "learning_rate", 3.0)),
    "class default": (Settings, lambda s: s.x, set_x),
    "class": (lambda: type("Config", (), {"x": 1.0}), lambda s: s.x, set_x),
    "function": (lambda: lambda: None, lambda s: getattr(s, "x", 1.0), set_x),
    "property": (Settings, lambda s: s.doubled, set_x),
    "special method": (Settings, lambda s: s["any"], set_x),
    "getattr": (Settings, lambda s: getattr(s, "y", 1.0), lambda s: setattr(s, "y", 3.0)),
    "module": (lambda: types.ModuleType("settings"), None, set_x),
    "nested": (lambda: {"a": Pair([1.0], 0)}, lambda d: d["a"].first[0], None),
    "array": (lambda: np.ones(1), lambda a: math.sqrt(np.prod(a)), set_item),
    "enum": (lambda: [Mode.SLOW], lambda a: 1.0 if a[0] == Mode.SLOW else 3.0, set_item),
    "tensor": (lambda: [tf.ones([])], lambda a: a[0], lambda a: a.insert(0, tf.zeros([]))),
}
UNSEEN = {
    "user dict": (lambda: collections.UserDict({0: 1.0}), lambda d: d[0], set_item),
    "deque": (lambda: collections.deque([1.0]), lambda d: d[0], set_item),
    "computed name": (Settings, lambda s: getattr(s, "xy"[: len("x")]), set_x),
    "vars": (lambda: types.SimpleNamespace(x=1.0), lambda s: vars(s)["x"], set_x),
    "__dict__": (Settings, lambda s: s.__dict__.get("x", 1.0), set_x),
    "thread local": (threading.local, lambda s: getattr(s, "x", 1.0), set_x),
    "layer": (keras.layers.Identity, lambda s: getattr(s, "x", 1.0), set_x),
}


@pytest.mark.parametrize("kind", SEEN | UNSEEN)
def test_eager_steps_follow_python_values(kind):
    make, read, write = (SEEN | UNSEEN)[kind]
    write = write or (lambda d: set_item(d["a"].first))

    def run(wrap):
        held = make()
        if kind == "module":
            held.x = 1.0
        factor = (lambda self, w: read(held)) if read else (lambda self, w: held.x)
        optimizer, weights = wrap(scaling(factor)), fused.variables(SHAPES)
        train(optimizer, weights, 1)
        write(held)
        state = train(optimizer, weights, 1)
        if wrap is fuse:
            assert ("not fused" in optimizer.explain()) == (kind in UNSEEN), optimizer.explain()
        return state

    agree(run)


def test_eager_steps_follow_attributes_cells_and_variables():
    def run(wrap):
        cell, weights = 1.0, fused.variables(SHAPES)

        def factor(self, w):
            own = self._trainable_variables[self._get_variable_index(w)]
            return self.beta * cell * getattr(own, "multiplier", 1.0) * (1 + own.trainable)

        optimizer = wrap(scaling(factor))
        for step in range(5):
            state = train(optimizer, weights, 1)
            optimizer.beta += step == 0
            cell += step == 1
            if step == 2:
                weights[1].multiplier = 4.0
            weights[0].trainable = step != 3
        return state

    agree(run)


def counting():
    def factor(self, w):
        self.beta += 1
        return self.beta

    return scaling(factor)


def logging():
    log = []
    return scaling(lambda self, w: log.append(w) or len(log))


def iterating():
    numbers = itertools.count(1)
    return scaling(lambda self, w: next(numbers))


def drawing():
    return scaling(functools.partial(lambda rng, *_: rng.normal(), np.random.default_rng(0)))


def initialising():
    random.seed(0)
    return scaling(lambda self, w: keras.initializers.RandomUniform()(w.shape))


def hooked():
    class Hooked(Rule):
        def _backend_update_step(self, grads, variables, rate):
            self.beta = ops.max(grads[0])
            super()._backend_update_step(grads, variables, rate)

    return Hooked(lambda self, g, w, rate: self.assign_sub(w, g * self.beta))


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
@pytest.mark.parametrize("make", [counting, logging, iterating, drawing, initialising, hooked])
def test_a_rule_runs_as_often_as_it_would(make, wrap):
    agree(lambda fuse: train(fuse(make()), fused.variables(SHAPES), 3, wrap))


def test_explain_names_the_cause():
    assert "not fused, because it sets `beta`" in compare(counting, SHAPES, steps=1).explain()
    assert "it uses `next`" in compare(iterating, SHAPES, steps=1).explain()


def test_each_traced_step_reads_python_values_afresh():
    def run(wrap):
        optimizer, weights = wrap(keras.optimizers.Adam(0.1)), fused.variables(SHAPES)
        train(optimizer, weights, 2, tf.function)
        optimizer.beta_1 = 0.2
        return train(optimizer, weights, 2, tf.function, first=2)

    agree(run)


def test_variables_of_one_shape_may_differ_in_weight_decay():
    def make():
        optimizer = keras.optimizers.AdamW(0.1, 0.5)
        optimizer.exclude_from_weight_decay(var_names=["w1"])
        return optimizer

    assert_fused(compare(make, [(3,)] * 3))


@pytest.fixture
def launches(monkeypatch):
    """Each that runs eagerly is a kernel that TensorFlow keeps for ever."""
    made, initialise = [], Launch.__init__
    monkeypatch.setattr(Launch, "__init__", lambda *x: made.append(initialise(*x)))
    return made


def test_a_value_that_keeps_changing_makes_few_kernels(launches):
    def run(wrap):
        optimizer, weights = wrap(keras.optimizers.SGD(0.1, 0.5)), fused.variables(SHAPES)
        for step in range(40):
            optimizer.momentum = 0.9 - step // 2 / 50
            state = train(optimizer, weights, 1)
        if wrap is fuse:
            assert "the Python value `momentum` keeps changing" in optimizer.explain()
            train(optimizer, weights, 4)
            assert_fused(optimizer)
        return state

    agree(run)
    assert len(launches) <= 6


@pytest.mark.filterwarnings("ignore:Gradients do not exist")
def test_gradients_that_come_and_go_make_few_kernels(launches):
    present = np.random.default_rng(0).random((80, 10)) < 0.5
    present[:, 0] = True
    optimizer, weights = fuse(keras.optimizers.SGD(1.0)), [tf.Variable(0.0) for _ in range(10)]
    for row in present:
        optimizer.apply([-tf.ones([]) if x else None for x in row], weights)
    np.testing.assert_array_equal([w.numpy() for w in weights], present.sum(axis=0))
    assert len(launches) <= 20


SHARED = {
    "fused": lambda: fuse(keras.optimizers.SGD(lambda: 0.5)),
    "scaled": lambda: fuse(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.5), 1.0)),
    "blending": lambda: Lookahead(keras.optimizers.SGD(0.5), 7, slow_step_size=1.0),
    "sampler": lambda: SGLD(0.5, data_size=1, temperature=0),
}


@pytest.mark.parametrize("make", SHARED.values(), ids=SHARED)
def test_threads_share_an_optimizer_from_its_first_step(make):
    optimizer = make()
    weights = [keras.Variable(np.zeros(4, "float32")) for _ in range(3)]
    optimizer.build(weights)

    def work(i):
        for _ in range(10):
            optimizer.apply([-tf.one_hot(i, 4)] * 3, weights)

    threads = [threading.Thread(target=work, args=[i]) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal(fused.values(weights), np.full((3, 4), 5))
    assert optimizer.iterations.numpy() == 40
