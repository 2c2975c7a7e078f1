"""Keeps what has been compiled in a folder that processes share."""

import contextlib
import fcntl
import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any


class BuildError(RuntimeError):
    """Raised when sources cannot be compiled, or a library cannot be loaded.

    Its message names the cause, and holds what the compiler or the linker printed.

    Examples:
        >>> _ = open("broken.c", "w").write("void f(float* x, float* out, long n) { out = y; }")
        >>> try:
        ...     tf_plugin.extend.c_op("docs>broken", "broken.c", "f(x, out, n)")
        ... except tf_plugin.extend.BuildError as error:
        ...     print(error)
        Cannot compile ...broken.c:1:...undeclared...
    """


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME", "")
    default = os.path.join(caches if os.path.isabs(caches) else "~/.cache", "tf_plugin")
    return Path(os.path.expanduser(os.environ.get("TF_PLUGIN_CACHE") or default)).absolute()


def cached(
    key: Any, suffix: str, make: Callable[[Path], Any], fits_key: Callable[[], bool] = lambda: True
) -> Path:
    """Returns the file or folder for `key`. If there is none, `make` writes it to a given path.

    Only one process or thread makes it, while the others wait. If `fits_key` then says that the
    result depends on more than `key`, it is filed under its contents instead.
    """
    path = _path_for(key, suffix)
    if os.path.exists(path):
        return path
    with _locked_scratch(path) as made:
        if path.exists():
            return path
        make(made)
        return made.replace(path if fits_key() else _path_for(made.read_bytes(), suffix))


def _path_for(key: Any, suffix: str) -> Path:
    def spell(part: Any) -> str:
        return hashlib.sha256(part).hexdigest() if isinstance(part, bytes) else str(part)

    return cache_folder() / f"{spell(json.dumps(key, default=spell).encode())[:32]}{suffix}"


@contextlib.contextmanager
def _locked_scratch(path: Path) -> Iterator[Path]:
    with contextlib.ExitStack() as stack:
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            lock = stack.enter_context(open(f"{path}.lock", "w"))
            scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=path.parent))
        except OSError as error:
            raise BuildError(
                f"Cannot write to the cache: {error}. Set TF_PLUGIN_CACHE to another folder."
            ) from None
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield Path(scratch, path.name)
