"""Loads users' shared libraries, which must neither be stale nor change how the thread rounds."""

import contextlib
import ctypes
import hashlib
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tf_plugin._native.c_calls.registry import Argument, BoundCall

Library = str | os.PathLike[str] | ctypes.CDLL

_RTLD_DL_SYMENT, _STT_OBJECT = 1, 1
_DT_NEEDED, _DT_STRTAB, _DT_RPATH, _DT_RUNPATH = 1, 5, 15, 29
# A process has one copy of each of these, whatever becomes of their files.
_RUNTIME = re.compile(r"ld-|libtensorflow|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")
_LARGEST_TO_READ = 2**26

# For each handle, the version of the file that was first asked for.
_versions: dict[int, object] = {}


class _LinkMap(ctypes.Structure):
    """What a handle points to. `dynamic` holds tags and their values in turn, up to a tag of 0."""

    _fields_ = (
        ("base", ctypes.c_size_t),
        ("path", ctypes.c_char_p),
        ("dynamic", ctypes.POINTER(ctypes.c_size_t)),
    )


def open_library(library: Library) -> ctypes.CDLL:
    """Raises `OSError` if it cannot be loaded, and `ValueError` if an older build of it is."""
    if not isinstance(library, ctypes.CDLL):
        name = os.fspath(library)
        with keeping_arithmetic():
            # The linker does not look for a bare name in the working directory.
            library = ctypes.CDLL(os.path.abspath(name) if os.path.exists(name) else name or "?")
    _refuse_stale(library)
    return library


def address_of(library: ctypes.CDLL, symbol: str) -> int | None:
    with contextlib.suppress(AttributeError):
        return ctypes.cast(library[symbol], ctypes.c_void_p).value
    return None


def look_up(
    library: ctypes.CDLL, symbol: str, result: str | None, arguments: Sequence[Argument]
) -> BoundCall:
    if not (address := address_of(library, symbol)):
        raise ValueError(f"{library._name} has no symbol {symbol!r}")
    indirect = _is_variable(address)
    if indirect and not ctypes.c_void_p.from_address(address).value:
        raise ValueError(f"{symbol!r} is a null pointer. Does the library need setting up first?")
    return BoundCall(symbol, address, indirect, result, tuple(arguments))


def _is_variable(address: int) -> bool:
    """Whether the dynamic linker lists the symbol at that address as data."""
    info, entry = (ctypes.c_void_p * 4)(), ctypes.POINTER(ctypes.c_uint8)()
    ctypes.CDLL(None).dladdr1(ctypes.c_void_p(address), info, ctypes.byref(entry), _RTLD_DL_SYMENT)
    # The type is the low half of byte 4 of an Elf64_Sym.
    return bool(entry) and info[3] == address and entry[4] & 0xF == _STT_OBJECT


@contextlib.contextmanager
def keeping_arithmetic() -> Iterator[None]:
    """A library linked with `-ffast-math` would leave the thread flushing small numbers to zero."""
    libm, environment = ctypes.CDLL("libm.so.6"), (ctypes.c_uint64 * 16)()
    libm.fegetenv(environment)
    try:
        yield
    finally:
        libm.fesetenv(environment)


def _refuse_stale(library: ctypes.CDLL) -> None:
    """Raises `ValueError` if it, or one that it needs, is not the code that its file now holds.

    The dynamic linker never reads a library again once it has loaded one of that name.
    """
    mapped = os.fsdecode(Path("/proc/self/maps").read_bytes())
    for handle, path in _files(library._handle, [], set()):
        version = _version(path)
        was_replaced = f" {os.path.realpath(path)} (deleted)\n" in mapped
        if _versions.setdefault(handle, None if was_replaced else version) != version:
            raise ValueError(
                f"{path} differs from the library of that name that this process has loaded, "
                "which cannot be replaced. Restart Python, or give the new one another name."
            )


def _files(handle: int, asked_for: list[str], seen: set[int]) -> Iterator[tuple[int, str]]:
    """The handles of a library and all that it needs, with the files that a new process reads."""
    if handle in seen:
        return
    seen.add(handle)
    link = _LinkMap.from_address(handle)
    if path := next(filter(os.path.isfile, [*asked_for, os.fsdecode(link.path)]), None):
        yield handle, path
    places = itertools.takewhile(lambda i: link.dynamic[i], itertools.count(0, 2))
    entries = [link.dynamic[i : i + 2] for i in places]
    # The table's address is relative only where the dynamic linker could not write to it.
    table = next(x + link.base * (x < link.base) for tag, x in entries if tag == _DT_STRTAB)

    def texts(*tags: int) -> list[str]:
        return [os.fsdecode(ctypes.string_at(table + x)) for tag, x in entries if tag in tags]

    origin = os.path.dirname(os.fsdecode(link.path))
    folders = ":".join(texts(_DT_RPATH, _DT_RUNPATH)).replace("$ORIGIN", origin).split(":")
    for name in itertools.filterfalse(_RUNTIME.match, texts(_DT_NEEDED)):
        with contextlib.suppress(OSError):  # A name such as `$ORIGIN/x.so` cannot be looked up.
            needed = ctypes.CDLL(name, os.RTLD_NOLOAD)._handle
            yield from _files(needed, [os.path.join(x, name) for x in folders if x], seen)


def _version(path: str) -> object:
    """Building the same code again gives the same version, unless the file is huge."""
    status = os.stat(path)
    if status.st_size > _LARGEST_TO_READ:
        return status.st_ino, status.st_size, status.st_mtime_ns
    return hashlib.sha256(Path(path).read_bytes()).digest()
