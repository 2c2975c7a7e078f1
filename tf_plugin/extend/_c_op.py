"""Makes a custom op of plain C functions."""

import ctypes
import functools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tf_plugin import _checks, gradients
from tf_plugin._native.c_calls import registry, shared_libraries
from tf_plugin._native.shape_functions import ShapeFunction
from tf_plugin.extend import _prototypes, _saved_library
from tf_plugin.extend._build import AnyPath
from tf_plugin.extend._forward_and_backward import ForwardAndBackward
from tf_plugin.extend._functions import Functions
from tf_plugin.extend._interface import Interface, OpCall

Calls = str | Mapping[str, str]


def c_op(
    name: str,
    source_or_library: AnyPath | Iterable[AnyPath] | ctypes.CDLL,
    forward: Calls,
    backward: Calls | Mapping[str, Calls] | None = None,
    shape: Callable[..., Any] | None = None,
    *,
    attributes: Mapping[str, float | str | Sequence[float]] | None = None,
    portable: Callable[..., Any] | None = None,
    dtype: str = "float32",
    thread_safe: bool = False,
    surrogate: bool = False,
    include_dirs: Iterable[AnyPath] = (),
    flags: Iterable[str] = (),
) -> gradients.CustomOp:
    """Makes an op of a plain C function and its backward pass, with no TensorFlow header.

    The op has all that a `custom_op` has, and no Python runs when a graph calls it. It works under
    XLA and `vectorized_map`, and in a SavedModel. Its C functions run on the host.
    docs/extending.md has a tutorial, and says how calls are spelled.

    Args:
        name: A name of the form `"my_project>snake"`. Saved models find the op by this name.
        source_or_library: A C or C++ source file or a list of them, which are compiled and cached.
            Or a shared library: a path, a name for the dynamic linker, or a `ctypes.CDLL`.
        forward: The C call, such as `"f(x, *scale, out, n)"`, or a dict with a call for
            `"float32"` and one for `"float64"`. `out` is the result, and `n` its length. Other
            names are the op's inputs, in order, and `*` passes a scalar by value. `int` before a
            call means that a result other than 0 is a failure, and `const char*` that a result
            other than NULL is the message of one.
        backward: The call that writes an input's gradient to `out`, such as
            `"df(x, upstream, out, n)"`. It may also pass `output`, the result of `forward`. For
            several inputs, pass `out_x` for each input `x`, or give a dict with a call for each.
        shape: For an op that is not element-wise, a function from the shapes of the inputs, and
            the attributes, to the output's shape or `tf.TensorSpec`. A call then has no `n`. It
            passes `x` as a `DLTensor*`, or `x.data` and sizes such as `x.shape[0]`.
        attributes: A dict from names to default values. Each is a keyword argument of the op, of
            its default's kind. A call passes a number by value, and a string or a list of numbers
            as a pointer. `size[0]` passes one item of a list.
        portable: The same op in TensorFlow's own ops, which takes the inputs, and the attributes by
            name. It runs on a GPU and inside `tf_plugin.portable()`, and its gradient then stands
            in for `backward`. `gradients.check` compares the two.
        dtype: The dtype of the calls that do not name one: `"float32"` or `"float64"`.
        thread_safe: Whether calls may overlap. If so, threads share an element-wise op's work.
        surrogate: Whether `backward` differs from the true derivative on purpose.
        include_dirs: Folders to search for the sources' headers.
        flags: More arguments for the compiler and the linker, one in each string.

    Returns:
        A `gradients.CustomOp`.

    Raises:
        BuildError: If there is no compiler, a source does not compile, or the library cannot be
            loaded.
        FileNotFoundError: If a source or a folder does not exist.
        ValueError: If a call is invalid, does not fit its function's definition or names a missing
            symbol, if a library has changed since this process loaded it, or if another module has
            defined `name`.

    Examples:
        >>> _ = open("cube.c", "w").write('''
        ... void f(const float* x, float* out, long n) { while (n--) out[n] = x[n] * x[n] * x[n]; }
        ... void df(const float* x, const float* upstream, float* out, long n) {
        ...   while (n--) out[n] = 3 * x[n] * x[n] * upstream[n];
        ... }''')
        >>> cube = tf_plugin.extend.c_op(
        ...     "docs>cube", "cube.c", "f(x, out, n)", "df(x, upstream, out, n)"
        ... )
        >>> x = tf.Variable([1.0, 2.0])
        >>> with tf.GradientTape() as tape:
        ...     y = cube(x)
        >>> y.numpy().tolist(), tape.gradient(y, x).numpy().tolist()
        ([1.0, 8.0], [3.0, 12.0])
    """
    define = gradients.custom_op(name, surrogate=_checks.flag("surrogate", surrogate))
    thread_safe = _checks.flag("thread_safe", thread_safe)
    shape_function = None if shape is None else ShapeFunction(name, shape)
    if not isinstance(attributes := attributes or {}, Mapping):
        raise TypeError(f"`attributes` must be a dict from names to defaults; got {attributes!r}")
    if not (portable is None or callable(portable)):
        raise TypeError(f"`portable` must be a function of the op's inputs; got {portable!r}")
    try:
        interface = Interface(forward, backward, dtype, attributes, elementwise=shape is None)
        functions = Functions(source_or_library, include_dirs, flags)
        calls = [_checked(call, functions, shape is None) for call in interface.calls]
        entries = [_entry(call, functions.library) for call in calls]
        interface.adopt(calls)
    except ValueError as error:
        raise ValueError(f"The custom op {name!r}: {error}") from None
    module = sys._getframe(1).f_globals.get("__name__", "__main__")
    save = functools.partial(_saved_library.save, name, functions, entries, thread_safe)
    op = define(
        ForwardAndBackward(
            name, module, interface, shape_function, attributes, portable, surrogate, save
        )
    )
    registry.register(name, None if thread_safe else functions.library._handle, entries)
    return op


def _checked(call: OpCall, functions: Functions, elementwise: bool) -> OpCall:
    library, types = functions.library, functions.types
    if types is None:
        return call
    # The dynamic linker would also offer a function of that name from the C library.
    foreign = shared_libraries.address_of(ctypes.CDLL("libm.so.6"), call.symbol)
    if shared_libraries.address_of(library, call.symbol) in (None, foreign):
        raise ValueError(
            f"its sources export no function {call.symbol!r}. The function must not be "
            '`static`, and in C++ it must be `extern "C"`.'
        )
    if call.symbol not in types:  # It comes from a library that `flags` names.
        return call
    return _prototypes.checked(call, types[call.symbol], elementwise)


def _entry(call: OpCall, library: ctypes.CDLL) -> registry.Entry:
    bound = shared_libraries.look_up(library, call.symbol, call.result, call.arguments())
    arity = len(call.arrays) + len(call.scalars) + len(call.outs)
    return registry.Entry(call.key, call.dtype, arity, bound)
