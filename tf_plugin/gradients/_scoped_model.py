"""Keras models that run the original inside a scope, whenever they are called."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import keras

from tf_plugin._tf.keras_support import wrapper_model
from tf_plugin.gradients import _override
from tf_plugin.gradients._override import OpenScope, Where
from tf_plugin.gradients._rule_calls import Rule, describe


class ScopedModel(wrapper_model.WrapperModel):
    def __init__(self, original: keras.Layer, open_scope: OpenScope, **arguments: Any) -> None:
        super().__init__(original, **arguments)
        self._open_scope = open_scope

    def _call_original(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        with self._open_scope():
            return self.original(*arguments, **keywords)

    def _adapt(self, method: Callable[..., Any]) -> Callable[..., Any]:
        inner = super()._adapt(method)

        def scoped(*arguments: Any, **keywords: Any) -> Any:
            # `_open` does not warn, since this method need not run any op that has a rule.
            with self._open_scope()._open():
                return inner(*arguments, **keywords)

        return scoped


@keras.saving.register_keras_serializable(package="tf_plugin")
class OverriddenModel(ScopedModel):
    def __init__(
        self,
        original: keras.Layer,
        rules: Mapping[str, Rule],
        where: Where | None,
        **arguments: Any,
    ) -> None:
        scope = functools.partial(_override.override, rules, where)
        super().__init__(original, scope, **arguments)

    def get_config(self) -> dict[str, Any]:
        rules, where = self._open_scope.args  # type: ignore[attr-defined]
        names = {op_type: _name_of(rule) for op_type, rule in rules.items()}
        return {**super().get_config(), "rules": names, "where": where and _name_of(where)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        rules = {op_type: _named(*entry) for op_type, entry in config["rules"].items()}
        where = config["where"] and _named(*config["where"])
        return super().from_config({**config, "rules": rules, "where": where})


def _name_of(function: Any) -> list[str]:
    name = keras.saving.get_registered_name(function) if hasattr(function, "__name__") else ""
    if keras.saving.get_registered_object(name) is not function:
        raise ValueError(
            f"A `.keras` file holds a rule or `where` by name, and {describe(function)} has none. "
            "Decorate it with `keras.saving.register_keras_serializable()`, or use `export`."
        )
    return [name, function.__module__]


def _named(name: str, module: str) -> Any:
    function = keras.saving.get_registered_object(name)
    if function is None:
        raise ValueError(f"The function {name!r} is not registered. It was defined in {module}.")
    return function
