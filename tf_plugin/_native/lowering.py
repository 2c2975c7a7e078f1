"""Gives a native op an XLA kernel.

That kernel, in cc/xla/lowering.cc, asks here whether to call the native kernel, which it can do on
the CPU, or to compile a trace of the op's portable form.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_plugin._native.attributes import attribute_names
from tf_plugin._native.form import portable
from tf_plugin._native.loader import libraries

# Takes the op's inputs, where those that XLA knows are constants, and then its attributes by name.
# Returns the output, or a list of them.
Lowering = Callable[..., Any]

# Takes the same, and says whether XLA does better with the portable form, even on the CPU.
Preference = Callable[..., bool]

_Reply = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_bool, ctypes.c_char_p, ctypes.c_size_t)
_Tracer = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, _Reply, ctypes.c_void_p)

_ATTRIBUTE_READERS: dict[str, Callable[[Any], Any]] = {
    "s": lambda value: value.s.decode(),
    "b": lambda value: value.b,
    "i": lambda value: value.i,
    "f": lambda value: value.f,
    "type": lambda value: tf.as_dtype(value.type),
    "list": lambda value: [*map(tf.as_dtype, value.list.type), *value.list.i],
}

_lowerings: dict[str, tuple[Lowering | None, Preference | None]] = {}


def register_lowering(
    op_type: str,
    lowering: Lowering | None,
    constant_input: str | None = None,
    prefers_portable: Preference | None = None,
) -> None:
    """Does nothing if the op already has an XLA kernel, whether TensorFlow's or ours.

    An op that updates variables has no `lowering`, and compiles for the CPU alone.
    """
    register = libraries.xla.TfPluginRegisterLowering
    register.argtypes, register.restype = (
        [ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p],
        ctypes.c_bool,
    )
    if register(op_type.encode(), constant_input and constant_input.encode(), _TRACER):
        _lowerings[op_type] = lowering, prefers_portable


def _on_cpu(node: Any) -> bool:
    return node.attr["_on_cpu"].b


def _trace(node: Any) -> bytes:
    lowering, prefers_portable = _lowerings[node.op]
    if lowering is None or (_on_cpu(node) and prefers_portable is None):
        return b""
    described = node.attr["_inputs"].list
    attributes = {
        name: _ATTRIBUTE_READERS[node.attr[name].WhichOneof("value")](node.attr[name])
        for name in attribute_names(node.op)
    }

    def lowered(*parameters: tf.Tensor) -> Any:
        inputs = [
            tf.constant(tf.make_ndarray(tensor)) if constant else parameter
            for tensor, constant, parameter in zip(
                described.tensor, described.b, parameters, strict=True
            )
        ]
        if _on_cpu(node) and prefers_portable and not prefers_portable(*inputs, **attributes):
            return None
        with portable():
            return lowering(*inputs, **attributes)

    signature = [tf.TensorSpec(tensor.tensor_shape, tensor.dtype) for tensor in described.tensor]
    function = tf.function(lowered, autograph=False, jit_compile=True)
    traced = function.get_concrete_function(*signature)
    if not traced.outputs:
        return b""
    library = traced.graph.as_graph_def().library
    library.function.insert(0, traced.function_def)
    return library.SerializeToString()


@_Tracer
def _answer(request: int, size: int, reply: Any, destination: int) -> None:
    try:
        node = tf.compat.v1.NodeDef.FromString(ctypes.string_at(request, size))
        ok, message = True, _trace(node)
    except Exception as error:  # It cannot cross C, so the kernel raises it as its own.
        ok, message = False, f"{type(error).__name__}: {error}".encode()
    reply(destination, ok, message, len(message))


# XLA may be compiling on the caller's thread, where scopes apply and tapes are stopped.
_TRACER = libraries.core.trace_on_own_thread(ctypes.cast(_answer, ctypes.c_void_p).value)
