"""Backends: libraries whose C functions compute element-wise ops."""

import contextlib
import ctypes
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._native.c_calls import parsing, registry, shared_libraries
from tf_plugin._native.c_calls.registry import Argument, BoundCall, Kind
from tf_plugin._native.c_calls.shared_libraries import Library
from tf_plugin._regions import patterns
from tf_plugin.elementwise._backend_functions import BackendFunction, bind

HEADER_VERSION = 2
_HEADER_DTYPES = {1: tf.float32, 2: tf.float64}
_HEADER_ARGUMENTS = Argument(Kind.OPERAND_LIST), Argument(Kind.OUT), Argument(Kind.LENGTH)

_loaded: dict[str, "Backend"] = {}


class BackendError(ValueError):
    """The `ValueError` that is raised when a backend cannot be made or found.

    Examples:
        >>> try:
        ...     tf_plugin.elementwise.fuse(tf.tanh, backends=["absent"])
        ... except tf_plugin.elementwise.BackendError as error:
        ...     print(error)
        The element-wise backend 'absent' is not loaded. ...
    """


class _HeaderFunction(ctypes.Structure):
    _fields_ = (
        ("pattern", ctypes.c_char_p),
        ("dtype", ctypes.c_int32),
        ("evaluate", ctypes.c_void_p),
        ("symbol", ctypes.c_char_p),
    )


class _HeaderBackend(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32),
        ("name", ctypes.c_char_p),
        *((name, ctypes.c_size_t) for name in ("length_multiple", "max_length", "alignment")),
        ("thread_safe", ctypes.c_int32),
        ("function_count", ctypes.c_size_t),
        ("functions", ctypes.POINTER(_HeaderFunction)),
        ("device", ctypes.c_void_p),  # Version 1 ends before this.
    )


def include_dir() -> str:
    """Finds the C header that a backend is compiled against.

    Returns:
        The folder that holds `tf_plugin_backend.h`, for a compiler's `-I` option.

    Examples:
        >>> import os
        >>> os.listdir(tf_plugin.elementwise.include_dir())
        ['tf_plugin_backend.h']
    """
    return str(Path(__file__).with_name("include"))


def _open(library: Library) -> ctypes.CDLL:
    try:
        return shared_libraries.open_library(library)
    except (OSError, ValueError) as error:
        raise BackendError(f"Cannot load the library {str(library)!r}: {error}") from None


@contextlib.contextmanager
def _pattern(backend: str, text: str) -> Iterator[patterns.Pattern]:
    """Parses it, and names it in any error of the block."""
    try:
        yield patterns.parse(text)
    except ValueError as error:
        raise BackendError(f"Backend {backend!r}, pattern {text!r:.200}: {error}") from None


class Backend:
    """A shared library whose C functions compute element-wise ops for `fuse`.

    Make one with `Backend.load` or `Backend.from_symbols`, not with the constructor. A saved model
    holds only the backend's name, and uses the backend that was last made under that name.
    docs/backends.md has a tutorial.

    Attributes:
        name: The name by which `fuse` and saved models find the backend.
        length_multiple: Every call covers a multiple of this many elements.
        max_length: The most elements in a call, or `None` for no limit.
        alignment: The alignment of every array, in bytes.
        thread_safe: Whether calls into the library may overlap.
        has_device: Whether its functions work on whole tensors in a device's own memory.

    Examples:
        >>> import subprocess
        >>> source = b"void negate(int n, float* x, float* out) { while (n--) out[n] = -x[n]; }"
        >>> compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "libnegate.so"]
        >>> _ = subprocess.run(compiler, input=source, check=True)
        >>> backend = tf_plugin.elementwise.Backend.from_symbols(
        ...     "negate", "libnegate.so", {"negative(x)": "negate(n, x, out)"}
        ... )
        >>> fused = tf_plugin.elementwise.fuse(lambda x: -x, backends=[backend])
        >>> fused(tf.constant([1.0, -2.0])).numpy().tolist()
        [-1.0, 2.0]
    """

    name: str
    length_multiple: int
    max_length: int | None
    alignment: int
    thread_safe: bool
    has_device: bool
    _functions: tuple[BackendFunction, ...]

    def __init__(self) -> None:
        raise TypeError("Make a backend with Backend.load or Backend.from_symbols")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A backend's `{name}` is fixed, since the kernels hold a copy of it")

    @classmethod
    def _register(
        cls,
        name: str,
        library: ctypes.CDLL,
        functions: Sequence[BackendFunction],
        limits: tuple[int, int | None, int],
        thread_safe: bool,
        device: int | None = None,
    ) -> "Backend":
        multiple, longest, alignment = limits
        keys = [f"{function.key} in {function.dtype.name}" for function in functions]
        repeated = next((key for key in keys if keys.count(key) > 1), None)
        is_named = isinstance(name, str) and re.fullmatch(r"[\w.-]+", name, re.ASCII)
        requirements = {
            "its name must be letters, digits, '_', '.' and '-'": is_named,
            "it must have a function": functions,
            f"it has two functions for {repeated}": not repeated,
            "`length_multiple` must be at most 65536": multiple <= 65536,
            "`max_length` must be at least `length_multiple`": (longest or multiple) >= multiple,
            "`alignment` must be a power of two up to 4096": alignment in (2**k for k in range(13)),
            "a device must have `allocate`, `release`, `upload` and `download`": (
                not device or all((ctypes.c_void_p * 4).from_address(device))
            ),
            "a device takes whole tensors, so it cannot limit their length or alignment": (
                not device or limits == (1, None, 1)
            ),
        }
        for requirement, met in requirements.items():
            if not met:
                raise BackendError(f"Backend {name!r}: {requirement}")
        backend = cls.__new__(cls)
        vars(backend).update(
            name=name,
            length_multiple=multiple,
            max_length=longest,
            alignment=alignment,
            thread_safe=thread_safe,
            has_device=bool(device),
            _functions=tuple(functions),
        )
        lock = None if thread_safe else library._handle
        entries = [function.entry for function in functions]
        bounded = multiple, min(longest or 2**62, 2**62), alignment
        registry.register(name, lock, entries, bounded, device)
        _loaded[name] = backend
        return backend

    @classmethod
    def load(cls, library: Library) -> "Backend":
        """Loads a library that was written against `tf_plugin_backend.h`.

        The library declares its own name, functions, and limits or device. `include_dir` finds the
        header.

        Args:
            library: A path, a name for the dynamic linker, or a `ctypes.CDLL`.

        Returns:
            The `Backend`. It replaces any earlier backend of the same name.

        Raises:
            BackendError: If the library cannot be loaded, has changed since this process loaded it,
                does not export `tf_plugin_backend`, was built with a later version of the header,
                or declares an invalid pattern or limit.
        """
        opened = _open(library)
        try:
            describe = opened["tf_plugin_backend"]
        except AttributeError:
            raise BackendError(
                f"{opened._name} has no symbol 'tf_plugin_backend'. For a library that was not "
                "written against tf_plugin_backend.h, use Backend.from_symbols"
            ) from None
        describe.restype = ctypes.POINTER(_HeaderBackend)
        if not (pointer := describe()):
            raise BackendError(f"tf_plugin_backend() of {opened._name} failed: it returned NULL")
        if not 1 <= (described := pointer.contents).version <= HEADER_VERSION:
            raise BackendError(
                f"{opened._name} was built with version {described.version} of "
                f"tf_plugin_backend.h, and this tf_plugin reads 1 to {HEADER_VERSION}"
            )
        name, functions = _text(described.name), []
        for entry in described.functions[: described.function_count] if described.functions else []:
            with _pattern(name, _text(entry.pattern)) as pattern:
                if entry.dtype not in _HEADER_DTYPES or not entry.evaluate:
                    raise ValueError("it needs a function, and TFP_FLOAT32 or TFP_FLOAT64")
            symbol = _text(entry.symbol) or pattern.text
            call = BoundCall(symbol, entry.evaluate, False, registry.STATUS, _HEADER_ARGUMENTS)
            functions.append(BackendFunction(pattern, _HEADER_DTYPES[entry.dtype], call))
        limits = (
            described.length_multiple or 1,
            described.max_length or None,
            described.alignment or 1,
        )
        device = described.device if described.version >= 2 else None
        return cls._register(name, opened, functions, limits, bool(described.thread_safe), device)

    @classmethod
    def from_symbols(
        cls,
        name: str,
        library: Library,
        table: Mapping[str, str | Mapping[str, str]],
        *,
        dtype: str = "float32",
        length_multiple: int = 1,
        max_length: int | None = None,
        alignment: int = 1,
        thread_safe: bool = False,
    ) -> "Backend":
        """Makes a backend from the functions of an existing library, without a compiler.

        Nothing can check `table` against the C prototypes, and a wrong entry can crash the
        process. Try it with the `tf-plugin verify` command first.

        Args:
            name: The backend's name, made of letters, digits, `_`, `.` and `-`.
            library: A path, a name for the dynamic linker, or a `ctypes.CDLL`.
            table: A dict from patterns of ops to C calls, such as
                `{"add(x, y)": "vsAdd(n, x, y, out)"}`. A value may also be a dict with a call for
                `"float32"` and one for `"float64"`. An argument of a call is `out` (the result),
                `n` (the length), a variable (its array), `*variable` (a scalar, by value) or a
                number. `int` before a call means that a result other than 0 is a failure, and
                `const char*` that a result other than NULL is the message of one.
            dtype: The dtype of the calls that do not name one: `"float32"` or `"float64"`.
            length_multiple: `n` will be a multiple of this, which is at most 65,536.
            max_length: `n` will be at most this. `None` means no limit.
            alignment: Arrays will be aligned to this many bytes, a power of two up to 4,096.
            thread_safe: Whether calls into the library may overlap.

        Returns:
            The `Backend`. It replaces any earlier backend of the same name.

        Raises:
            BackendError: If the library or a symbol is not found, if the library has changed since
                this process loaded it, or if the name, a pattern or a call is invalid.
        """
        if not isinstance(table, Mapping):
            raise TypeError(f"`table` must be a dict; got {table!r:.80}")
        limits = (
            _checks.integer("length_multiple", length_multiple, least=1),
            _checks.optional_integer("max_length", max_length, least=1),
            _checks.integer("alignment", alignment, least=1),
        )
        thread_safe = _checks.flag("thread_safe", thread_safe)
        opened, functions = _open(library), []
        for text, calls in table.items():
            with _pattern(name, text) as pattern:
                for key, call in parsing.by_dtype(calls, dtype).items():
                    functions.append(bind(opened, pattern, key, call))
        return cls._register(name, opened, functions, limits, thread_safe)

    def __repr__(self) -> str:
        return f"<Backend {self.name!r} with {len(self._functions)} functions>"


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def functions_of(backend: Backend) -> tuple[BackendFunction, ...]:
    return backend._functions


def resolve(backends: Backend | str | Iterable[Backend | str]) -> list[Backend]:
    found = []
    several = isinstance(backends, Iterable) and not isinstance(backends, str)
    for given in cast(Iterable[Any], backends if several else [backends]):
        if not isinstance(given, Backend | str):
            raise TypeError(f"A backend must be a Backend or the name of one; got {given!r}")
        name = given if isinstance(given, str) else given.name
        if name not in _loaded:
            raise BackendError(
                f"The element-wise backend {name!r} is not loaded. First make it with "
                "Backend.load or Backend.from_symbols"
            )
        if isinstance(given, Backend) and given is not _loaded[name]:
            raise BackendError(f"A later backend has taken the name {name!r}; use that one")
        found.append(_loaded[name])
    return found
