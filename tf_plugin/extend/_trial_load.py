"""Usage: _trial_load.py LIBRARY RESULT PLUGIN TENSORFLOW... Writes what LIBRARY registers.

This runs as a script in a process of its own, which imports neither TensorFlow nor tf_plugin.
"""

import ctypes
import json
import re
import sys
from pathlib import Path


def _demangled(match: re.Match[str]) -> str:
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    return (demangle(match[0].encode(), None, None, None) or match[0].encode()).decode()


def main(library: str, result: str, plugin: str, *tensorflow: str) -> None:
    for path in tensorflow:  # These come first, or their ops would count as the library's.
        ctypes.CDLL(path)
    list_ops = ctypes.CDLL(plugin).TfPluginListOps
    list_ops.restype = ctypes.c_char_p
    names: list[str] = []
    report = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(lambda name: names.append(name.decode()))
    if error := list_ops(bytes(Path(library)), report):
        message = error.decode(errors="replace").removeprefix(f"{library}: ")
        sys.exit(re.sub(r"\b_Z\w+", _demangled, message))
    Path(result).write_text(json.dumps(names))


if __name__ == "__main__":
    main(*sys.argv[1:])
