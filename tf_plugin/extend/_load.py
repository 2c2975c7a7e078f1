"""Compiles and loads ops that are written against TensorFlow's C++ API."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._native.c_calls import shared_libraries
from tf_plugin._tf import graphs
from tf_plugin.extend import _build, _old_sources
from tf_plugin.extend._build import AnyPath
from tf_plugin.extend._cache import BuildError, cached

# The second holds what TensorFlow's own kernels share, such as transposing.
_LIBRARIES = "libtensorflow_framework.so.2", "libtensorflow_cc.so.2"

_loaded: dict[Path, ModuleType] = {}
_lock = threading.Lock()


def load(
    sources: AnyPath | Iterable[AnyPath],
    *,
    include_dirs: Iterable[AnyPath] = (),
    flags: Iterable[str] = (),
) -> ModuleType:
    """Compiles sources that use `REGISTER_OP` for the installed TensorFlow, and loads their ops.

    Compiled sources are cached. One is compiled again when it, a header, a flag, the compiler or
    TensorFlow changes. Sources may include Eigen as `third_party/eigen3/...` and may return
    `Status::OK()`, as those for older releases do.

    Args:
        sources: The path of a C++ or C source file, or a list of them.
        include_dirs: Folders to search for headers.
        flags: More arguments for the compiler and the linker, one in each string.

    Returns:
        What `tf.load_op_library` returns: a module with a function for each op. The same sources
        give the same module again. Its `__file__` is the library, for a server to load.

    Raises:
        BuildError: If there is no compiler, a source does not compile, a symbol is undefined, an
            op's definition is invalid, or an op's name is already registered.
        FileNotFoundError: If a source or a folder does not exist.
        ValueError: If a shared library in `flags` has changed since this process loaded it.

    Examples:
        >>> ops = tf_plugin.extend.load(["zero_out.cc"])  # doctest: +SKIP
        >>> ops.zero_out([5, 4, 3]).numpy().tolist()  # doctest: +SKIP
        [5, 0, 0]
    """
    include = Path(tf.sysconfig.get_include())
    framework, _ = tensorflow = [Path(tf.sysconfig.get_lib(), name) for name in _LIBRARIES]
    # The size tells `tensorflow` from `tensorflow-cpu`.
    version = f"{tf.version.VERSION} {tf.version.GIT_VERSION} {framework.stat().st_size}"
    folders = str(_old_sources.headers_for(include, version)), str(include)
    abi = [flag for flag in tf.sysconfig.get_compile_flags() if flag.startswith("-D")]
    build = _build.Build(
        _build.as_list("sources", sources),
        _build.as_list("include_dirs", include_dirs),
        _build.as_flags(flags),
        # TensorFlow is built with NDEBUG, which changes the layout of some of its types.
        own_flags=["-O2", "-DNDEBUG", *abi, *(f"-isystem{folder}" for folder in folders)],
        libraries=[
            # The `tensorflow` wheel exports parts of libstdc++, so the real one comes first.
            "-Wl,--no-as-needed,-lstdc++",
            *map(_build.stand_in_for, _LIBRARIES),
            *_build.search_at_run_time(framework.parent),
        ],
        version=version,
    )
    library, origin = build.library(), ", ".join(build.sources)
    with _lock:
        if library not in _loaded:
            _refuse_clashes(_op_names(library, tensorflow, origin), origin)
            try:
                with shared_libraries.keeping_arithmetic():
                    _loaded[library] = tf.load_op_library(str(library))
            except tf.errors.OpError as error:
                raise BuildError(f"Cannot load the library of {origin}: {error.message}") from None
            _loaded[library].__file__ = str(library)
        shared_libraries.open_library(library)  # This refuses one that links stale code.
        return _loaded[library]


def _op_names(library: Path, tensorflow: list[Path], origin: str) -> list[str]:
    """Finds them by a trial in another process, where a bad library does no harm."""

    def write(listing: Path) -> None:
        script, plugin = Path(__file__).with_name("_trial_load.py"), _native.libraries.kernels._name
        trial = subprocess.run(
            [sys.executable, "-I", script, library, listing, plugin, *tensorflow],
            # Otherwise oneDNN announces itself, in the midst of any error.
            env={**os.environ, "TF_ENABLE_ONEDNN_OPTS": "0"},
            capture_output=True,
            errors="replace",
        )
        if not listing.exists():
            cause = trial.stderr.strip()[-2000:]
            if trial.returncode < 0:
                cause = f"it ended a trial process with signal {-trial.returncode}.\n{cause}"
            elif "undefined symbol" in cause:
                cause += ". Add the source that defines it, or name its library in `flags`."
            raise BuildError(f"Cannot load the library of {origin}: {cause}")

    return json.loads(cached(library.name, ".ops", write).read_text())


def _refuse_clashes(names: list[str], origin: str) -> None:
    """TensorFlow would keep the old op and add the new kernels, after which neither would run."""
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise BuildError(f"The op {', '.join(twice)} is registered twice in {origin}")
    if taken := sorted(filter(graphs.is_op_type, names)):
        raise BuildError(
            f"The op {', '.join(taken)} of {origin} is already registered. TensorFlow cannot "
            "replace an op, so rename it, or restart Python if you have edited its source."
        )
