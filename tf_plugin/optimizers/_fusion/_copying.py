"""Copies an optimizer into another class, without its `get_config`, which may lack arguments."""

import collections
import contextlib
import copy
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _compat
from tf_plugin.optimizers._fusion._sharing import value_of

# The new optimizer has made its own.
_BOOKKEEPING = "_tracker", "_variables", "_lock", "_fusion", "_self_"


def _copy_of(variable: Any) -> Any:
    value = value_of(variable)
    if not isinstance(variable, keras.Variable):
        return tf.Variable(
            value.read_value(), trainable=value.trainable, aggregation=value.aggregation
        )
    made = keras.Variable(
        lambda *_, **__: value.read_value(),
        variable.shape,
        variable.dtype,
        variable.trainable,
        aggregation=variable.aggregation,
        name=variable.name,
    )
    made._path = variable.path
    return made


def copy_as(cls: type, optimizer: Any, base: type, copy_inner: Callable[[Any], Any]) -> Any:
    """`base` is the class whose constructor is run, and `copy_inner` copies optimizers within."""
    strategy, tracking = optimizer._distribution_strategy, _compat.keras_tracking
    scope = strategy.scope() if strategy is not tf.distribute.get_strategy() else tf.name_scope("")
    with tf.init_scope(), scope:
        result = cls.__new__(cls)  # type: ignore[call-overload]
        base.__init__(result, learning_rate=lambda: 0.0, name=optimizer.name)  # type: ignore[misc]
        result._iterations.assign(optimizer._iterations.value.read_value())
        copies = {id(optimizer._iterations): result._iterations, id(optimizer): result}
        copies |= {id(x): x for own in optimizer._trainable_variables for x in (own, value_of(own))}
        for variable in optimizer._variables:
            if id(variable) not in copies:
                with tf.device(None if tf.distribute.has_strategy() else variable.value.device):
                    copies[id(variable)] = _copy_of(variable)
                copies[id(variable.value)] = copies[id(variable)].value
                result._track_variable(copies[id(variable)])

        def copied(value: Any, is_slot: bool = False) -> Any:
            if id(value) in copies:
                return copies[id(value)]
            if isinstance(value, keras.optimizers.Optimizer):
                made = copy_inner(value)
            elif isinstance(value, keras.optimizers.__dict__.get("OptimizerMap", ())):
                made = type(value)(copied(value.default_optimizer), copied(dict(value)))
            elif isinstance(value, keras.random.SeedGenerator):
                made = keras.random.SeedGenerator.from_config(value.get_config())
                made.state.assign(value.state)
            elif isinstance(value, keras.Variable | tf.Variable) and is_slot:
                made = _copy_of(value)
            elif isinstance(value, tuple):
                items = [copied(item, is_slot) for item in value]
                return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
            elif isinstance(value, list):
                return [copied(item, optimizer.built) for item in value]
            elif isinstance(value, dict):
                made = copy.copy(value) if type(value) is collections.defaultdict else {}
                made.update({key: copied(item, optimizer.built) for key, item in value.items()})
                return made
            else:
                return set(value) if isinstance(value, set) else value
            return copies.setdefault(id(value), made)

        listed = list(result._variables)
        for name, value in list(vars(optimizer).items()):
            if not name.startswith(_BOOKKEEPING):
                # Keras tracks the variables in some lists, but not the model's own.
                tracks = hasattr(value, "tracker") or isinstance(value, keras.Variable)
                with contextlib.nullcontext() if tracks else tracking.DotNotTrackScope():
                    keras.optimizers.Optimizer.__setattr__(result, name, copied(value))
        for variable in result._variables[len(listed) :]:
            result._untrack_variable(variable)
    return result
