"""Tells which variables can share one trace of the optimizer's code.

While the code is traced for one variable, its index and key are stand-ins that can do nothing but
look up that variable's entry in the optimizer's lists and dictionaries. Another variable shares the
trace if its own entries, and those of its attributes that the code mentions, are alike.
"""

import contextlib
import numbers
from collections.abc import Hashable, Iterator
from typing import Any, NoReturn

import keras
import tensorflow as tf

from tf_plugin.optimizers._fusion._python_state import VARIABLES
from tf_plugin.optimizers._fusion._stages import Job

# The name of a table, and whether it is looked up by a variable's index or else by its key.
Lookup = tuple[str, bool]

_SAME_IN_A_GROUP = {"shape", "dtype", "ndim", "value", "_value", "__class__", "__doc__", "__dict__"}


class Lookups:
    def __init__(self) -> None:
        self.found: dict[Lookup, None] = {}
        self.escaped = False  # Whether the code tried anything else, even if it caught the error.

    def escape(self, *_: Any) -> NoReturn:
        self.escaped = True
        raise TypeError("The optimizer's code treats this variable in a way of its own")


def _escape(self: Any, *_: Any) -> NoReturn:
    self.lookups.escape()
    raise AssertionError


class _Own:
    """Stands for the index or the key of the variable that is being traced."""

    def __init__(self, lookups: Lookups, is_index: bool) -> None:
        self.lookups, self.is_index = lookups, is_index

    __index__ = __hash__ = __eq__ = __bool__ = __repr__ = __format__ = _escape


class _Table:
    """Stands for a list or a dictionary that has an entry for each variable."""

    def __init__(self, name: str, table: Any, keys: dict[bool, Any], lookups: Lookups) -> None:
        self._name, self._table, self._keys, self.lookups = name, table, keys, lookups

    def _key(self, own: Any) -> Any:
        if not isinstance(own, _Own):
            self.lookups.escape()
        self.lookups.found[self._name, own.is_index] = None
        return self._keys[own.is_index]

    def __getitem__(self, own: Any) -> Any:
        return self._table[self._key(own)]

    def get(self, own: Any, default: Any = None) -> Any:
        return self._table.get(self._key(own), default)

    def __contains__(self, own: Any) -> bool:
        return self._key(own) in self._table if isinstance(self._table, dict) else _escape(self)

    def __len__(self) -> int:
        return len(self._table)

    __iter__ = __setitem__ = __getattr__ = _escape


def _keys_of(optimizer: Any, variable: Any) -> dict[bool, Any]:
    return {True: optimizer._get_variable_index(variable), False: optimizer._var_key(variable)}


def tables_of(optimizer: Any) -> dict[str, Any]:
    attributes = vars(optimizer).items()
    return {
        name: value
        for name, value in attributes
        if name != "_variables" and not name.startswith("_self_")
        if optimizer._is_by_variable(value)
    }


@contextlib.contextmanager
def standing_in(optimizer: Any, job: Job, lookups: Lookups) -> Iterator[None]:
    attributes, keys = vars(optimizer), _keys_of(optimizer, job.value)
    tables, key_of = tables_of(optimizer), optimizer._var_key

    def own(variable: Any, is_index: bool) -> _Own:
        return _Own(lookups, is_index) if key_of(variable) == keys[False] else lookups.escape()

    attributes.update({name: _Table(name, table, keys, lookups) for name, table in tables.items()})
    attributes["_var_key"] = lambda variable: own(variable, False)
    attributes["_get_variable_index"] = lambda variable: own(variable, True)
    try:
        yield
    finally:
        del attributes["_var_key"], attributes["_get_variable_index"]
        attributes.update(tables)


def entry_of(table: Any, key: Any) -> Any:
    return table.get(key, KeyError) if isinstance(table, dict) else table[key]


def slots_of(optimizer: Any, variable: Any) -> list[tf.Variable]:
    """The variable's entries in all of the optimizer's tables."""
    keys = _keys_of(optimizer, variable)
    entries = [
        [entry_of(table, key) for key in keys.values()]
        if isinstance(table, dict)
        else table[keys[True]]
        for name, table in tables_of(optimizer).items()
        if name not in ("_trainable_variables", "_model_variables_moving_average")
    ]
    found: list[tf.Variable] = []
    _described(entries, found)
    return found


def value_of(variable: Any) -> tf.Variable:
    return variable.value if isinstance(variable, keras.Variable) else variable


def _described(entry: Any, variables: list[tf.Variable]) -> Hashable:
    """Something that is equal for entries which are alike. Their variables join the list."""
    if isinstance(entry, VARIABLES):
        value = value_of(entry)
        if not any(value is other for other in variables):
            variables.append(value)
        place = next(i for i, other in enumerate(variables) if value is other)
        return "variable", place, value.dtype, tuple(value.shape), value.device
    if isinstance(entry, list | tuple):
        return type(entry), *(_described(each, variables) for each in entry)
    if isinstance(entry, dict):
        return dict, *(_described(each, variables) for each in entry.items())
    if entry is None or isinstance(entry, numbers.Number | str | bytes):
        return type(entry).__name__, entry
    return "object", id(entry)


def entries_of(
    optimizer: Any, job: Job, lookups: tuple[Lookup, ...]
) -> tuple[Hashable, list[tf.Variable]]:
    """Describes the job's entries, and lists its variables in the order of that description."""
    keys, variables = _keys_of(optimizer, job.value), [job.value]
    entries = [entry_of(getattr(optimizer, name), keys[is_index]) for name, is_index in lookups]
    return _described(entries, variables), variables


def attributes_of(job: Job, names: set[str]) -> Hashable:
    """Describes those of the variable's attributes that have one of the names."""
    found = []
    for variable in (job.variable, job.value):
        own = vars(variable)
        for name in sorted((names - _SAME_IN_A_GROUP) & {*own, *dir(type(variable))}):
            member = own[name] if name in own else getattr(type(variable), name)
            if isinstance(member, property):
                try:
                    member = getattr(variable, name)
                except (AttributeError, NotImplementedError, RuntimeError):  # Such as `op`.
                    continue
            is_variable = isinstance(member, VARIABLES)
            found.append((name, id(member) if is_variable else _described(member, [])))
    return type(job.variable), type(job.value), *found
