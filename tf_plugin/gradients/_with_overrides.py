"""Overrides that stay with a function or model."""

import functools
from collections.abc import Mapping
from typing import Any

import keras

from tf_plugin.gradients import _override
from tf_plugin.gradients._override import Where
from tf_plugin.gradients._rule_calls import Rule
from tf_plugin.gradients._scoped_function import scoped
from tf_plugin.gradients._scoped_model import OverriddenModel


def with_overrides(fn_or_model: Any, rules: Mapping[Any, Rule], where: Where | None = None) -> Any:
    """Wraps a function or model so that it always runs under `override(rules, where)`.

    The wrapper shares the original's variables and leaves the original unchanged. It can be
    trained and exported.

    Args:
        fn_or_model: A Keras model or layer, a function, a `tf.function`, a concrete function, a
            `tf.Module` or a loaded SavedModel.
        rules: A dict from op types or Keras activations to gradient rules, as for `override`. To
            save the wrapper in a `.keras` file, decorate each rule with
            `keras.saving.register_keras_serializable()`.
        where: A function `where(op)` that picks the ops to override, as for `override`.

    Returns:
        A Keras model for a Keras model or layer, and a function for a plain function. For anything
        else, a callable `tf.Module` with the same functions.

    Raises:
        ValueError: If an op type does not exist.
        TypeError: If a rule is not callable, or `fn_or_model` is none of the above.

    Examples:
        >>> rules = {"Round": lambda op, upstream: upstream}
        >>> rounded = tf_plugin.gradients.with_overrides(tf.round, rules)
        >>> x = tf.Variable([0.2, 1.7])
        >>> with tf.GradientTape() as tape:
        ...     y = rounded(x)
        >>> y.numpy().tolist(), tape.gradient(y, x).numpy().tolist()
        ([0.0, 2.0], [1.0, 1.0])
    """
    rules = _override.checked_rules(rules, where)
    if isinstance(fn_or_model, keras.Layer):
        return OverriddenModel(fn_or_model, rules, where)
    return scoped(fn_or_model, functools.partial(_override.override, rules, where))
