"""Compiles sources into a shared library."""

import concurrent.futures
import dataclasses
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tf_plugin.extend._cache import BuildError, cached

AnyPath = str | os.PathLike[str]

SOURCE_SUFFIXES = ".c", ".cc", ".cpp", ".cxx"
_KEEP_TYPES = "-g2", "-gno-split-dwarf"
_STRIPS = re.compile(r"-s|-Wl,(-[sS]|--strip-\w+)")
_SHARED_LIBRARY = re.compile(r"[^-].*\.so[.\d]*")
_MOST_LINES = 60
_MOST_JOBS = 8  # A source that includes TensorFlow's headers takes about 1 GB to compile.


def include_dir() -> str:
    """Finds `dlpack/dlpack.h`, for building the library of a `c_op` yourself.

    Returns:
        The folder for a compiler's `-I` option.

    Examples:
        >>> import os
        >>> os.listdir(os.path.join(tf_plugin.extend.include_dir(), "dlpack"))
        ['dlpack.h']
    """
    return str(Path(__file__).with_name("include"))


def _compiler(is_c: bool) -> list[str]:
    variable, default, language = ("CC", "cc", "C") if is_c else ("CXX", "c++", "C++")
    setting = os.environ.get(variable, "").strip() or default
    # The setting is a path, which may have spaces, or else a command such as "ccache g++".
    program, *rest = [setting] if shutil.which(setting) else shlex.split(setting)
    if not (found := shutil.which(program)):
        raise BuildError(
            f"There is no {language} compiler {program!r}. Install one, such as GCC or Clang, or "
            f"name it in the environment variable {variable}."
        )
    return [found, *rest]


def _run(task: str, *command: AnyPath) -> bytes:
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode == 0:
        return done.stdout
    lines = done.stderr.decode(errors="replace").splitlines()
    # Warnings about old code may fill many screens before the first error.
    first = next((i for i, line in enumerate(lines) if "error" in line.split(": ")[1:2]), 0)
    shown = lines[max(first - 8, 0) :][:_MOST_LINES]
    raise BuildError(
        "\n".join([f"Cannot {task}:", *shown, f"The command was: {shlex.join(map(str, command))}"])
    )


def stand_in_for(library: str) -> Path:
    """Returns an empty library of that name, to link against in place of one that is loaded.

    The linker takes many seconds to read TensorFlow's, and needs nothing from it but the name.
    """
    options = "-shared", "-nostdlib", f"-Wl,-soname,{library}", "-xc++", os.devnull
    command = *_compiler(is_c=False), *options, "-o"
    key = command, os.uname().machine
    return cached(key, ".empty.so", lambda path: _run("link an empty library", *command, path))


def compile_in_one_step(source: Path, include_dir: str, library: Path) -> None:
    """Makes a small library of our own C, with no cache."""
    options = "-O1", "-fPIC", "-shared", "-s", f"-I{include_dir}", "-ldl", "-lm", "-o", library
    _run(f"compile {source}", *_compiler(is_c=True), source, *options)


def search_at_run_time(folder: AnyPath) -> list[str]:
    """The linker's flags for it. `-Wl,` would split a path at its commas."""
    return ["-Xlinker", f"-rpath={folder}"]


def as_list(name: str, value: Any) -> list[str]:
    """One path or flag, or several."""
    several = isinstance(value, Iterable) and not isinstance(value, str)
    values = list(value) if several else [value]
    if not all(isinstance(each, str | os.PathLike) for each in values):
        raise TypeError(f"`{name}` must be a list of strings or paths; got {value!r:.200}")
    return [os.fspath(each) for each in values]


def as_flags(value: Any) -> list[str]:
    """Joins `-L` and `-l` to their values, so that each has one spelling."""
    if isinstance(value, str) and len(words := value.split()) > 1:
        raise TypeError(f"`flags` must be a list with one argument in each string, such as {words}")
    flags: list[str] = []
    for flag in as_list("flags", value):
        flags.append(flags.pop() + flag if flags[-1:] in (["-L"], ["-l"]) else flag)
    return flags


@dataclasses.dataclass
class Build:
    """The user's sources and options, and ours. The user's flags come last, so they win."""

    sources: Sequence[str]
    include_dirs: Sequence[str]
    flags: Sequence[str]
    own_flags: Sequence[str]
    libraries: Sequence[AnyPath]
    version: str = ""  # Of what else the code depends on.
    # Whether its functions are called directly. If so, the library records their types.
    is_plain: bool = False
    is_movable: bool = False  # If so, the library records no types and no paths.

    def __post_init__(self) -> None:
        if not self.sources:
            raise ValueError("There must be at least one source file")
        for source in self.sources:
            if not os.path.isfile(source):
                raise FileNotFoundError(f"There is no source file {source!r:.300}")
            if not source.endswith(SOURCE_SUFFIXES):
                raise ValueError(f"A source's name must end in one of {SOURCE_SUFFIXES}: {source}")
        for folder in self.include_dirs:
            if not os.path.isdir(folder):
                raise FileNotFoundError(f"`include_dirs` has {folder!r}, which is not a folder")
        # A source that is a link is not followed, since its headers lie beside the link.
        paths = (str(path.parent.resolve() / path.name) for path in map(Path, self.sources))
        self.sources = list(dict.fromkeys(paths))
        self.include_dirs = list(map(os.path.realpath, self.include_dirs))

    def library(self) -> Path:
        """Returns the path of the shared library. Other code gives another path."""
        jobs = min(len(os.sched_getaffinity(0)), _MOST_JOBS)
        with concurrent.futures.ThreadPoolExecutor(jobs) as pool:
            objects = list(pool.map(self._object, self.sources))
        # A shared library that the linker finds must also be found when the result is loaded.
        found_in = [x for folder in self._library_folders() for x in search_at_run_time(folder)]
        flags = self.flags
        if self.is_movable:
            flags, found_in = [*(x for flag in flags for x in _by_name(flag)), "-s"], []
        elif self.is_plain:
            flags = [*(x for x in flags if not _STRIPS.fullmatch(x)), *_KEEP_TYPES]
        command = [*self._linker(), "-shared", *objects, *flags, *self.libraries, *found_in]
        # Only the linker knows which files it would read, and it is quick, so it always runs.
        with tempfile.TemporaryDirectory() as folder:
            made = Path(folder, "library.so")
            _run(f"link {', '.join(self.sources)}", *command, "-o", made)
            key = made.read_bytes(), self.version
            return cached(key, ".so", lambda path: shutil.copy(made, path))

    def debug_info(self, library: Path) -> str:
        """The types in a plain library, as `readelf` prints them. It comes with the linker."""
        task = "read the functions' types with `readelf`, which is part of binutils"
        program = os.fsdecode(_run(task, *self._linker(), "-print-prog-name=readelf")).strip()
        if text := _run(task, "env", "LC_ALL=C", program, "--debug-dump=info", library):
            return os.fsdecode(text)
        raise BuildError(f"Cannot {task}: the flags strip the library of its debugging information")

    def _linker(self) -> list[str]:
        return _compiler(all(source.endswith(".c") for source in self.sources))

    def _command(self, source: str) -> list[str]:
        is_c = source.endswith(".c")
        # C would let an undeclared function pass, and take its result for an int.
        language = "-Werror=implicit-function-declaration" if is_c else "-std=c++17"
        includes = [f"-I{folder}" for folder in self.include_dirs]
        # A standard is for one of the two languages.
        flags = [x for x in self.flags if not (x.startswith("-std=") and ("++" in x) == is_c)]
        return [*_compiler(is_c), language, "-fPIC", *includes, *self.own_flags, *flags]

    def _library_folders(self) -> list[str]:
        named = [flag[2:] for flag in self.flags if flag.startswith("-L")]
        files = [x for x in self.flags if _SHARED_LIBRARY.fullmatch(x)]
        return list(map(os.path.abspath, [*named, *map(os.path.dirname, files)]))

    def _object(self, source: str) -> Path:
        command, task = self._command(source), f"compile {source}"
        # The predefined macros tell the compiler's version, and what `-march=native` means here.
        language = "-xc" if source.endswith(".c") else "-xc++"
        macros = sorted(_run(task, *command, "-E", "-dM", language, os.devnull).splitlines())
        text = _preprocessed(task, command, source)
        own = list(_KEEP_TYPES) if self.is_plain else []
        if self.is_plain and b"#define __clang__ 1" not in macros:
            # GCC would share C++'s inline variables with every earlier build in the process.
            own.append("-fno-gnu-unique")
        more_flags = [Path(x[1:]).read_bytes() for x in command if x.startswith("@")]
        return cached(
            [command, own, more_flags, macros, text, self.version],
            ".o",
            lambda path: _run(task, *command, *own, "-c", source, "-o", path),
            # The key misses a file that the assembler reads, or that was saved meanwhile.
            lambda: b".incbin" not in text and _preprocessed(task, command, source) == text,
        )


def _by_name(flag: str) -> list[str]:
    """Given the path of a library that has no name of its own, the linker would record that."""
    folder, name = os.path.split(flag)
    return [f"-L{folder or '.'}", f"-l:{name}"] if _SHARED_LIBRARY.fullmatch(flag) else [flag]


def _preprocessed(task: str, command: list[str], source: str) -> bytes:
    """All that the compiler would read."""
    try:  # Leaving macros unexpanded is several times as fast, but not always possible.
        return _run(task, *command, "-E", "-fdirectives-only", source)
    except BuildError:
        return _run(task, *command, "-E", source)
