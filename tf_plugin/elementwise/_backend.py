"""Backends: libraries whose C functions compute element-wise ops."""

import ctypes
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._regions import c_functions, c_symbols, patterns
from tf_plugin._regions.c_functions import Argument, Function, Kind

Library = str | os.PathLike[str] | ctypes.CDLL

HEADER_VERSION = 1
_DTYPES = {"float32": tf.float32, "float64": tf.float64}
_HEADER_DTYPES = {1: tf.float32, 2: tf.float64}
_HEADER_ARGUMENTS = Argument(Kind.OPERAND_LIST), Argument(Kind.OUT), Argument(Kind.LENGTH)

_loaded: dict[str, "Backend"] = {}


class BackendError(ValueError):
    """A backend cannot be made or found."""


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
    )


def include_dir() -> str:
    """The folder of `tf_plugin_backend.h`, for a compiler's `-I`."""
    return str(Path(__file__).with_name("include"))


def _open(library: Library) -> ctypes.CDLL:
    if isinstance(library, ctypes.CDLL):
        return library
    name = os.fspath(library)
    try:
        # The linker does not look for a bare name in the working directory.
        return ctypes.CDLL(os.path.abspath(name) if os.path.exists(name) else name or "?")
    except OSError as error:
        raise BackendError(f"Cannot load the library {name!r}: {error}") from None


def _bound(
    backend: str, text: str, bind: Callable[..., list[Function]], *rest: Any
) -> list[Function]:
    try:
        return bind(patterns.parse(text), *rest)
    except ValueError as error:
        raise BackendError(f"Backend {backend!r}, pattern {text!r:.200}: {error}") from None


class Backend:
    """A library's functions, under a name. Make one with `load` or `from_symbols`.

    Saved models hold only the name, and use the backend that was last made under it.
    """

    name: str
    length_multiple: int
    max_length: int | None
    alignment: int
    thread_safe: bool
    _functions: tuple[Function, ...]

    def __init__(self) -> None:
        raise TypeError("Make a backend with Backend.load or Backend.from_symbols")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A backend's `{name}` is fixed, since the kernels hold a copy of it")

    @classmethod
    def _register(
        cls,
        name: str,
        library: ctypes.CDLL,
        functions: Sequence[Function],
        limits: tuple[int, int | None, int],
        thread_safe: bool,
    ) -> "Backend":
        multiple, longest, alignment = limits
        keys = [f"{function.key} in {function.dtype.name}" for function in functions]
        requirements = {
            "its name must be letters, digits, '_', '.' and '-'": isinstance(name, str)
            and re.fullmatch(r"[\w.-]+", name, re.ASCII),
            "it must have a function": functions,
            f"it has two functions for {max(keys, key=keys.count, default='')}": len({*keys})
            == len(keys),
            "`length_multiple` must be at most 65536": multiple <= 65536,
            "`max_length` must be at least `length_multiple`": (longest or multiple) >= multiple,
            "`alignment` must be a power of two up to 4096": alignment in (2**k for k in range(13)),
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
            _functions=tuple(functions),
        )
        lock = None if thread_safe else library._handle
        c_functions.register(
            name, (multiple, min(longest or 2**62, 2**62), alignment), lock, functions
        )
        _loaded[name] = backend
        return backend

    @classmethod
    def load(cls, library: Library) -> "Backend":
        """Loads a library that was written against `tf_plugin_backend.h`; see `include_dir`."""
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
        if (described := pointer.contents).version != HEADER_VERSION:
            raise BackendError(
                f"{opened._name} was built with version {described.version} of "
                f"tf_plugin_backend.h, and this tf_plugin reads version {HEADER_VERSION}"
            )

        def bind(pattern: patterns.Pattern, entry: Any) -> list[Function]:
            if entry.dtype not in _HEADER_DTYPES or not entry.evaluate:
                raise ValueError("it needs a function, and TFP_FLOAT32 or TFP_FLOAT64")
            dtype, symbol = _HEADER_DTYPES[entry.dtype], _text(entry.symbol) or pattern.text
            return [
                Function(pattern, dtype, symbol, entry.evaluate, False, True, _HEADER_ARGUMENTS)
            ]

        name = _text(described.name)
        entries = described.functions[: described.function_count] if described.functions else []
        functions = [f for x in entries for f in _bound(name, _text(x.pattern), bind, x)]
        limits = (
            described.length_multiple or 1,
            described.max_length or None,
            described.alignment or 1,
        )
        return cls._register(name, opened, functions, limits, bool(described.thread_safe))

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
        """Binds an existing library, as in `{"add(x, y)": "vsAdd(n, x, y, out)"}`.

        Args:
            table: From a pattern to a call, or to a call for each of "float32" and "float64". An
                argument is `out`, `n`, a variable (an array), `*variable` (a scalar, by value) or
                a number. `int` before the call means that a result other than 0 is a failure.
            dtype: That of the calls that name none.
            length_multiple, max_length, alignment: What `n`, and each array in bytes, must obey.
            thread_safe: If false, no two calls into the library overlap.
        """
        if not isinstance(table, Mapping):
            raise TypeError(f"`table` must be a dict; got {table!r:.80}")
        limits = (
            _checks.integer("length_multiple", length_multiple, least=1),
            _checks.optional_integer("max_length", max_length, least=1),
            _checks.integer("alignment", alignment, least=1),
        )
        opened = _open(library)

        def bind(pattern: patterns.Pattern, calls: Any) -> list[Function]:
            return [
                c_symbols.bind(
                    opened, pattern, call, _DTYPES[_checks.choice("dtype", key, _DTYPES)]
                )
                for key, call in (calls if isinstance(calls, Mapping) else {dtype: calls}).items()
            ]

        functions = [f for text, calls in table.items() for f in _bound(name, text, bind, calls)]
        return cls._register(
            name, opened, functions, limits, _checks.flag("thread_safe", thread_safe)
        )

    def __repr__(self) -> str:
        return f"<Backend {self.name!r} with {len(self._functions)} functions>"


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def functions_of(backend: Backend) -> tuple[Function, ...]:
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
