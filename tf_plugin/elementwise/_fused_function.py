"""A function whose traces have their element-wise regions fused."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin._tf import graphs
from tf_plugin.elementwise import _keras_notes
from tf_plugin.elementwise._explanation import Explanation
from tf_plugin.elementwise._fuser import Backends, Fuser, where_in
from tf_plugin.elementwise._matching import Predicate


@keras.saving.register_keras_serializable(package="tf_plugin")
class FusedFunction:
    """A function that joins its caller's trace, and is a `tf.function` where there is none."""

    def __init__(
        self, function: Callable[..., Any], backends: Backends, where: Predicate | None
    ) -> None:
        self._function, self._fuser = function, Fuser(backends, where)
        self._traced = self._fuser.traced(self._converted)
        # Not `functools.wraps`: TensorFlow follows `__wrapped__`, and would call the original.
        self.__name__, self.__doc__ = getattr(function, "__name__", "fused"), function.__doc__
        with contextlib.suppress(ValueError):  # Not every callable has a signature.
            self.__signature__ = inspect.signature(function)

    @tf.autograph.experimental.do_not_convert
    def _converted(self, *arguments: Any, **keywords: Any) -> Any:
        arguments, keywords = _keras_notes.mapped(_as_tensor, (arguments, keywords))
        return graphs.autographed(self._function)(*arguments, **keywords)

    @tf.autograph.experimental.do_not_convert
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self._fuser.can_inline():
            return self._fuser.inline(self._converted, arguments, keywords)
        return self._traced(arguments, keywords)

    def explain(self, *arguments: Any, **keywords: Any) -> Explanation:
        """Tells what becomes of each op, without running the function.

        Args:
            *arguments: The function's arguments. A `tf.TensorSpec` may stand for a tensor.
            **keywords: Its keyword arguments.

        Returns:
            An `Explanation`, which prints as a table.
        """
        return self._fuser.explain(self._converted, arguments, keywords, inlined=False)

    def __get__(self, instance: Any, owner: type | None = None) -> "FusedFunction":
        """Binds a fused method to its object, so that each object has its own traces."""
        if instance is None:
            return self
        # Writing to `vars` avoids `__setattr__`, where Keras and `tf.Module` would track it.
        name = f"_fused_{id(self)}"
        kept = vars(instance).get(name)
        if kept is None or kept.instance is not instance:  # A copy has its original's attributes.
            function = self._function.__get__(instance, owner)
            method = FusedFunction(function, self._fuser.backends, self._fuser.where)
            kept = vars(instance)[name] = _Bound(instance, method)
        return kept.method

    def get_config(self) -> dict[str, Any]:
        name = keras.saving.get_registered_name(self)
        if keras.saving.get_registered_object(name) is self:  # It was fused, and then registered.
            return {"registered": name}
        function = keras.saving.serialize_keras_object(self._function)
        return {"function": function, **self._fuser.get_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        if "registered" in config:
            if (fused := keras.saving.get_registered_object(config["registered"])) is None:
                raise ValueError(f"The function {config['registered']!r} is not registered")
            return fused
        function = keras.saving.deserialize_keras_object(config["function"])
        if isinstance(function, cls):
            return function
        return cls(function, config["backends"], where_in(config))


class _Bound:
    """A fused method of one object. Deep copies and pickles of the object start without it."""

    def __init__(self, instance: Any = None, method: Any = None) -> None:
        self.instance, self.method = instance, method

    def __reduce__(self) -> tuple[Any, ...]:
        return _Bound, ()


def _as_tensor(value: Any) -> Any:
    """Converts an argument as `tf.function` does."""
    return tf.constant(value) if isinstance(value, np.ndarray | np.generic) else value
