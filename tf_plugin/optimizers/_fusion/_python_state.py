"""Decides whether a trace can stand for an optimizer's code, and for how long.

It can if the code has no effect in Python, and all that it reads is of a kind that is listed here.
Those values are then watched. Anything else is an obstacle, and the code runs as it is.
"""

import builtins
import contextlib
import enum
import functools
import operator
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin._tf import private
from tf_plugin.optimizers._fusion import _bytecode, _snapshots

# The code in these modules is known: it reads nothing that changes but the attributes of `self`.
_KNOWN = "keras.src.optimizers.", "keras.src.backend.tensorflow.optimizer", "tf_plugin.optimizers."
# It reaches these only for values that a trace takes as inputs, or for its own records.
_NOT_FOLLOWED = {"_learning_rate", "temperature", "_fusion", "_siblings", "_distribution_strategy"}
_NOT_FOLLOWED |= {"_exclude_from_weight_decay_cache"}
_LIBRARIES = {"tensorflow", "keras", "numpy", "tf_plugin", *sys.stdlib_module_names} - {"__main__"}
# The functions in these modules depend on their arguments alone, or else add a stateful op.
_PURE_MODULES = re.compile(
    r"math$|_operator$|keras\.src\.ops\."
    r"|keras\.src\.backend\.(config|common\.variables|common\.dtypes)"
    r"|tensorflow\.python\.(ops\.(?!.*(script|summary))"
    r"|framework\.(constant_op|dtypes|indexed_slices|sparse_tensor|tensor$|"
    r"tensor_conversion$|tensor_shape))"
)
_BUILTINS = (
    "abs all any bool callable dict divmod enumerate filter float id int isinstance len list map "
    "max min pow range repr reversed round slice sorted str sum super tuple type zip"
)
_NUMPY = "arange array asarray clip max mean min ones prod sum zeros"
_PURE = [*map(vars(builtins).get, _BUILTINS.split()), *map(vars(np).get, _NUMPY.split())]
_PURE += [tf.name_scope, tf.control_dependencies]
_EFFECTS = re.compile(
    "append|extend|insert|pop|popitem|remove|clear|update|add|discard|setdefault|sort|reverse"
    "|fill|put|build|apply|apply_gradients|add_variable.*|add_optimizer_variables"
)
# Python calls the other special methods without their being named.
_NOT_IMPLIED = re.compile(r"__(.*init.*|new|repr|str|(set|del).*|get(state|newargs)|replace)__")
_SCALARS = bool, int, float, complex, str, bytes, type(None), type(NotImplemented), np.generic
_FIXED = (
    *_SCALARS,
    tf.DType,
    tf.TensorShape,
    np.dtype,
    np.ufunc,
    re.Pattern,
    enum.Enum,
    enum.EnumMeta,
)
_CONTAINERS = list, tuple, set, frozenset, dict
_TRACKED = "keras.src.utils.tracking", "tensorflow.python.trackable.data_structures"
_PARTS = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_MISSING = object()


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, _SCALARS) and bool(a == b))


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def global_seed_state() -> tf.Variable | None:
    """What `keras.random` counts in when it is given no seed. The first such draw makes it."""
    generator = private.get_global_attribute("global_seed_generator")
    return None if generator is None else generator.state.value


class PythonState:
    """What `functions` could read when this was made, if they were given the optimizer."""

    def __init__(self, optimizer: Any, functions: Iterable[Any]) -> None:
        self.obstacle: str | None = None  # Why no trace can stand for the code.
        self.is_known = True  # Whether all of the code is Keras's or this package's.
        self.reads_paths = False  # Whether known code looks at a variable's path.
        self.needs_stored_dtype = (
            False  # Whether the code may depend on how its weights are stored.
        )
        # The attributes that it names. Keras reads the last two through `getattr`.
        self.names = {"_exclude_from_weight_decay", "_exclude_from_weight_decay_pattern"}
        self._optimizer, count = optimizer, 0
        while count < len(self.names):  # A new name may lead further, from any object.
            count = len(self.names)
            self._watches: list[tuple[str, Callable[[], list[Any]], list[Any]]] = []
            self._mutable: list[tuple[str, Any]] = []
            self._seen: dict[int, Any] = {}
            self._variables = list(optimizer._trainable_variables)
            self._reach("self", (optimizer, *functions))
            if not self.is_known:
                self._reach_variables()
        self._watch("learning_rate", lambda: [optimizer._learning_rate])
        self._watch("keras.config", lambda: [keras.config.floatx(), keras.config.epsilon()])

    def first_change(self) -> str | None:
        for name, get, before in self._watches:
            now = get()
            if len(now) != len(before):
                return name
            if not (all(map(operator.is_, now, before)) or all(map(_same, now, before))):
                return name
        return None

    @contextlib.contextmanager
    def undoing_changes(self) -> Iterator[None]:
        """An operator such as `+=` can change a value in place, which only running it shows."""
        copies = [(name, x, _snapshots.take(x)) for name, x in self._mutable if not self.is_known]
        try:
            yield
        finally:
            for name, value, before in copies:
                if _snapshots.put_back(value, before):
                    self._refuse(f"it changes `{name}` in place")

    def _watch(self, name: str, get: Callable[[], list[Any]]) -> list[Any]:
        self._watches.append((name, get, get()))
        return self._watches[-1][2]

    def _follow(self, name: str, get: Callable[[], list[Any]]) -> None:
        for value in self._watch(name, get):
            self._reach(name, value)

    def _refuse(self, reason: str | None) -> None:
        if reason:
            self.obstacle, self.is_known = self.obstacle or reason, False

    def _reach(self, name: str, value: Any) -> None:
        if value is _MISSING or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, list | set | dict | np.ndarray):
            self._mutable.append((name, value))
        if isinstance(value, str | tf.DType | np.dtype | np.ndarray | tf.Tensor | tf.Variable):
            self.needs_stored_dtype |= "float16" in str(getattr(value, "dtype", value))
        if isinstance(value, keras.Variable | tf.Variable):
            self._variables.append(value)
        elif isinstance(value, tf.Tensor):
            if tf.is_symbolic_tensor(value):
                self._refuse(f"it reads `{name}`, a tensor of the traced step")
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._watch(name, lambda: [value.tobytes(), *value.shape])
        elif type(value) in _PARTS:
            self._reach(name, tuple(getattr(value, part) for part in _PARTS[type(value)]))
        elif isinstance(value, _FIXED) or self._is_pure(value):
            self.needs_stored_dtype |= value is np.float16
        elif type(value) is keras.random.SeedGenerator:
            self._follow(name, lambda: [value.state])
        elif isinstance(value, types.FunctionType):
            self._reach_function(name, value)
        else:
            self._reach_object(name, value)

    def _is_pure(self, value: Any) -> bool:
        if isinstance(value, type):
            is_own = value in type(self._optimizer).__mro__
            if is_own or issubclass(value, np.generic | Exception):
                return True
        elif not isinstance(value, types.FunctionType | types.BuiltinFunctionType | type(np.sum)):
            return False
        if (value.__module__, value.__name__) == ("keras.src.legacy.backend", "is_sparse"):
            return True
        return value in _PURE or bool(_PURE_MODULES.match(value.__module__ or ""))

    def _reach_object(self, name: str, value: Any) -> None:
        kind = value if type(value) is type else type(value)
        module = kind.__module__
        if isinstance(value, dict):
            self._follow(name, lambda: [*value, *value.values()])
        elif isinstance(value, _CONTAINERS):
            self._follow(name, lambda: [*value])
        if type(value) in _CONTAINERS or module in _TRACKED:
            return
        if value is not self._optimizer and (
            issubclass(kind, type | keras.optimizers.Optimizer)
            or (_is_library(module) and module != "types" and not module.startswith(_KNOWN))
        ):
            self._refuse(f"it uses `{name}`, which may change unseen")
            return
        classes = [
            vars(cls)
            for cls in kind.__mro__
            if cls not in (object, types.SimpleNamespace, *_CONTAINERS)
        ]
        # Those of Keras's optimizers only save them and keep track of their attributes.
        special = {
            key
            for members in classes
            if value is not self._optimizer or not _is_library(members.get("__module__"))
            for key, member in members.items()
            if key.startswith("__") and callable(member)
            if value is kind or not _NOT_IMPLIED.fullmatch(key)  # A class may be called.
        }
        scopes = [getattr(value, "__dict__", {}), *classes]
        for key in sorted(self.names | special):
            self._follow(key, functools.partial(_members, value, scopes, key))

    def _reach_variables(self) -> None:
        """A rule may read any attribute of a variable, directly or through a property."""
        keys = {*self.names, *(f"_{name}" for name in self.names)} - {"_value", "_dtype", "_shape"}
        inner = [x.value for x in self._variables if isinstance(x, keras.Variable)]
        scopes = [vars(variable) for variable in (*self._variables, *inner)]
        self._follow("variable", lambda: [x[key] for x in scopes for key in x.keys() & keys])

    def _reach_function(self, name: str, function: types.FunctionType) -> None:
        code, module = _bytecode.read(function.__code__), function.__globals__.get("__name__", "")
        if module.startswith("tensorflow.python.autograph") and hasattr(function, "__wrapped__"):
            self._reach(name, function.__wrapped__)
        elif module == "keras.src.random.random":
            self._watch(name, lambda: [global_seed_state()])
        elif module.startswith(_KNOWN):
            for root, *attributes in code.paths:
                self.reads_paths |= "path" in attributes
                if root.lstrip(".") in ("self", "optimizer"):
                    self.names |= set(attributes[:1]) - _NOT_FOLLOWED
                helper = function.__globals__.get(root)
                if isinstance(helper, types.FunctionType) and helper.__module__ == module:
                    self._reach(root, helper)
        elif _is_library(module):
            self._refuse(f"it uses `{name}`, which may change unseen")
        else:
            self.is_known = False
            self.needs_stored_dtype |= any("float16" in text for text in code.texts)
            self._refuse(code.side_effect)
            self._follow(name, lambda: [function.__defaults__, function.__kwdefaults__])
            self._follow(name, lambda: [vars(function)])
            self._watch(name, lambda: [function.__code__])  # Notebooks reload code in place.
            for root, *attributes in code.paths:
                if not root.startswith("."):
                    self._reach_path(root, _getter(function, root), attributes)
                for attribute in attributes:
                    self.names.add(attribute)
                    self.needs_stored_dtype |= attribute == "handle" or "scatter" in attribute
                    if _EFFECTS.fullmatch(attribute):
                        self._refuse(f"it calls `{attribute}`, which may change a Python value")

    def _reach_path(self, name: str, get: Callable[[], Any], attributes: list[str]) -> None:
        """Of a module, only the member that is named counts. That leaves `attributes`."""
        (value,) = self._watch(name, lambda: [get()])
        if isinstance(value, types.ModuleType) and attributes:
            key = attributes.pop(0)
            self._reach_path(f"{name}.{key}", lambda: getattr(value, key, _MISSING), attributes)
        else:
            self._reach(name, value)


def _members(value: Any, scopes: list[Any], key: str) -> list[Any]:
    """All that the attribute could be, even through `super`."""
    found = [scope[key] for scope in scopes if key in scope]
    is_field = found and type(found[0]).__name__ in ("member_descriptor", "_tuplegetter")
    return [getattr(value, key, _MISSING)] if is_field else found


def _getter(function: types.FunctionType, name: str) -> Callable[[], Any]:
    if name not in function.__code__.co_freevars:
        return lambda: function.__globals__.get(name, getattr(builtins, name, _MISSING))
    cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name)]
    return lambda: _bytecode.contents(cell, _MISSING)
