"""The library that holds a `c_op`'s functions, which is built from sources or given."""

import ctypes
import dataclasses
import os
from pathlib import Path
from typing import Any

from tf_plugin._native.c_calls import shared_libraries
from tf_plugin.extend import _build, _prototypes
from tf_plugin.extend._cache import BuildError

_FOR_THIS_CPU = "-march=native"
# Without `errno`, the compiler may put square roots and the like in vector loops.
_FLAGS = "-O3", _FOR_THIS_CPU, "-fno-math-errno"
# The user's functions call each other, even if the C library has one of the same name.
_LIBRARIES = "-lm", "-Wl,-Bsymbolic"


class Functions:
    def __init__(self, given: Any, include_dirs: Any, flags: Any) -> None:
        options = _build.as_list("include_dirs", include_dirs), _build.as_flags(flags)
        paths = [] if isinstance(given, ctypes.CDLL) else _build.as_list("source_or_library", given)
        if len(paths) == 1 and "\n" in paths[0]:
            raise ValueError("`source_or_library` is a path, so write the code to a file first")
        is_library = isinstance(given, ctypes.CDLL) or (
            len(paths) == 1 and not paths[0].endswith(_build.SOURCE_SUFFIXES)
        )
        self._build: _build.Build | None = None
        self.types: dict[str, list[_prototypes.CType]] | None = None  # Known only from sources.
        if is_library:
            if any(options):
                raise ValueError("`include_dirs` and `flags` are for sources, not for a library")
            library, origin = paths[0] if paths else given, repr(str(given))
        else:
            own_flags = [*_FLAGS, f"-idirafter{_build.include_dir()}"]
            self._build = _build.Build(paths, *options, own_flags, _LIBRARIES, is_plain=True)
            library, origin = self._build.library(), f"of {', '.join(paths)}"
            self.types = _prototypes.of_library(library, self._build)
        try:
            self.library = shared_libraries.open_library(library)
        except OSError as error:
            raise BuildError(f"Cannot load the library {origin}: {error}") from None
        name = os.fsdecode(self.library._name or "")
        self._file_or_name = Path(name).absolute() if "/" in name else name

    def for_another_machine(self) -> Path | str:
        """Returns a file to take there, or the name that its dynamic linker is to look for."""
        if self._build is None:
            shared_libraries.open_library(self.library)  # This refuses a file that has changed.
            if isinstance(self._file_or_name, Path):
                self._file_or_name.stat()  # This refuses one that is gone.
            return self._file_or_name
        # The calls were compared with the functions' types as they were then.
        if self._build.library().name != Path(self._file_or_name).name:
            raise ValueError(
                f"The code of {', '.join(self._build.sources)} has changed since the op was "
                "defined. Call `c_op` again, and save that op."
            )
        flags = [flag for flag in self._build.own_flags if flag != _FOR_THIS_CPU]
        return dataclasses.replace(self._build, own_flags=flags, is_movable=True).library()
