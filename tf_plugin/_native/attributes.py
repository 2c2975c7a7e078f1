"""The attributes that callers give an op."""

import functools
from typing import Any

from tf_plugin._tf import private


def attributes_of(op: Any) -> dict[str, Any]:
    """The attributes that a caller gave an op of a graph or a tape, with strings decoded."""
    values = {name: op.get_attr(name) for name in attribute_names(op.type)}
    return {name: x.decode() if isinstance(x, bytes) else x for name, x in values.items()}


@functools.cache
def attribute_names(op_type: str) -> frozenset[str]:
    """The op's attributes, except those that follow from its inputs, such as their dtypes."""
    definition = private.op_def_registry.get(op_type)
    implied = {
        name
        for each in definition.input_arg
        for name in (each.type_attr, each.type_list_attr, each.number_attr)
    }
    return frozenset(each.name for each in definition.attr) - implied
