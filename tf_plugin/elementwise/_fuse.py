"""`fuse`, for functions and for Keras's models, layers, losses and metrics."""

import functools
from typing import Any

import keras

from tf_plugin.elementwise._backend import resolve
from tf_plugin.elementwise._fused_function import FusedFunction
from tf_plugin.elementwise._fused_keras import FusedLoss, FusedMetric, FusedModel
from tf_plugin.elementwise._fuser import Backends
from tf_plugin.elementwise._matching import Predicate


def fuse(fn: Any = None, backends: Backends = (), *, where: Predicate | None = None) -> Any:
    """Replaces each group of connected element-wise ops by one native op.

    Other ops, such as matrix products, stay as they are. `fuse` also works as a decorator, with or
    without `backends`.

    Args:
        fn: A function, or a Keras model, layer, loss or metric.
        backends: The `Backend`s to send ops to, or their names, in order of preference. The
            built-in backend computes the ops that none of them claims.
        where: A function that says whether a backend may claim some ops. It is called while
            tracing, on a named tuple with the `backend`'s name, its function's `pattern` and
            `symbol`, the names of the graph's `nodes`, and the `shape` of the last one's result.

    Returns:
        An object that is used like `fn` and shares its variables. Its `explain` method tells what
        becomes of each op. Without `fn`, the result is a decorator.

    Raises:
        BackendError: If a backend is not loaded, or a later one has taken its name.
        TypeError: If `fn` or `where` is not callable.

    Examples:
        >>> scale = tf_plugin.elementwise.fuse(lambda x, y: tf.nn.relu(x + y) * 2)
        >>> scale(tf.constant([-3.0, 1.0]), tf.constant(1.0)).numpy().tolist()
        [0.0, 4.0]
    """
    if fn is None:
        return functools.partial(fuse, backends=resolve(backends), where=where)
    if isinstance(fn, keras.Layer):
        return FusedModel(fn, backends, where)
    if isinstance(fn, keras.Loss):
        return FusedLoss(fn, backends, where)
    if isinstance(fn, keras.Metric):
        return FusedMetric(fn, backends, where)
    if not callable(fn):
        raise TypeError(f"`fn` must be a function or a Keras model; got {fn!r}")
    return FusedFunction(fn, backends, where)
