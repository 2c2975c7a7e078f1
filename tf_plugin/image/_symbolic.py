"""Lets the public functions be traced, and take a `keras.Input` or what is computed from one."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import keras
import tensorflow as tf

Function = TypeVar("Function", bound=Callable[..., Any])

_FUNCTIONS: dict[str, Callable[..., Any]] = {}


@keras.saving.register_keras_serializable(package="tf_plugin")
class ImageFunction(keras.Operation):
    """A call of one of those functions within a Keras model. Keras saves the call's arguments."""

    def __init__(self, function: str, name: str | None = None) -> None:
        super().__init__(name)
        self.function = function
        self._run = _FUNCTIONS[function]

    def call(self, *arguments: Any, **keywords: Any) -> Any:
        return self._run(*arguments, **keywords)

    def compute_output_spec(self, *arguments: Any, **keywords: Any) -> Any:
        def stand_in(value: Any) -> Any:
            if isinstance(value, tf.Variable | keras.Variable):
                raise TypeError(
                    f"`{self.function}` got a variable beside a Keras tensor, and the model would "
                    "neither train nor save it. Call it in a layer that owns the variable."
                )
            if isinstance(value, keras.KerasTensor):
                return tf.compat.v1.placeholder(value.dtype, value.shape)
            return value

        def trace() -> Any:
            positional, named = keras.tree.map_structure(stand_in, (arguments, keywords))
            return self._run(*positional, **named)

        outputs = tf.function(trace, autograph=False).get_concrete_function().structured_outputs
        return keras.tree.map_structure(
            lambda output: keras.KerasTensor(output.shape.as_list(), output.dtype.name), outputs
        )

    def get_config(self) -> dict[str, Any]:
        return {"function": self.function, "name": self.name}


def _is_symbolic(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_symbolic, value))
    return isinstance(value, keras.KerasTensor)


def takes_keras_tensors(function: Function) -> Function:
    _FUNCTIONS[function.__name__] = function

    # Nothing here branches on a tensor, and AutoGraph warns of syntax that it does not know.
    @tf.autograph.experimental.do_not_convert
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if _is_symbolic((*arguments, *keywords.values())):
            return ImageFunction(function.__name__)(*arguments, **keywords)
        return function(*arguments, **keywords)

    return cast(Function, call)


class _Traceable:
    # A method, because `tf.function` would copy a function's attribute over its own.
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.__signature__ = inspect.signature(function)
        self._function = function

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)

    def get_concrete_function(self, *arguments: Any, **keywords: Any) -> Any:
        return tf.function(self._function).get_concrete_function(*arguments, **keywords)


def with_get_concrete_function(function: Function) -> Function:
    """For Addons' `tf.function`s. A real one would cache a form across `portable()` and XLA."""
    return cast(Function, _Traceable(function))
