"""Fields of nodes, from JSON values."""

import decimal
import json
from typing import Any

import numpy as np

from tf_plugin.trees._data._fields import Array, Fields, blank
from tf_plugin.trees._formats._json_values import List, Object

# A written node has its values under one key. The root has their types under the other, which also
# marks the tree as one whose fields are read without being asked for.
VALUES, TYPES = "fields", "field_types"
# Nesting shows no numbering but preorder. A root lists any other, such as a sentence's word order.
NUMBERS = "node_numbers"
_ABSENT = object()


def spelling(scalar: Any) -> str:
    if isinstance(scalar, bool | float):
        return json.dumps(scalar)
    return "" if scalar is None else str(scalar)


def _column(values: list[Any], dtype: Any) -> Array | None:
    """It is None if no node has the key. Nodes without it get a blank, and a null number is NaN."""
    present = [node for node, value in enumerate(values) if value not in (None, _ABSENT)]
    nulls = [node for node, value in enumerate(values) if value is None]
    if not present:
        return np.array([np.nan if x is None else 0 for x in values]) if nulls else None
    given = np.array([values[node] for node in present], object)
    kinds = set(map(type, given.ravel()))
    if kinds & {Object, List, type(None)}:
        raise ValueError("must hold strings, numbers, or lists of them that have one shape")
    if dtype is None and str not in kinds:
        dtype = np.float64 if kinds & {decimal.Decimal, float} else np.int64
        dtype = bool if kinds == {bool} else dtype
    if dtype in (None, "string"):
        given, dtype = np.frompyfunc(spelling, 1, 1)(given), object
    elif np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"cannot have the type {dtype!r}")
    column = blank((len(values), *given.shape[1:]), dtype)
    column[present] = given
    if column.dtype.kind in "biu" and (column[present].astype(object) != given).any():
        raise ValueError(f"has a value that does not fit in {column.dtype}")
    if nulls and column.dtype != object:
        column = column if column.dtype.kind == "f" else column.astype(np.float64)
        column[nulls] = np.nan
    return column


def of_nodes(nodes: list[Any], wanted: tuple[str, ...]) -> tuple[Fields, Fields]:
    """The keys that are `wanted` and any fields that `write` stored, and their gaps.

    Raises ValueError.
    """
    objects: list[Any] = [node if isinstance(node, Object) else {} for node in nodes]
    columns = {name: ([node.get(name, _ABSENT) for node in objects], None) for name in wanted}
    if isinstance(types := objects[0].get(TYPES), Object):
        stored = [values if isinstance(values := n.get(VALUES), Object) else {} for n in objects]
        for name, dtype in types.items():
            columns[name] = [values.get(name, _ABSENT) for values in stored], dtype
    fields, gaps = {}, {}
    for name, (values, dtype) in columns.items():
        try:
            if (column := _column(values, dtype)) is not None:
                fields[name] = column
                if any(lacking := [value in (None, _ABSENT) for value in values]):
                    gaps[name] = np.array(lacking)
        except (ValueError, TypeError, OverflowError) as error:
            raise ValueError(f"cannot keep {name!r} as a field of this tree: {error}") from None
    return fields, gaps
