"""Functions and modules that run the original inside a scope, whenever they are called."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_plugin._tf import graphs
from tf_plugin.gradients._override import OpenScope

_TRACED = tf.types.experimental.PolymorphicFunction, tf.types.experimental.ConcreteFunction


def scoped(original: Any, open_scope: OpenScope) -> Any:
    if isinstance(original, _TRACED) or graphs.is_module(original):
        return ScopedModule(original, open_scope)
    if not callable(original):
        raise TypeError(f"Expected a function, a model or a loaded SavedModel; got {original!r}")
    return _within(original, open_scope)


def _within(function: Callable[..., Any], open_scope: OpenScope) -> Callable[..., Any]:
    @functools.wraps(function, updated=())
    def call(*arguments: Any, **keywords: Any) -> Any:
        with open_scope():
            return function(*arguments, **keywords)

    return call


class ScopedModule(tf.Module):
    """A module with the original's attributes, whose functions and submodules run in the scope."""

    def __init__(self, original: Any, open_scope: OpenScope) -> None:
        super().__init__()
        self._open_scope = open_scope
        self._scoped = functools.cache(lambda name: scoped(getattr(original, name), open_scope))
        self._variables: list[tf.Variable] = []
        self._original = None if isinstance(original, _TRACED) else original
        self._track(getattr(original, "variables", ()))
        if self._original is None:
            functions = {"__call__": original}
        else:
            members = {name: getattr(original, name, None) for name in dir(original)}
            functions = {name: f for name, f in members.items() if isinstance(f, _TRACED)}
            self._track(x for x in members.values() if isinstance(x, tf.Variable))
            signatures = dict(getattr(original, "signatures", {}))
            for signature in signatures.values():
                self._track(signature.variables)
            default = functions.get("serve", signatures.get("serving_default"))
            functions.setdefault("__call__", original.__call__ if callable(original) else default)
        for name, function in functions.items():
            if function is not None:
                setattr(self, name, self._trace(function))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if "__call__" not in vars(self):
            raise TypeError("The original has no default function; call one by its name")
        return vars(self)["__call__"](*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or vars(self).get("_original") is None:
            raise AttributeError(name)
        member = getattr(self._original, name)
        return self._scoped(name) if callable(member) or graphs.is_module(member) else member

    @property
    def signatures(self) -> dict[str, Any]:
        return {
            name: self._trace(function).get_concrete_function(
                **function.structured_input_signature[1]
            )
            for name, function in getattr(self._original, "signatures", {}).items()
        }

    @property
    def variables(self) -> tuple[tf.Variable, ...]:
        return tuple(self._variables)

    @property
    def trainable_variables(self) -> tuple[tf.Variable, ...]:
        return tuple(variable for variable in self._variables if variable.trainable)

    def _track(self, variables: Any) -> None:
        known = set(map(id, self._variables))
        self._variables.extend({id(v): v for v in variables if id(v) not in known}.values())

    def _trace(self, function: Any) -> Any:
        signature = getattr(function, "input_signature", None)
        for loaded in getattr(function, "concrete_functions", ()):
            self._track(loaded.variables)
        if isinstance(function, tf.types.experimental.ConcreteFunction):
            self._track(function.variables)
            positional, keywords = function.structured_input_signature or ((), {})
            specs = all(isinstance(x, tf.TypeSpec) for x in tf.nest.flatten(positional))
            signature = positional if positional and specs and not keywords else None

        def call(*arguments: Any, **keywords: Any) -> Any:
            with self._open_scope():
                result = function(*arguments, **keywords)
            self._track(graphs.variables_in_trace())
            return result

        return tf.function(call, input_signature=signature, autograph=False)
