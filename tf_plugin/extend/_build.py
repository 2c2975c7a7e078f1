"""Compiles sources into a shared library, and keeps the results."""

import concurrent.futures
import contextlib
import dataclasses
import fcntl
import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

AnyPath = str | os.PathLike[str]

SOURCE_SUFFIXES = ".c", ".cc", ".cpp", ".cxx"
_SEARCH_VARIABLES = "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"
_MOST_LINES = 60
_MOST_JOBS = 8  # A source that includes TensorFlow's headers takes about 1 GB to compile.


class BuildError(RuntimeError):
    """Raised when sources cannot be compiled, or a library cannot be loaded.

    Its message names the cause, and holds what the compiler or the linker printed.

    Example:
        >>> _ = open("broken.c", "w").write("void f(float* x, float* out, long n) { out = y; }")
        >>> try:
        ...     tf_plugin.extend.c_op("docs>broken", "broken.c", "f(x, out, n)")
        ... except tf_plugin.extend.BuildError as error:
        ...     print(error)
        Cannot compile ...broken.c:1:...undeclared...
    """


def include_dir() -> str:
    """Finds `dlpack/dlpack.h`, for building the library of a `c_op` yourself.

    Returns:
        The folder for a compiler's `-I` option.

    Example:
        >>> import os
        >>> os.listdir(os.path.join(tf_plugin.extend.include_dir(), "dlpack"))
        ['dlpack.h']
    """
    return str(Path(__file__).with_name("include"))


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(os.environ.get("TF_PLUGIN_CACHE") or Path(caches, "tf_plugin")).absolute()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise _unusable_cache(error) from None
    return folder


def _unusable_cache(error: OSError) -> BuildError:
    return BuildError(f"Cannot write to the cache: {error}. Set TF_PLUGIN_CACHE to another folder.")


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:32]


def _contents(path: AnyPath) -> str | None:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest() if os.path.isfile(path) else None


@contextlib.contextmanager
def workshop(key: str) -> Iterator[Path]:
    """Gives a scratch folder in the cache, once no other process or thread is working on `key`."""
    with contextlib.ExitStack() as stack:
        try:
            lock = stack.enter_context(open(cache_folder() / f"{key}.lock", "w"))
            scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=cache_folder()))
        except OSError as error:
            raise _unusable_cache(error) from None
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield Path(scratch)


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


def _run(task: str, *command: AnyPath) -> str:
    done = subprocess.run(
        command, capture_output=True, stdin=subprocess.DEVNULL, text=True, errors="replace"
    )
    if done.returncode == 0:
        return done.stdout
    lines = done.stderr.splitlines()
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
    compiler = _compiler(is_c=False)
    key = digest(library, compiler, os.uname().machine)
    path = cache_folder() / f"{key}.empty.so"
    if not path.exists():
        with workshop(key) as scratch:
            options = "-shared", "-nostdlib", f"-Wl,-soname,{library}", "-xc++", os.devnull
            _run("link an empty library", *compiler, *options, "-o", scratch / "empty")
            (scratch / "empty").replace(path)
    return path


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
    # Headers in these folders are not read for the key, because `version` stands for them.
    fixed_folders: tuple[str, ...] = ()
    version: str = ""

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
        linker = _compiler(all(source.endswith(".c") for source in self.sources))
        # A shared library that the linker finds must also be found when the result is loaded.
        found_in = [x for folder in self._library_folders() for x in search_at_run_time(folder)]
        options = [*self.flags, *self.libraries, *found_in]
        inputs = [*map(_contents, objects), *map(_contents, self._archives())]
        key = digest(linker, options, inputs, self._setting())
        library = cache_folder() / f"{key}.so"
        if not library.exists():
            with workshop(key) as scratch:
                if not library.exists():
                    made, task = scratch / "library.so", f"link {', '.join(self.sources)}"
                    _run(task, *linker, "-shared", *objects, *options, "-o", made)
                    made.replace(library)
        return library

    def preprocessed(self) -> str:
        return "\n".join(
            _run(f"compile {source}", *self._command(source), "-E", "-P", source)
            for source in self.sources
        )

    def _command(self, source: str) -> list[str]:
        is_c = source.endswith(".c")
        # C would let an undeclared function pass, and take its result for an int.
        language = "-Werror=implicit-function-declaration" if is_c else "-std=c++17"
        includes = [f"-I{folder}" for folder in self.include_dirs]
        # A standard is for one of the two languages.
        flags = [x for x in self.flags if not (x.startswith("-std=") and ("++" in x) == is_c)]
        return [*_compiler(is_c), language, "-fPIC", *includes, *self.own_flags, *flags]

    def _setting(self) -> list[Any]:
        # Flags may hold relative paths.
        folder = os.getcwd() if self.flags else None
        return [self.version, folder, *map(os.environ.get, _SEARCH_VARIABLES)]

    def _library_folders(self) -> list[str]:
        named = [flag[2:] for flag in self.flags if flag.startswith("-L")]
        files = [x for x in self.flags if re.fullmatch(r"[^-].*\.so[.\d]*", x)]
        return list(map(os.path.abspath, [*named, *map(os.path.dirname, files)]))

    def _archives(self) -> list[str]:
        """The files that the flags would have the linker copy code from."""
        folders = self._library_folders()
        named = [f"{x}/lib{flag[2:]}.a" for flag in self.flags if flag[:2] == "-l" for x in folders]
        return [*named, *(flag for flag in self.flags if flag.endswith((".a", ".o")))]

    def _object(self, source: str) -> Path:
        command, task = self._command(source), f"compile {source}"
        # The predefined macros tell the compiler's version, and what `-march=native` means here.
        language = "-xc" if source.endswith(".c") else "-xc++"
        macros = sorted(_run(task, *command, "-E", "-dM", language, os.devnull).splitlines())
        key = digest(command, macros, source, self._setting())
        listing = cache_folder() / f"{key}.json"  # Of the files that the last compilation read.

        def object_for(files: Sequence[str]) -> Path:
            return cache_folder() / f"{digest(key, files, list(map(_contents, files)))}.o"

        def cached() -> Path | None:
            with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
                if (found := object_for(json.loads(listing.read_text()))).exists():
                    return found
            return None

        if found := cached():
            return found
        with workshop(key) as scratch:
            if found := cached():
                return found
            made, rule, start = scratch / "object.o", scratch / "rule", time.time()
            _run(task, *command, "-c", source, "-MD", "-MT", "object", "-MF", rule, "-o", made)
            read = [x for x in _prerequisites(rule) if not x.startswith(self.fixed_folders)]
            files = sorted({*read, *self._rivals(source, read)})
            target = object_for(files)
            if any(
                not os.path.isfile(x) or start <= os.path.getmtime(x) <= time.time() for x in read
            ):
                # A file was saved meanwhile, so nobody knows which version was compiled.
                return made.replace(cache_folder() / f"{digest(_contents(made))}.o")
            (scratch / "listing").write_text(json.dumps(files))
            (scratch / "listing").replace(listing)
            return made.replace(target)

    def _rivals(self, source: str, headers: Sequence[str]) -> Iterator[str]:
        """The places where a new file of the same name could hide one of the headers."""
        folders = [Path(source).parent, *map(Path, self.include_dirs)]
        for header in map(Path, headers):
            for folder in filter(header.is_relative_to, folders):
                yield from (str(other / header.relative_to(folder)) for other in folders)


def _prerequisites(rule: Path) -> list[str]:
    """Reads the paths from a rule for Make."""
    text = os.fsdecode(rule.read_bytes()).replace("\\\n", " ").partition(":")[2]
    unescape = functools.partial(re.sub, r"\\([ \t#:])|\$(\$)", r"\1\2")
    return [os.path.join(os.getcwd(), unescape(x)) for x in re.findall(r"(?:\\.|[^ \n])+", text)]
