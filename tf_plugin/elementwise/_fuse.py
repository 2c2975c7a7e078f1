"""`fuse`, for functions and Keras models."""

import contextlib
import functools
import inspect
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _compat, _native, _wrapper_model
from tf_plugin.elementwise import _op
from tf_plugin.elementwise._backend import Backend, resolve
from tf_plugin.elementwise._explanation import Explanation
from tf_plugin.elementwise._rewrite import Rewriter

Backends = Backend | str | Iterable[Backend | str]


def _without_keras_variables(*arguments: Any) -> Any:
    """`tf.function` cannot take them as arguments, but takes the `tf.Variable` in each."""
    if not any(isinstance(x, keras.Variable) for x in tf.nest.flatten(arguments)):
        return arguments
    return tf.nest.map_structure(
        lambda x: x.value if isinstance(x, keras.Variable) else x, arguments
    )


class FusedFunction:
    """Traced as a `tf.function` is, with the element-wise regions of each trace fused."""

    def __init__(self, function: Callable[..., Any], backends: Backends, **options: Any) -> None:
        self._function, self._backends = function, [each.name for each in resolve(backends)]
        self._plain = tf.function(function, **options)
        self._copies: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._eager = tf.function(self._call_fused, autograph=False, **options)
        # Not `functools.wraps`: TensorFlow follows `__wrapped__`, and would call the original.
        self.__name__, self.__doc__ = getattr(function, "__name__", "fused"), function.__doc__
        with contextlib.suppress(ValueError):  # Not every callable has one.
            self.__signature__ = inspect.signature(function)

    def _trace(self, *arguments: Any, **keywords: Any) -> tuple[Any, Any, Explanation]:
        traced = self._plain.get_concrete_function(*arguments, **keywords)
        copies, device_type = self._copies.setdefault(traced, {}), _native.target_device_type()
        if device_type not in copies:
            rewriter = Rewriter(resolve(self._backends), device_type)
            copy = _compat.rewrite(traced, rewriter)
            copies[device_type] = copy, Explanation(tuple(rewriter.rows))
        return traced, *copies[device_type]

    def _call_fused(self, *arguments: Any, **keywords: Any) -> Any:
        traced, copy, _ = self._trace(*arguments, **keywords)
        return _compat.call_copy(self._plain, traced, copy, arguments, keywords)

    def _rewrites(self) -> bool:
        if not self._backends:
            # XLA fuses the ops itself.
            return _native.use_native("FusedElementwise") and not _compat.tracing_for_xla()
        # A backend is worth a trip to the host, unless a scope asks for another device.
        return _native.native_allowed() and _native.requested_device_type() in (None, "CPU")

    @tf.autograph.experimental.do_not_convert
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        arguments, keywords = _without_keras_variables(arguments, keywords)
        if not self._rewrites():
            if not _native.portable_only():
                _op.warn_of_unused(self._backends)
            return self._plain(*arguments, **keywords)
        return (self._eager if tf.executing_eagerly() else self._call_fused)(*arguments, **keywords)

    def explain(self, *arguments: Any, **keywords: Any) -> Explanation:
        """What becomes of each op, for these arguments or `tf.TensorSpec`s. Nothing is run."""
        arguments, keywords = _without_keras_variables(arguments, keywords)
        return self._trace(*arguments, **keywords)[2]

    def __get__(self, instance: Any, owner: type | None = None) -> "FusedFunction":
        """As a method, it is traced for each object."""
        if instance is None:
            return self
        # Kept past `__setattr__`, where Keras and `tf.Module` would track it.
        bound, name = vars(instance), f"_fused_{id(self)}"
        if name not in bound:
            bound[name] = FusedFunction(self._function.__get__(instance, owner), self._backends)
        return bound[name]


def _masks_of(structure: Any) -> list[tf.Tensor | None]:
    return [_compat.get_mask(value) for value in tf.nest.flatten(structure)]


def _set_masks(structure: Any, masks: Sequence[tf.Tensor | None]) -> None:
    for value, mask in zip(tf.nest.flatten(structure), masks, strict=True):
        if mask is not None:
            _compat.set_mask(value, mask)


@keras.saving.register_keras_serializable(package="tf_plugin")
class FusedModel(_wrapper_model.WrapperModel):
    def __init__(self, original: keras.Layer, backends: Backends, **arguments: Any) -> None:
        super().__init__(original, **arguments)

        # Masks and losses would be lost on the way into and out of the trace, or would leak.
        def forward(arguments: Any, keywords: Any, masks: Sequence[Any]) -> Any:
            _set_masks((arguments, keywords), masks)
            outputs = original(*arguments, **keywords)
            return outputs, _masks_of(outputs), _compat.take_added_losses(original)

        self._fused = FusedFunction(forward, backends, reduce_retracing=True)

    def call(self, inputs: Any, *others: Any, training: bool | None = None, **keywords: Any) -> Any:
        given = (inputs, *others), {**keywords, "training": training}
        outputs, masks, losses = self._fused(*given, _masks_of(given))
        _set_masks(outputs, masks)
        for loss in losses:
            self.add_loss(loss)
        return outputs

    def explain(
        self, inputs: Any = None, *others: Any, training: bool | None = None, **keywords: Any
    ) -> Explanation:
        """What becomes of each op. `inputs` defaults to those of a functional model."""
        if inputs is None:
            if (known := _wrapper_model.inputs_of(self.original)) is None:
                raise ValueError("Give `inputs`: this model does not know its own")
            inputs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), known)
        given = (inputs, *others), {**keywords, "training": training}
        return self._fused.explain(*given, _masks_of(given))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "backends": self._fused._backends}


def fuse(fn: Any = None, backends: Backends = ()) -> Any:
    """Replaces each element-wise region of a function or Keras model by one native op.

    The result is called as the original is, shares its variables, and has an `explain` method.
    It is also a decorator, with or without `backends`.

    Args:
        backends: Where to send the ops, in order of preference. The built-in backend comes last.

    >>> scale = fuse(lambda x, y: tf.nn.relu(x + y) * 2)
    >>> scale(tf.constant([-3.0, 1.0]), tf.constant(1.0)).numpy().tolist()
    [0.0, 4.0]
    """
    if fn is None:
        return functools.partial(fuse, backends=resolve(backends))
    if isinstance(fn, keras.Layer):
        return FusedModel(fn, backends)
    if not callable(fn):
        raise TypeError(f"`fn` must be a function or a Keras model; got {fn!r}")
    return FusedFunction(fn, backends)
