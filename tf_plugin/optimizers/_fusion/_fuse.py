"""`fuse`, and the classes that it makes."""

import functools
from typing import Any

import keras

from tf_plugin import _checks
from tf_plugin.optimizers._fusion import _copying, _wrappers
from tf_plugin.optimizers._fusion._optimizer import FusedOptimizer
from tf_plugin.optimizers._fusion._state import Fusion

_MARK = "tf_plugin_fused"
_MULTI = getattr(keras.optimizers, "MultiOptimizer", ())  # Earlier releases of Keras lack it.


class _SavedAsPlain:
    """Saves a class that `fuse` made as the plain class, with a mark."""

    _plain_class: Any
    lazy_sparse = False

    def get_config(self) -> dict[str, Any]:
        cls = self._plain_class
        is_keras = getattr(keras.optimizers, cls.__name__, None) is cls
        mark = {
            "module": "keras.optimizers" if is_keras else cls.__module__,
            "name": cls.__name__,
            "registered": None if is_keras else keras.saving.get_registered_name(cls),
            "lazy_sparse": self.lazy_sparse,
        }
        return {**super().get_config(), _MARK: mark}  # type: ignore[misc]

    def __reduce__(self) -> Any:
        # Keras names a method of the class, and pickle cannot look this class up.
        return keras.optimizers.Optimizer._unpickle_model, super().__reduce__()[1]

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        config = dict(config)
        mark = config.pop(_MARK, {})
        if cls is _SavedAsPlain:
            saved = {"module": mark["module"], "class_name": mark["name"], "config": config}
            saved["registered_name"] = mark["registered"]
            plain = keras.saving.deserialize_keras_object(saved, custom_objects)
        else:
            with keras.saving.custom_object_scope(custom_objects or {}):
                plain = cls._plain_class.from_config(config)
        return fuse(plain, lazy_sparse=mark.get("lazy_sparse", False))


def _register(cls: Any) -> Any:
    return keras.saving.register_keras_serializable("tf_plugin", "FusedOptimizer")(cls)


@functools.cache
def _fused_class(plain: Any) -> type:
    # Each comes after the user's class, so that only what Keras does is replaced.
    bases: tuple[type, ...] = _SavedAsPlain, plain, FusedOptimizer
    if plain is keras.optimizers.LossScaleOptimizer:
        bases = _SavedAsPlain, _wrappers.LossScaling
    elif issubclass(plain, keras.optimizers.LossScaleOptimizer):
        bases = _SavedAsPlain, plain, _wrappers.LossScaling
    elif issubclass(plain, _MULTI):
        bases = _SavedAsPlain, _wrappers.ExplainsEach, plain
    attributes = {"_plain_class": plain, "__module__": __name__, "__doc__": plain.__doc__}
    made = _register(type(plain)(plain.__name__, bases, attributes))
    _register(_SavedAsPlain)  # Every such class is saved under one name, which must lead back here.
    return made


_register(_SavedAsPlain)


@keras.saving.register_keras_serializable(package="tf_plugin")
class FusingMap:
    """Stands for the function with which a `MultiOptimizer` chooses each variable's optimizer."""

    def __init__(self, choose: Any, lazy_sparse: bool) -> None:
        self._choose, self._lazy_sparse = choose, lazy_sparse
        self.fused: dict[int, tuple[Any, Any]] = {}  # Each original, and its copy.

    def __call__(self, variable: Any) -> Any:
        chosen = self._choose(variable)
        if id(chosen) not in self.fused:
            self.fused[id(chosen)] = chosen, fuse(chosen, lazy_sparse=self._lazy_sparse)
        return self.fused[id(chosen)][1]

    def get_config(self) -> dict[str, Any]:
        choose = keras.saving.serialize_keras_object(self._choose)
        return {"choose": choose, "lazy_sparse": self._lazy_sparse}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "FusingMap":
        return cls(keras.saving.deserialize_keras_object(config["choose"]), config["lazy_sparse"])


def fuse(optimizer: Any, *, lazy_sparse: bool = False) -> Any:
    """Makes a Keras optimizer update all variables in one native op, and one pass over memory.

    It traces the optimizer's own `update_step`, or its loop over all variables in
    `_backend_update_step`, so it works for Keras's optimizers and for yours. Weight decay,
    clipping, loss scaling, moving averages and gradient accumulation join that pass. The step
    equals the plain one up to rounding. What cannot be fused runs as it is, as does everything off
    the CPU; the result's `explain()` says which.

    Args:
        optimizer: A Keras optimizer, or its name. It is left as it was, unless it holds an
            object of yours that refers back to it. Then it is itself fused, and returned.
        lazy_sparse: Whether a sparse gradient, such as an embedding's, updates only the rows that
            it holds. By default it gives the same step as the dense gradient would.

    Returns:
        An instance of the optimizer's class, with a copy of its settings and state. Variables
        and objects that you gave it are shared. Weights files and checkpoints move both ways
        between the two, and a `.keras` file loads it fused.

    Raises:
        TypeError: If `optimizer` is not a Keras 3 optimizer.
        ValueError: If no optimizer has that name.

    Examples:
        >>> optimizer = tf_plugin.optimizers.fuse(keras.optimizers.AdamW(0.5, weight_decay=0.2))
        >>> w = keras.Variable([1.0, 2.0], name="w")
        >>> optimizer.apply([tf.constant([3.0, -3.0])], [w])
        >>> print(w.numpy().round(3))
        [0.4 2.3]
        >>> print(optimizer.explain())
        1 variable: w
          1 pass over memory: weight decay, update_step
    """
    lazy_sparse = _checks.flag("lazy_sparse", lazy_sparse)
    if isinstance(optimizer, str | dict):
        optimizer = keras.optimizers.get(optimizer)
    if not isinstance(optimizer, keras.optimizers.Optimizer):
        raise TypeError(f"`optimizer` must be a Keras 3 optimizer or its name; got {optimizer!r}")
    is_fused = isinstance(optimizer, FusedOptimizer | _SavedAsPlain)
    cls = type(optimizer) if is_fused else _fused_class(optimizer.__class__)
    base = FusedOptimizer if issubclass(cls, FusedOptimizer) else keras.optimizers.Optimizer
    result = _copying.copy_as(
        cls, optimizer, base, functools.partial(fuse, lazy_sparse=lazy_sparse)
    )
    if base is FusedOptimizer and _copying.leads_to(optimizer, result):
        # With a copy, the user's object would go on reading an optimizer that takes no steps.
        result, optimizer.__class__ = optimizer, cls
        vars(result).setdefault("_fusion", Fusion())
    if lazy_sparse and isinstance(result, FusedOptimizer):
        result._make_lazy()
    if isinstance(result, _MULTI) and not isinstance(
        result._optimizer_map, keras.optimizers.OptimizerMap
    ):
        chooser = FusingMap(result._optimizer_map, lazy_sparse)
        pairs = zip(optimizer.optimizers, result.optimizers, strict=True)
        chooser.fused = {id(plain): (plain, fused) for plain, fused in pairs}
        vars(result)["_optimizer_map"] = chooser
    return result
