"""Keras models that run the original inside a scope, whenever they are called."""

import functools
from collections.abc import Mapping
from typing import Any

import keras

from tf_plugin.gradients import _override
from tf_plugin.gradients._override import OpenScope, Where
from tf_plugin.gradients._rules import Rule, describe


class ScopedModel(keras.Model):
    def __init__(self, original: keras.Layer, open_scope: OpenScope, **arguments: Any) -> None:
        # The original casts its own inputs.
        super().__init__(**{**arguments, "autocast": False})
        self.original, self._open_scope = original, open_scope
        self.built = _inputs_of(original) is not None

    def build(self, input_shape: Any) -> None:
        self.built = True  # The original builds itself when it is called.

    def get_build_config(self) -> Any:
        # Keras restores the optimizer of a built model only, and may build the original late.
        return super().get_build_config() or ({"input_shape": None} if self.built else None)

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        with self._open_scope():
            return self.original(inputs, training=training)

    def compute_output_spec(self, inputs: Any, training: bool | None = None) -> Any:
        return self.original(inputs)

    def save(self, *arguments: Any, **keywords: Any) -> None:
        self.get_config()  # Keras empties the file before it asks, and this may refuse.
        super().save(*arguments, **keywords)

    def export(
        self,
        filepath: Any,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: Any = None,
        **keywords: Any,
    ) -> None:
        """As Keras's, with the original's inputs as the default signature."""
        if input_signature is None and (inputs := _inputs_of(self.original)) is not None:
            input_signature = [inputs]
        super().export(filepath, format, verbose, input_signature, **keywords)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "original": keras.saving.serialize_keras_object(self.original)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        original = keras.saving.deserialize_keras_object(config["original"])
        return cls(**{**config, "original": original})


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


def _inputs_of(layer: keras.Layer) -> Any:
    if isinstance(layer, keras.Sequential):
        return getattr(layer, "inputs", [None])[0]
    return layer.input if isinstance(layer, keras.Function) else None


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
