"""Overrides that stay with a function or model."""

import functools
from collections.abc import Mapping
from typing import Any

import keras

from tf_plugin.gradients import _override
from tf_plugin.gradients._override import Where
from tf_plugin.gradients._rules import Rule
from tf_plugin.gradients._scoped_function import scoped
from tf_plugin.gradients._scoped_model import OverriddenModel


def with_overrides(fn_or_model: Any, rules: Mapping[str, Rule], where: Where | None = None) -> Any:
    """`fn_or_model` as it would run inside `override(rules, where)`, sharing its variables.

    A Keras model or layer gives a Keras model. A `tf.function`, concrete function or loaded
    SavedModel gives a `tf.Module` with the same functions. Both can be trained and exported.
    """
    rules = _override.checked_rules(rules, where)
    if isinstance(fn_or_model, keras.Layer):
        return OverriddenModel(fn_or_model, rules, where)
    return scoped(fn_or_model, functools.partial(_override.override, rules, where))
