"""While an accelerated model is traced, notes what the ops of some functions compute.

Each function runs as it is, so it checks its arguments and draws its seeds as it always does.
"""

import contextlib
import contextvars
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_plugin._tf import graphs, patches
from tf_plugin.nn._rewriting import readers, recurrent
from tf_plugin.nn._rewriting.pieces import Piece, UnsupportedError


@dataclasses.dataclass(eq=False)
class Log:
    """What `explain` wants to know of a trace. Its keys are name scopes, or the names of ops."""

    layers: dict[str, keras.Layer] = dataclasses.field(default_factory=dict)
    reasons: dict[str, str] = dataclasses.field(default_factory=dict)
    replaced: list[str] = dataclasses.field(default_factory=list)
    left: list[str] = dataclasses.field(default_factory=list)  # Other ops that compute floats.


@dataclasses.dataclass(eq=False)
class _Scope:
    graph: tf.Graph
    log: Log


_scope: contextvars.ContextVar[_Scope | None] = contextvars.ContextVar("scope", default=None)


def are_open() -> bool:
    return _scope.get() is not None


@contextlib.contextmanager
def opened(log: Log) -> Iterator[None]:
    scope = _Scope(tf.compat.v1.get_default_graph(), log)
    token = _scope.set(scope)
    try:
        _PATCHES.hold(scope)
        yield
    finally:
        _scope.reset(token)
        _PATCHES.release(scope)


def _active_scope() -> _Scope | None:
    # A rule for an op must meet that op.
    return _scope.get() if graphs.is_tracing() and not graphs.current_interceptor() else None


def _in_graph(value: Any) -> Any:
    if isinstance(value, keras.Variable | tf.Variable):
        value = tf.convert_to_tensor(value)
    is_tensor = isinstance(value, tf.Tensor)
    return tf.compat.v1.get_default_graph().capture(value) if is_tensor else value


def _noting(reader: Callable[..., Piece], stock: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(reader)

    @functools.wraps(stock)
    def hook(*arguments: Any, **keywords: Any) -> Any:
        scope, graph = _active_scope(), tf.compat.v1.get_default_graph()
        if scope is None:
            return stock(*arguments, **keywords)
        arguments = tuple(map(_in_graph, arguments))
        keywords = {name: _in_graph(value) for name, value in keywords.items()}
        first = graph.num_operations()
        result = stock(*arguments, **keywords)
        ops = graphs.ops_from(first)
        try:
            signature.bind(*arguments, **keywords)
        except TypeError:  # It has an argument that the reader does not know.
            return result
        outputs = tf.nest.flatten(result)
        try:
            found = reader(*arguments, **keywords)
        except UnsupportedError as error:
            scope.log.reasons.setdefault(graphs.scoped_name("op"), str(error))
            return result
        if all(isinstance(x, tf.Tensor) and x.op in ops for x in outputs):
            found.ops, found.outputs = ops, outputs
            found.note()
        return result

    return patches.unconverted(hook)


def _recurring(stock: Callable[..., Any]) -> Callable[..., Any]:
    def inner_loop(layer: Any, *arguments: Any, **keywords: Any) -> Any:
        scope = _active_scope()
        # A function of the model's own keeps its trace, for calls that are not accelerated too.
        if scope is not None and scope.graph is tf.compat.v1.get_default_graph():
            try:
                result = recurrent.inner_loop(layer, *arguments, **keywords)
            except UnsupportedError as error:
                scope.log.reasons[graphs.scoped_name("op")] = str(error)
            else:
                scope.log.replaced.append(graphs.scoped_name("op"))
                return result
        return stock(layer, *arguments, **keywords)

    return patches.unconverted(inner_loop)


def _naming(stock: Callable[..., Any]) -> Callable[..., Any]:
    def call(operation: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if (scope := _scope.get()) and isinstance(operation, keras.Layer):
            scope.log.layers.setdefault(tf.get_current_name_scope(), operation)
        return stock(operation, *arguments, **keywords)

    return patches.unconverted(call)


def _replacements() -> dict[str, patches.Replace]:
    backend = patches.backend()
    of_functions: dict[str, Callable[..., Piece]] = {
        f"{backend}.numpy.einsum": readers.einsum,
        f"{backend}.numpy.matmul": readers.matmul,
        f"{backend}.nn.batch_normalization": readers.batch_normalization,
        f"{backend}.nn.conv": readers.conv,
        f"{backend}.nn.dot_product_attention": readers.dot_product_attention,
        f"{backend}.nn.moments": readers.moments,
        "tf.nn.experimental.stateless_dropout": readers.dropout,
        "tf.nn.sparse_softmax_cross_entropy_with_logits": readers.cross_entropy,
        "keras.layers.Softmax.call": readers.softmax_layer,
        "keras.layers.MultiHeadAttention._compute_causal_mask": readers.causal_mask,
        "keras.layers.GroupQueryAttention._compute_causal_mask": readers.causal_mask,
    }
    return {
        **{site: functools.partial(_noting, reader) for site, reader in of_functions.items()},
        "keras.layers.RNN.inner_loop": _recurring,
        "keras.Operation.__call__": _naming,
    }


_PATCHES = patches.SharedPatches(_replacements)
