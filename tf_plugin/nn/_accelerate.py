"""`accelerate`, and the places where it meets Keras."""

import contextvars
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import keras
import tensorflow as tf

from tf_plugin import _checks, _native
from tf_plugin._regions import claiming
from tf_plugin._tf import graphs, keras_support, patches, private
from tf_plugin._tf.graphs.section import Rewriter
from tf_plugin.nn._rewriting import hooks, rewriters
from tf_plugin.optimizers._fusion import _in_place

Model = TypeVar("Model", bound=keras.Model)

_LATEST_CALL = "_tf_plugin_accelerated_call"
_EXPORT_REFUSAL = (
    "It was traced from an accelerated model before saving began. Save the `tf.function` itself, "
    "or trace it inside `tf_plugin.portable()`."
)
# By their ids, since a model may define equality as it likes.
_models: weakref.WeakValueDictionary[int, keras.Model] = weakref.WeakValueDictionary()
_exporting = contextvars.ContextVar("exporting", default=False)


def accelerate(model: Model, enabled: bool = True) -> Model:
    """Makes a Keras model train and predict faster on the CPU, and changes nothing else.

    Whenever the model is traced, by `fit`, `evaluate`, `predict` or your own `tf.function`, native
    ops take the place of its products, convolutions, attention, recurrences, normalisation, loss
    and optimizer. Results equal Keras's to rounding, and dropout draws the same numbers. What it
    does not cover runs as before, and `explain` says why. Saved files are the plain model's.

    Args:
        model: A Keras model, compiled or not. It is neither wrapped nor copied. The models
            within it are accelerated too.
        enabled: `False` undoes it. A `tf.function` of yours keeps the traces that it has.

    Returns:
        The same model.

    Raises:
        TypeError: If `model` is not a Keras 3 model.

    Examples:
        >>> model = keras.Sequential([keras.Input([3]), keras.layers.Dense(2, "relu", False)])
        >>> model.set_weights([np.array([[1, -1], [2, 0], [0, 1]])])
        >>> tf_plugin.accelerate(model) is model
        True
        >>> model.predict(np.array([[3, 1, 2]]), verbose=0)
        array([[5., 0.]], dtype=float32)
    """
    check_model(model)
    _patch_keras()
    enabled = _checks.flag("enabled", enabled)
    # A custom `train_step` often calls only the models within its own.
    for each in (x for x in model._flatten_layers() if isinstance(x, keras.Model)):
        if enabled:
            _models[id(each)] = each
        elif _models.pop(id(each), None) is not None:
            _native.libraries.kernels.TfPluginClearBlockCache()
        for name in ("train_function", "test_function", "predict_function"):
            setattr(each, name, None)
    return model


def check_model(model: Any) -> None:
    if not isinstance(model, keras.Model):
        raise TypeError(f"`model` must be a Keras 3 model; got {model!r}")
    keras_support.check_environment(model, None)


def is_accelerated(model: keras.Model) -> bool:
    return id(model) in _models


def obstacle() -> str | None:
    """Why nothing that is traced here can be accelerated."""
    if _exporting.get() or graphs.exporting() or _native.portable_only():
        return "it is being exported, or is inside `tf_plugin.portable()`"
    if graphs.tracing_for_xla():
        return "XLA compiles it"
    if not _native.use_native("FastDense"):
        return "it does not run on the CPU"
    if claiming.is_offered():
        return claiming.REASON
    if graphs.current_interceptor():
        return "gradient rules are in force"
    if graphs.is_called_from(private.pfor_loop) or private.in_symbolic_scope():
        return "it is inside `tf.vectorized_map`, or is being built"
    return None


def accelerated_call(
    model: keras.Model, call: Callable[[], Any], given: Any, log: hooks.Log
) -> Any:
    graph, token = tf.compat.v1.get_default_graph(), object()
    setattr(graph, _LATEST_CALL, token)
    graphs.forbid_export(_EXPORT_REFUSAL)

    def noted_call() -> Any:
        with hooks.opened(log):
            return call()

    def rewrites() -> Iterator[Rewriter]:
        # Replicas that meet inside the call take turns, and so mix their ops.
        if getattr(graph, _LATEST_CALL) is token:
            yield functools.partial(rewriters.replace_pieces, log)
            yield functools.partial(rewriters.replace_regions, log)
        setattr(graph, _LATEST_CALL, object())

    return keras_support.rewritten_call(noted_call, given, rewrites(), model)


def _method(stock: Any, model: keras.Model, /, *arguments: Any, **keywords: Any) -> Any:
    call = functools.partial(stock, model, *arguments, **keywords)
    if not is_accelerated(model) or not graphs.is_tracing() or hooks.are_open() or obstacle():
        return call()
    return accelerated_call(model, call, (arguments, keywords), hooks.Log())


def _follows_an_accelerated_call() -> bool:
    follows = any(hasattr(graph, _LATEST_CALL) for graph in graphs.enclosing_graphs())
    return follows and not obstacle()


def _apply(stock: Any, optimizer: Any, grads: Any, trainable_variables: Any = None) -> Any:
    if not _follows_an_accelerated_call():
        return stock(optimizer, grads, trainable_variables)
    if trainable_variables is not None:
        trainable_variables = list(trainable_variables)
    if _in_place.obstacle(optimizer, grads, trainable_variables):
        return stock(optimizer, grads, trainable_variables)
    step = functools.partial(_in_place.apply, optimizer, grads, trainable_variables)
    if tf.distribute.has_strategy():
        return step()
    regions = functools.partial(rewriters.replace_regions, hooks.Log())
    return keras_support.rewritten_call(step, (), [regions], None)


def _export(stock: Any, /, *arguments: Any, **keywords: Any) -> Any:
    token = _exporting.set(True)
    try:
        return stock(*arguments, **keywords)
    finally:
        _exporting.reset(token)


@functools.cache
def _patch_keras() -> None:
    patches.wrap_for_good("keras.Model.__call__", _method)
    patches.wrap_for_good("keras.Model.compute_loss", _method)
    patches.wrap_for_good("keras.Model.export", _export)
    patches.wrap_for_good("keras.optimizers.Optimizer.apply", _apply)
