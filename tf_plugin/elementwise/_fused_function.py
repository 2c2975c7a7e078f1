"""A function whose traces have their element-wise regions fused."""

import weakref
from collections.abc import Callable, Iterable
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _graph, _keras, _native
from tf_plugin._regions import compiler, native_op
from tf_plugin.elementwise import _noted
from tf_plugin.elementwise._backend import Backend, resolve
from tf_plugin.elementwise._explanation import Explanation, Row
from tf_plugin.elementwise._rewrite import Rewriter

Backends = Backend | str | Iterable[Backend | str]


@keras.saving.register_keras_serializable(package="tf_plugin")
class FusedFunction:
    """A function that is traced like a `tf.function`, with the regions of each trace fused."""

    def __init__(self, function: Callable[..., Any], backends: Backends, **options: Any) -> None:
        self._function, self._backends = function, [each.name for each in resolve(backends)]
        self._plain = tf.function(_noted.on_packed(function), **options)
        self._copies: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._eager = tf.function(self._call_fused, autograph=False, **options)
        _noted.look_like(function, self)

    def _trace(self, *arguments: Any, **keywords: Any) -> tuple[Any, Any, list[Row], list[str]]:
        traced = self._plain.get_concrete_function(*arguments, **keywords)
        copies, device_type = self._copies.setdefault(traced, {}), _native.target_device_type()
        if device_type not in copies:
            rewriter = Rewriter(resolve(self._backends), device_type)
            copy = _graph.rewrite(traced, rewriter)
            copies[device_type] = copy, rewriter.rows, rewriter.texts
        return traced, *copies[device_type]

    def _call_fused(self, *arguments: Any, **keywords: Any) -> Any:
        traced, copy, *_ = self._trace(*arguments, **keywords)
        return _graph.call_copy(self._plain, traced, copy, arguments, keywords)

    def _rewrites(self) -> bool:
        if not self._backends:
            # XLA fuses the ops itself.
            return _native.use_native("FusedElementwise") and not _graph.tracing_for_xla()
        # A backend is worth a trip to the host, unless a scope asks for another device.
        return _native.native_allowed() and _native.requested_device_type() in (None, "CPU")

    @tf.autograph.experimental.do_not_convert
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if _keras.in_stateless_call():  # A trace would keep the values of its first call.
            return _graph.autographed(self._function)(*arguments, **keywords)
        arguments, keywords = _noted.pack((arguments, keywords))
        if self._rewrites():
            run = self._eager if tf.executing_eagerly() else self._call_fused
        else:
            run = self._plain
            if not _native.portable_only():
                native_op.warn_of_unused(self._backends)
        return _noted.unpack(run(*arguments, **keywords))

    def explain(self, *arguments: Any, **keywords: Any) -> Explanation:
        """Tells what becomes of each op, without running the function.

        Args:
            *arguments: The function's arguments. A `tf.TensorSpec` may stand for a tensor.
            **keywords: Its keyword arguments.

        Returns:
            An `Explanation`, which prints as a table.
        """
        arguments, keywords = _noted.pack((arguments, keywords))
        *_, rows, texts = self._trace(*arguments, **keywords)
        return Explanation(tuple(rows), dict(enumerate(map(compiler.engine_of, texts), 1)))

    def __get__(self, instance: Any, owner: type | None = None) -> "FusedFunction":
        """Binds a fused method to its object, so that each object has its own traces."""
        if instance is None:
            return self
        # Writing to `vars` avoids `__setattr__`, where Keras and `tf.Module` would track it.
        bound, name = vars(instance), f"_fused_{id(self)}"
        if name not in bound:
            bound[name] = FusedFunction(self._function.__get__(instance, owner), self._backends)
        return bound[name]

    def get_config(self) -> dict[str, Any]:
        name = keras.saving.get_registered_name(self)
        if keras.saving.get_registered_object(name) is self:  # It was fused, and then registered.
            return {"registered": name}
        function = keras.saving.serialize_keras_object(self._function)
        return {"function": function, "backends": self._backends}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        if "registered" in config:
            if (fused := keras.saving.get_registered_object(config["registered"])) is None:
                raise ValueError(f"The function {config['registered']!r} is not registered")
            return fused
        function = keras.saving.deserialize_keras_object(config["function"])
        return function if isinstance(function, cls) else cls(function, config["backends"])
