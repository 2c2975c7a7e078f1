"""A Keras model that answers for another, through the private names that Keras reads."""

import contextlib
import contextvars
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any

import keras

from tf_plugin._tf import private
from tf_plugin._tf.keras_support.environment import CheckedLayer

_TRAINER_METHODS = {
    name
    for base in keras.Model.__mro__
    if base.__name__.endswith("Trainer")
    for name, value in vars(base).items()
    if inspect.isfunction(value) and name != "__init__"
}
# Keras gives a model these only once it is compiled or trained, and each model has its own.
_TRAINING_STATE = {
    *("optimizer", "history", "stop_training", "stop_evaluating", "stop_predicting"),
    *("_compile_config", "_compiled_trainable_state", "_eval_epoch_iterator"),
}
# Every attribute that Keras's own methods of a model mention.
_KERAS_NAMES = {
    name
    for base in keras.Model.__mro__
    for value in vars(base).values()
    if inspect.isfunction(value)
    for name in inspect.unwrap(value).__code__.co_names
}
_FOR_TRAINING = keras.Optimizer, keras.Metric
_TRACKING_PREFIXES = "__", "_self_", "_unconditional_"
# These flags tell callers, such as an RNN, how the layer wants to be called.
_CALL_FLAGS = "_call_has_mask_arg", "_convert_input_args", "_allow_non_tensor_positional_args"
CLASSED_AS_ORIGINAL = contextvars.ContextVar("classed_as_original", default=False)


def _shared(name: str) -> property:
    """Makes a property that forwards to the original.

    Keras's constructor sets the attribute before the proxy has an original.
    """

    def read(proxy: Any) -> Any:
        if "original" in vars(proxy):
            return getattr(proxy.original, name)
        if name not in vars(proxy):
            raise AttributeError(name)
        return vars(proxy)[name]

    def write(proxy: Any, value: Any) -> None:
        if "original" in vars(proxy):
            setattr(proxy.original, name, value)
        else:
            vars(proxy)[name] = value

    return property(read, write)


def innermost(layer: keras.Layer) -> keras.Layer:
    while isinstance(layer, ProxyModel):
        layer = layer.original
    return layer


def has_path(store: Any, path: str) -> bool:
    # The stores of Keras 3.12 have no `has_path`.
    return getattr(store, "has_path", store.h5_file.__contains__)(path)


def _users_own(layer: keras.Layer, name: str) -> Any:
    """The method or property of that name, if a class from outside Keras defines it."""
    owner = next((base for base in type(layer).__mro__ if name in vars(base)), None)
    if owner is None or owner.__module__.partition(".")[0] in ("keras", "tensorflow"):
        return None
    member = vars(owner)[name]
    return member if isinstance(member, types.FunctionType | property) else None


class _AsOriginal:
    """The proxy, as `self` for the methods of the original's class. `super()` accepts it."""

    def __init__(self, proxy: "ProxyModel") -> None:
        vars(self)["_proxy"] = proxy

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(innermost(self._proxy))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._proxy(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        proxy = self._proxy
        member = None if hasattr(type(proxy), name) else _users_own(innermost(proxy), name)
        return getattr(proxy, name) if member is None else member.__get__(self)

    def __setattr__(self, name: str, value: Any) -> None:
        users_private = name[0] == "_" and name not in {*_KERAS_NAMES, *vars(self._proxy)}
        setattr(innermost(self._proxy) if users_private else self._proxy, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._proxy, name)


class ProxyModel(keras.Model, CheckedLayer):
    """Has the original's attributes, layers and file layout, but its own training state."""

    original: keras.Layer
    _distribute_strategy: Any

    built, trainable, lora_enabled = _shared("built"), _shared("trainable"), _shared("lora_enabled")
    dtype_policy, input_dtype = _shared("dtype_policy"), _shared("input_dtype")
    path, supports_masking = _shared("path"), _shared("supports_masking")
    _dtype_policy, _called = _shared("_dtype_policy"), _shared("_called")
    _build_shapes_dict = _shared("_build_shapes_dict")

    def __init__(self, original: keras.Layer, **arguments: Any) -> None:
        # The original casts its own inputs.
        super().__init__(**{"name": original.name, **arguments, "autocast": False})
        self._loads_nested = False
        self.original = original
        self.__dict__.update({name: getattr(original, name) for name in _CALL_FLAGS})
        del self.__dict__["build"]  # Keras's wrapper would record shapes that are the original's.
        if isinstance(original, keras.Model):
            self._train_as(original)

    def _train_as(self, original: keras.Model) -> None:
        self._distribute_strategy = original._distribute_strategy or self._distribute_strategy
        if original.compiled:
            options = {**original._compile_config.config, "optimizer": original.optimizer}
            strategy = self._distribute_strategy
            with strategy.scope() if strategy else contextlib.nullcontext():
                self.compile(**options, auto_scale_loss=False)
        inner = innermost(original)
        replaced = {name for name in _TRAINER_METHODS if _users_own(inner, name)}
        if "compile" in replaced:
            # Keras's version of this method looks for a custom `compile` on the class.
            replaced.add("compile_from_config")
        for name in replaced:
            self.__dict__[name] = types.MethodType(getattr(type(inner), name), _AsOriginal(self))
        for name in _TRAINER_METHODS & vars(inner).keys():  # These were set on the instance.
            method = vars(inner)[name]
            if getattr(method, "__self__", None) is inner:
                method = types.MethodType(method.__func__, _AsOriginal(self))
            self.__dict__[name] = method
        if "train_step" in vars(self):
            self.__dict__["train_step"] = self._adapt(self.train_step)
        self._compute_loss_has_training_arg = original._compute_loss_has_training_arg

    def _adapt(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps a user's method, which may run the original's layers without `call`."""
        return self.original._adapt(method) if isinstance(self.original, ProxyModel) else method

    def __getattr__(self, name: str) -> Any:
        own = name in _TRAINING_STATE or name.startswith(_TRACKING_PREFIXES)
        if own or "original" not in vars(self) or self._loads_nested:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        value = getattr(self.original, name)
        if inspect.ismethod(value) and _users_own(innermost(self), name):
            return self._adapt(value)
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_the_originals(name) and not isinstance(value, _FOR_TRAINING):
            setattr(self.original, name, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if self._is_the_originals(name):
            delattr(self.original, name)
        else:
            super().__delattr__(name)

    def _is_the_originals(self, name: str) -> bool:
        own = name in vars(self) or name in _TRAINING_STATE or hasattr(type(self), name)
        return not (own or name.startswith("_")) and "original" in vars(self)

    @contextlib.contextmanager
    def _lending_training_state(self) -> Iterator[None]:
        """Lets the original's `call` see the optimizers and metrics that compiling gave us."""
        theirs = vars(innermost(self))
        lent = {
            name: value
            for name, value in vars(self).items()
            if isinstance(value, _FOR_TRAINING) and name[0] != "_" and theirs.get(name) is not value
        }
        before = {name: theirs[name] for name in lent if name in theirs}
        theirs.update(lent)
        try:
            yield
        finally:
            for name in lent:
                theirs.pop(name, None)
            theirs.update(before)

    # Properties that describe the original.

    @property
    def layers(self) -> list[keras.Layer]:
        nested, self._loads_nested = self._loads_nested, False
        if nested or not isinstance(innermost(self), keras.Model):
            return [self.original]
        return self.original.layers

    @property
    def input(self) -> Any:
        return super().input if self._is_a_called_layer() else self.original.input

    @property
    def output(self) -> Any:
        return super().output if self._is_a_called_layer() else self.original.output

    def _is_a_called_layer(self) -> bool:
        return bool(self._inbound_nodes) and not isinstance(innermost(self), keras.Function)

    @property
    def metrics(self) -> list[keras.Metric]:
        member = _users_own(innermost(self), "metrics")
        return super().metrics if member is None else member.__get__(_AsOriginal(self))

    @property
    def _metrics(self) -> list[keras.Metric]:
        # Keras collects the metrics of the layers in a model, but not those of a model in it.
        original, own = vars(self).get("original"), vars(self).get("_metrics", [])
        return own + (original._metrics if isinstance(original, keras.Model) else [])

    @_metrics.setter
    def _metrics(self, metrics: list[keras.Metric]) -> None:
        self.__dict__["_metrics"] = metrics

    def summary(self, *arguments: Any, **keywords: Any) -> None:
        shown = _AsOriginal(self) if isinstance(innermost(self), keras.Model) else self
        keras.Model.summary(shown, *arguments, **keywords)

    def compute_output_shape(self, *arguments: Any, **keywords: Any) -> Any:
        return self.original.compute_output_shape(*arguments, **keywords)

    def compute_output_spec(self, inputs: Any, *others: Any, **keywords: Any) -> Any:
        return self.original(inputs, *others, **keywords)

    def compute_mask(self, inputs: Any, previous_mask: Any = None, mask: Any = None) -> Any:
        # Keras's layers call the second argument by either name.
        return self.original.compute_mask(inputs, mask if previous_mask is None else previous_mask)

    # The steps of a call that the original takes for itself.

    def _maybe_build(self, call_spec: Any) -> None:
        pass

    def _set_mask_metadata(self, *arguments: Any) -> None:
        pass

    def _open_name_scope(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def quantized_call(self, *arguments: Any, **keywords: Any) -> Any:
        return self.call(*arguments, **keywords)

    def build(self, input_shape: Any, *others: Any, **keywords: Any) -> None:
        if not self.built:
            self.original.build(input_shape, *others, **keywords)

    def get_build_config(self) -> None:
        pass

    def build_from_config(self, config: Any) -> None:
        pass

    # Keras's files. Keras stores a layer's own variables, then walks the names that `dir` gives.

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(innermost(self) if CLASSED_AS_ORIGINAL.get() else self)

    def __dir__(self) -> list[str]:
        if self._loads_nested:
            return list({"layers", *vars(self)} - {"original"})
        hidden = (
            {"original"} if isinstance(innermost(self), keras.Model) else {"original", "layers"}
        )
        return list({*super().__dir__(), *dir(self.original)} - hidden)

    def _obj_type(self) -> str:
        return "Layer" if self._loads_nested else self.original._obj_type()

    def save_own_variables(self, store: Any) -> None:
        self.original.save_own_variables(store)

    def load_own_variables(self, store: Any) -> None:
        """Loads the original's variables, unless the file has the nested layout of version 0.1.0.

        In those files the original is the wrapper's only layer, so `layers` reports it that way
        once.
        """
        path = f"{store._h5_entry_path}/{self._nested_path()}".lstrip("/")
        self._loads_nested = has_path(store, path)
        if not self._loads_nested:
            innermost(self).load_own_variables(store)

    def _nested_path(self) -> str:
        """Returns a path in a weights file that exists only in the nested layout.

        The path repeats the original's class name once more than that class nests within the
        original.
        """

        kind, depth, layer = type(self.original), 0, self.original
        while layer is not None:
            depth += 1
            layer = next((x for x in getattr(layer, "layers", ()) if type(x) is kind), None)
        return "/".join([f"layers/{private.to_snake_case(kind.__name__)}"] * depth)

    # TensorFlow's files.

    def _trackable_children(self, save_type: Any = "checkpoint", **keywords: Any) -> dict[str, Any]:
        own = super()._trackable_children(save_type, **keywords)
        if save_type != "checkpoint":
            return own
        training = {name: own[name] for name in own if name not in vars(innermost(self))}
        theirs = self.original._trackable_children(save_type, **keywords)
        shared = {name: theirs[name] for name in theirs if not _is_for_training(name)}
        return {**own, **shared, **training}

    def _restore_late_weights(self) -> None:
        """Passes on what a checkpoint holds for weights that the original has only now made."""
        if self._deferred_dependencies:
            for name, child in self._trackable_children().items():
                self._handle_deferred_dependencies(name, child)

    @property
    def _default_save_signature(self) -> Any:
        if not isinstance(innermost(self), keras.Model):
            return super()._default_save_signature
        return keras.Model._default_save_signature.fget(_AsOriginal(self))


def _is_for_training(name: str) -> bool:
    return name in _TRAINING_STATE or name.startswith(("_compile_", "_loss_tracker"))
