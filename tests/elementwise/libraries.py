"""Compiles the C libraries that the tests use as backends."""

import ctypes
import functools
import os
import subprocess
import tempfile
from pathlib import Path

from tests.processes import ROOT
from tf_plugin import elementwise

_FOLDER = tempfile.TemporaryDirectory()


@functools.cache
def build(source, *flags):
    output = Path(tempfile.mkdtemp(dir=_FOLDER.name)) / "library.so"
    options = "-std=c99", "-O1", "-Wall", "-Werror", "-pedantic", "-shared", "-fPIC", *flags
    command = os.environ.get("CC", "cc"), *options, f"-I{elementwise.include_dir()}"
    subprocess.run([*command, ROOT / source, "-lm", "-o", output], check=True)
    return output


def toy():
    return build("tests/elementwise/version1.c")


def plain(*flags):
    return build("tests/elementwise/plain.c", *flags)


def take(library, counter):
    """Reads a counter, and sets it to zero."""
    variable = ctypes.c_long.in_dll(ctypes.CDLL(library), counter)
    value, variable.value = variable.value, 0
    return value


def toy_calls():
    counts = {
        name: take(toy(), f"toy_{name}_calls") for name in ("add", "relu", "tanh", "add_relu")
    }
    return {name: count for name, count in counts.items() if count}
