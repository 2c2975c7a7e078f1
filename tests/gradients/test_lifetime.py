"""Scopes and traces end when they should, and their cost stays bounded."""

import functools
import gc
import math
import types
import weakref

import numpy as np
import pytest
import tensorflow as tf

from tests.gradients.contexts import every_run, gradient
from tf_plugin._tf import patches
from tf_plugin.gradients import guided_backprop, original, override, with_overrides
from tf_plugin.gradients._interception import _hooks
from tf_plugin.gradients._interception._trace_limit import MOST_KEPT

X = tf.constant([-1.0, 2.0])
GAIN = 1.0


def relu_gradient():
    return gradient(tf.nn.relu, X).numpy().tolist()


def counted():
    """A `tf.function`, and the graphs of its traces."""
    graphs = []

    @tf.function(autograph=False)
    def function(x):
        graphs.append(weakref.ref(tf.compat.v1.get_default_graph()))
        return tf.nn.relu(x)

    return function, graphs


def test_a_lambda_that_is_written_in_a_loop_is_traced_once():
    (function, graphs), gain, mask = counted(), tf.Variable(0.0), np.float32([1, 2])
    for step in range(20):
        gain.assign(step)
        rule = functools.partial(lambda k, op, g: k * gain * mask * original(op, tf.abs(g)), 2)
        with override({"Relu": rule}, where=lambda op: "elu" in op.type):
            assert gradient(function, X).numpy().tolist() == [0, 4 * step]
    assert len(graphs) == 1


@pytest.mark.filterwarnings("ignore:.*sets of gradient rules")
def test_lambdas_that_read_other_values_are_other_rules(monkeypatch):
    function, _ = counted()
    settings, table, array = types.SimpleNamespace(), {}, np.zeros(1, "float32")

    def helper(upstream):
        return GAIN * upstream

    for gain in (2.0, 3.0, 2.0):
        settings.gain = table["gain"] = array[0] = gain
        monkeypatch.setitem(globals(), "GAIN", gain)
        for rule in (
            lambda op, g, k=gain: k * g,
            lambda op, g: gain * g,  # noqa: B023
            lambda op, g: GAIN * g,
            lambda op, g: globals()["GAIN"] * g,
            lambda op, g: helper(g),
            lambda op, g: settings.gain * g,
            lambda op, g: table["gain"] * g,
            lambda op, g: array * g,
        ):
            with override({"Relu": rule}):
                assert gradient(function, X).numpy().tolist() == [gain, gain]


@pytest.mark.parametrize("concrete", [False, True])
def test_rules_that_differ_keep_a_bounded_number_of_traces(concrete):
    function, graphs = counted()
    function = function.get_concrete_function(X) if concrete else function
    gains = []

    def step(gain):
        gains.append(weakref.ref(gain))
        with override({"Relu": lambda op, g: gain * g}):
            return gradient(function, X)[0]

    for k in range(MOST_KEPT):
        assert step(tf.constant(float(k))) == k
    with pytest.warns(UserWarning, match="Define each rule once"):
        assert [step(tf.constant(float(k))) for k in range(10)] == list(range(10))
    gc.collect()
    gc.collect()
    # A `tf.function` also keeps its first trace.
    assert sum(each() is not None for each in gains) <= MOST_KEPT + 1
    assert sum(each() is not None for each in graphs) <= MOST_KEPT + 1


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("while_patching", [False, True])
def test_an_interrupt_leaves_the_rules_off_and_tensorflow_as_it_was(while_patching, monkeypatch):
    rules, apply = {"Relu": lambda op, upstream: 10 * upstream}, patches.Patch.apply
    stock = [getattr(*patches.locate(site)) for site in _hooks.HOOKS]
    if while_patching:
        monkeypatch.setattr(patches.Patch, "apply", lambda patch: interrupt(apply(patch)))
    for function in (with_overrides(interrupt, rules), guided_backprop(interrupt)):
        with pytest.raises(KeyboardInterrupt):
            function()
        assert relu_gradient() == [0, 1]
        assert [getattr(*patches.locate(site)) for site in _hooks.HOOKS] == stock


def test_scopes_of_generators_may_close_in_any_order():
    def within(factor):
        with override({"Relu": lambda op, upstream: factor * upstream}):
            yield relu_gradient()

    first, second = within(2), within(3)
    assert [next(first), next(second)] == [[2, 2], [3, 3]]
    assert [*first, *second] == []
    assert relu_gradient() == [0, 1]


@every_run
def test_a_mask_that_is_used_twice_at_each_level_runs_its_rule_once(run):
    calls = []

    def straight_through(op, upstream):
        calls.append(op)
        return upstream, None

    def eroded(x):
        mask = x > 0
        for _ in range(20):
            mask = mask[1:] & mask[:-1]
        return tf.cast(mask, x.dtype)

    with override({"Greater": straight_through}):
        actual = run(eroded, tf.ones(21))
    # With every element true, each `&` passes its gradient to both sides, as in Pascal's triangle.
    assert actual.numpy().tolist() == [math.comb(20, k) for k in range(21)]
    assert len(calls) <= 2


def test_a_chain_of_two_thousand_conditions():
    def all_of(x):
        mask, true = x > 0, tf.constant(True)
        for _ in range(2000):
            mask = mask & true
        return tf.cast(mask, x.dtype)

    with override({"Greater": lambda op, upstream: (3 * upstream, None)}):
        assert gradient(all_of, X).numpy().tolist() == [3, 3]
