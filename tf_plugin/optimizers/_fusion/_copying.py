"""Copies an optimizer into another class, without its `get_config`, which may lack arguments.

What the optimizer made is copied, and what leads back to it leads to the copy. The rest is the
user's, and both optimizers share it.
"""

import collections
import contextlib
import copy
import functools
import gc
import types
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_plugin._tf import private
from tf_plugin.optimizers._fusion import _bytecode
from tf_plugin.optimizers._fusion._sharing import value_of

# The new optimizer has made its own.
_BOOKKEEPING = "_tracker", "_variables", "_lock", "_fusion", "_self_"
_VARIABLES = keras.Variable, tf.Variable


def _attributes(optimizer: Any) -> dict[str, Any]:
    return {name: x for name, x in vars(optimizer).items() if not name.startswith(_BOOKKEEPING)}


def _own_variables(optimizer: Any) -> list[Any]:
    """Those from `add_variable`, and those that its class constructs and keeps in an attribute."""
    methods = (x for cls in type(optimizer).__mro__ for x in vars(cls).values())
    functions = [getattr(x, "__wrapped__", x) for x in methods if type(x) is types.FunctionType]
    names = {name for x in functions for name in _bytecode.names_beside("Variable", x.__code__)}
    kept = [x for name, x in _attributes(optimizer).items() if name in names]
    found = [x for x in optimizer._variables if f"/{optimizer.name}/" in f"/{x.path}"]
    found += [optimizer._iterations, optimizer._learning_rate]
    while kept:
        value = kept.pop()
        if isinstance(value, list | tuple | dict):
            kept += value.values() if isinstance(value, dict) else value
        found.append(value)
    weights = set(map(id, map(value_of, optimizer._trainable_variables)))
    return [x for x in found if isinstance(x, _VARIABLES) and id(value_of(x)) not in weights]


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


def _redirected(value: Any, copies: dict[int, Any], within: tuple[int, ...] = ()) -> Any:
    """A function that uses the copies in place of their originals, or else the value itself."""
    if id(value) in copies or id(value) in within:
        return copies.get(id(value), value)
    again = functools.partial(_redirected, copies=copies, within=(*within, id(value)))
    if isinstance(value, types.MethodType) and id(value.__self__) in copies:
        return types.MethodType(value.__func__, copies[id(value.__self__)])
    if type(value) is functools.partial:
        keywords = {name: again(x) for name, x in value.keywords.items()}
        return functools.partial(again(value.func), *map(again, value.args), **keywords)
    if not isinstance(value, types.FunctionType):
        return value
    cells, defaults = value.__closure__ or (), value.__defaults__ or ()
    old = [*map(_bytecode.contents, cells), *defaults]
    new = list(map(again, old))
    if list(map(id, new)) == list(map(id, old)):
        return value
    cells = tuple(x if a is b else types.CellType(b) for x, a, b in zip(cells, old, new))  # noqa: B905
    defaults = tuple(new[len(cells) :])
    made = types.FunctionType(value.__code__, value.__globals__, value.__name__, defaults, cells)
    made.__kwdefaults__, made.__qualname__ = value.__kwdefaults__, value.__qualname__
    return made


def leads_to(original: Any, optimizer: Any) -> bool:
    """Whether the optimizer holds something that refers to the original, or to its state."""
    targets = set(map(id, [original, *_own_variables(original)]))
    seen: dict[int, Any] = {id(optimizer): optimizer}
    queue = list(_attributes(optimizer).values())
    while queue:
        value = queue.pop()
        if id(value) in targets:
            return True
        # A model leads to the optimizer that it was compiled with, but follows a new one.
        if id(value) in seen or isinstance(value, type | types.ModuleType | keras.Layer):
            continue
        seen[id(value)] = value
        if isinstance(value, types.FunctionType):
            queue += [value.__globals__.get(x[0]) for x in _bytecode.read(value.__code__).paths]
            queue += [value.__closure__, value.__defaults__, value.__kwdefaults__]
        elif not type(value).__module__.startswith(
            ("tensorflow", "tf_plugin", "keras.src.backend")
        ):
            queue += gc.get_referents(value)
    return False


def copy_as(cls: type, optimizer: Any, base: type, copy_inner: Callable[[Any], Any]) -> Any:
    """`base` is the class whose constructor is run, and `copy_inner` copies optimizers within."""
    strategy, tracking = optimizer._distribution_strategy, private.keras_tracking
    scope = strategy.scope() if strategy is not tf.distribute.get_strategy() else tf.name_scope("")
    with tf.init_scope(), scope:
        result = cls.__new__(cls)  # type: ignore[call-overload]
        base.__init__(result, learning_rate=lambda: 0.0, name=optimizer.name)  # type: ignore[misc]
        result._iterations.assign(optimizer._iterations.value.read_value())
        copies = {id(optimizer._iterations): result._iterations, id(optimizer): result}
        for variable in _own_variables(optimizer):
            value = value_of(variable)
            if id(variable) not in copies:
                with tf.device(None if tf.distribute.has_strategy() else value.device):
                    copies[id(variable)] = _copy_of(variable)
            copies[id(value)] = value_of(copies[id(variable)])
        for variable in optimizer._variables[1:]:
            result._track_variable(copies.get(id(variable), variable))

        def copied(value: Any) -> Any:
            if id(value) in copies:
                return copies[id(value)]
            if isinstance(value, keras.optimizers.Optimizer):
                made = copy_inner(value)
            elif isinstance(value, keras.optimizers.__dict__.get("OptimizerMap", ())):
                made = type(value)(copied(value.default_optimizer), copied(dict(value)))
            elif isinstance(value, keras.random.SeedGenerator):
                made = keras.random.SeedGenerator.from_config(value.get_config())
                made.state.assign(value.state)
            elif isinstance(value, tuple):
                items = list(map(copied, value))
                return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
            elif isinstance(value, list):
                return list(map(copied, value))
            elif isinstance(value, dict):
                empty = collections.OrderedDict if hasattr(value, "move_to_end") else dict
                made = empty() if hasattr(value, "tracker") else copy.copy(value)
                for key, item in value.items():
                    made[key] = copied(item)
                return made
            else:
                return set(value) if isinstance(value, set) else _redirected(value, copies)
            return copies.setdefault(id(value), made)

        listed = list(result._variables)
        for name, value in _attributes(optimizer).items():
            # Keras tracks the variables in some lists, but not the model's own.
            tracks = hasattr(value, "tracker") or isinstance(value, keras.Variable)
            with contextlib.nullcontext() if tracks else tracking.DotNotTrackScope():
                keras.optimizers.Optimizer.__setattr__(result, name, copied(value))
        for variable in result._variables[len(listed) :]:
            result._untrack_variable(variable)
    return result
