"""JSON records that hold a tree beside other keys, such as `{"label": 1, "ast": {...}}`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tf_plugin.trees._data._fields import Fields, check_alike
from tf_plugin.trees._data._forest import Tree
from tf_plugin.trees._formats import _json_fields
from tf_plugin.trees._formats._json_values import List, Misshapen, Object
from tf_plugin.trees._formats._keys import Keys

_SHAPES = {"json": (Object, "an object"), "py150": (List, "a list of nodes")}
_INSTEAD: dict[type, str] = {
    Object: 'an object. For nested objects, pass format="json"',
    List: 'a list. For a list of numbered nodes, pass format="py150"',
    str: "a string. Save the tree itself in the record, rather than its text",
}


def _or_null(value: Any) -> Any:
    """A table's missing value is NaN, which Python's `json` writes as it is."""
    return None if isinstance(value, float) and np.isnan(value) else value


class Records:
    """Reads the records of one file. Each field comes from its records or its nodes, never both."""

    def __init__(self, keys: Keys, format: str) -> None:
        if not isinstance(keys.tree, str | None):
            raise TypeError(f"`tree_key` must be a string; got {keys.tree!r}")
        self._keys = keys
        self._tree_type, self._shape = _SHAPES[format]
        self._of_records: set[str] = set()
        self._of_nodes: set[str] = set()
        self._seen: set[str] = set()
        self._first_values: Fields = {}

    def read(self, record: Object, tree_of: Callable[[Any, Keys], Tree]) -> Tree:
        keys = self._keys
        if keys.tree is None or keys.tree not in record:
            raise Misshapen(record, f"no `tree_key` {keys.tree!r} among {[*record]}")
        if not isinstance(root := record[keys.tree], self._tree_type):
            found = _INSTEAD.get(type(root)) or _json_fields.spelling(root) or "null"
            raise Misshapen(record, f"{keys.tree!r} must hold {self._shape}; got {found}")
        own = Object({name: _or_null(record[name]) for name in keys.fields if name in record})
        if both := sorted(self._of_nodes.intersection(own)):
            cause = f"this record has the field {both[0]!r}, which earlier ones have in their nodes"
            raise Misshapen(record, cause)
        self._of_records.update(own)
        # A record without its class must not get the labels of its nodes instead.
        not_of_nodes = {*self._of_records, keys.label or "label"}
        wanted = tuple(name for name in keys.fields if name not in not_of_nodes)
        tree = tree_of(root, keys._replace(fields=wanted))
        self._of_nodes.update(name for name in wanted if name in tree.fields)
        try:
            fields, gaps = _json_fields.of_nodes([own], tuple(own))
            for name in own:
                if name not in gaps:
                    first = self._first_values.setdefault(name, fields[name])
                    check_alike(name, first, fields[name])
        except ValueError as error:
            raise Misshapen(record, str(error)) from None
        tree.fields |= {name: np.repeat(row, len(tree), 0) for name, row in fields.items()}
        tree._gaps = {name: rows for name, rows in tree._gaps.items() if name not in own}
        tree._gaps |= {name: np.repeat(row, len(tree)) for name, row in gaps.items()}
        self._seen.update(tree.fields)
        return tree

    def unseen_fields(self) -> list[str]:
        return [name for name in self._keys.fields if name not in self._seen]
