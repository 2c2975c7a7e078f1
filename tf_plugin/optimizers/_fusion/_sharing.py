"""Finds a variable's slots, and tells which variables can share one trace.

Only the code of Keras and of this package is traced once for several variables. It finds a
variable's slots by its index, and otherwise asks only whether the variable's weights decay.
"""

from collections.abc import Hashable, Iterable
from typing import Any

import keras
import tensorflow as tf

_NOT_SLOTS = {"_variables", "_trainable_variables"}


def value_of(variable: Any) -> tf.Variable:
    return variable.value if isinstance(variable, keras.Variable) else variable


def slots_of(optimizer: Any, variable: Any, names: Iterable[str]) -> dict[str, list[tf.Variable]]:
    """The variable's entries in those of the named attributes that have one for each variable."""
    index, key = optimizer._get_variable_index(variable), optimizer._var_key(variable)
    slots = {}
    for name in sorted(vars(optimizer).keys() & set(names) - _NOT_SLOTS):
        table, entry = vars(optimizer)[name], None
        if isinstance(table, dict):
            entry = table.get(key, table.get(index))
        elif isinstance(table, list | tuple) and len(table) == len(optimizer._trainable_variables):
            entry = table[index]
        leaves = [] if entry is None else tf.nest.flatten(entry)
        slots[name] = [value_of(x) for x in leaves if isinstance(x, keras.Variable | tf.Variable)]
    return slots


def sharing_key(optimizer: Any, variable: tf.Variable, names: set[str]) -> Hashable:
    """It is equal for variables which known code, naming these attributes, treats alike."""
    slots = slots_of(optimizer, variable, names).items()
    decays = "_use_weight_decay" in names and optimizer._use_weight_decay(variable)
    return decays, *((name, tuple(x.shape), x.dtype, x.device) for name, xs in slots for x in xs)
