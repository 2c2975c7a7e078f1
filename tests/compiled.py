"""Compiles the tests' C++ helpers, once for each version of their sources."""

import hashlib
import os
import subprocess

from tests.processes import ROOT

COMPILER = os.environ.get("CXX", "g++")


def cached_path(name, settings, files):
    """A path under build/ that changes whenever the settings or the files' contents do."""
    digest = hashlib.sha256(repr(settings).encode())
    for path in sorted(files):
        digest.update(path.read_bytes())
    return ROOT / "build/helpers" / f"{name}-{digest.hexdigest()[:16]}"


def shared_library(name, sources, flags=(), depends_on=()):
    library = cached_path(name, flags, [*sources, *depends_on]).with_suffix(".so")
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        # Another test process may be building it too.
        own = library.with_suffix(f".{os.getpid()}")
        command = COMPILER, "-std=c++17", "-O1", "-shared", "-fPIC", f"-I{ROOT}"
        subprocess.run([*command, *sources, *flags, "-ldl", "-o", own], check=True)
        own.replace(library)
    return library
