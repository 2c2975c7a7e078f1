"""Runs a call with its regions fused: in the caller's trace, or in one that is made for it."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _native
from tf_plugin._regions import claiming, compiler, native_op
from tf_plugin._tf import graphs, keras_support
from tf_plugin.elementwise import _keras_notes
from tf_plugin.elementwise._backend import Backend, resolve
from tf_plugin.elementwise._explanation import Explanation
from tf_plugin.elementwise._matching import Predicate
from tf_plugin.elementwise._pieces import Piece
from tf_plugin.elementwise._rewrite import Rewriter

Backends = Backend | str | Iterable[Backend | str]
Function = Callable[..., Any]
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


class Fuser:
    def __init__(self, backends: Backends, where: Predicate | None) -> None:
        if not (where is None or callable(where)):
            raise TypeError(f"`where` must be a function or None; got {where!r}")
        self.backends, self.where = [each.name for each in resolve(backends)], where

    def get_config(self) -> dict[str, Any]:
        if self.where is None:
            return {"backends": self.backends}
        return {"backends": self.backends, "where": keras.saving.serialize_keras_object(self.where)}

    def can_inline(self) -> bool:
        # In a stateless call, a trace of our own would keep the weights of its first call.
        return graphs.is_tracing() or keras_support.in_stateless_call()

    def needs_a_trace(self) -> bool:
        """Whether a backend would be passed over by running the plain ops."""
        return bool(self.backends) and not self.can_inline()

    def inline(self, function: Function, arguments: Arguments, keywords: Keywords) -> Any:
        """Calls the function, and fuses the ops that it adds to the trace, if there is one."""
        if not (graphs.is_tracing() and self._rewrites()):
            return function(*arguments, **keywords)
        return _fused_call(self._rewriter(), function, arguments, keywords, inlined=True)

    def traced(self, function: Function) -> Callable[[Arguments, Keywords], Any]:
        """Makes a `tf.function` of the fused function, which masks and logits pass through."""
        traced = self._function_of(function)

        def call(arguments: Arguments, keywords: Keywords) -> Any:
            return _keras_notes.unpack(
                traced(self._rewrites(), *_keras_notes.pack((arguments, keywords)))
            )

        return call

    def call_afresh(self, function: Function, arguments: Arguments, keywords: Keywords) -> Any:
        """Traces the function for this call alone, since its state may change before the next."""
        given = self._rewrites(), *_keras_notes.pack((arguments, keywords))
        return _keras_notes.unpack(
            self._function_of(function).get_concrete_function(*given)(*given)
        )

    def explain(
        self, function: Function, arguments: Arguments, keywords: Keywords, inlined: bool = True
    ) -> Explanation:
        rewriters = []

        def trace(*given: Any) -> None:
            rewriters.append(self._rewriter())
            arguments, keywords = _keras_notes.unpack(given)
            _fused_call(rewriters[-1], function, arguments, keywords, inlined)

        arguments, keywords = _keras_notes.pack((arguments, keywords))
        tf.function(trace, autograph=False).get_concrete_function(arguments, keywords)
        rows, regions = tuple(rewriters[-1].rows), rewriters[-1].regions
        engines = (" and ".join(dict.fromkeys(map(_engine_of, pieces))) for pieces in regions)
        return Explanation(
            rows,
            dict(enumerate(engines, 1)),
            launches=sum(piece.launches for pieces in regions for piece in pieces),
            transfers=sum(piece.transfers for pieces in regions for piece in pieces),
        )

    def _function_of(self, function: Function) -> Any:
        def packed(*arguments: Any, **keywords: Any) -> Any:
            return _keras_notes.pack(function(*arguments, **keywords))

        def fused(rewrites: bool, arguments: Arguments, keywords: Keywords) -> Any:
            arguments, keywords = _keras_notes.unpack((arguments, keywords))
            if not rewrites:
                return packed(*arguments, **keywords)
            return _fused_call(self._rewriter(), packed, arguments, keywords, inlined=False)

        return tf.function(fused, autograph=False)

    def _rewriter(self) -> Rewriter:
        return Rewriter(resolve(self.backends), _native.target_device_type(), self.where)

    def _rewrites(self) -> bool:
        if not self.backends:
            # XLA fuses the ops itself.
            return _native.use_native("FusedElementwise") and not graphs.tracing_for_xla()
        # A backend is worth a trip to the host, unless a scope asks for another device.
        rewrites = _native.native_allowed() and _native.requested_device_type() in (None, "CPU")
        if not (rewrites or _native.portable_only()):
            native_op.warn_of_unused(self.backends)
        return rewrites


def where_in(config: dict[str, Any]) -> Predicate | None:
    return keras.saving.deserialize_keras_object(config.get("where"))


def _engine_of(piece: Piece) -> str:
    return f"the device of {piece.device!r}" if piece.device else compiler.engine_of(piece.text)


def _fused_call(
    rewriter: Rewriter, function: Function, arguments: Arguments, keywords: Keywords, inlined: bool
) -> Any:
    call, given = functools.partial(function, *arguments, **keywords), (arguments, keywords)
    with claiming.offered() if rewriter.backends else contextlib.nullcontext():
        return keras_support.rewritten_call(call, given, [rewriter], function, inlined)
