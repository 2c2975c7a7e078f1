"""Finds the TensorFlows to build for, without importing one. Both builds read its JSON output."""

import json
import os
import platform
import site
import sys
import sysconfig
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

SUPPORTED_MINORS = ("2.21", "2.22")
# The smaller distribution, which is not published for aarch64.
SMALL = "tensorflow-cpu" if platform.machine() == "x86_64" else "tensorflow"
# Folders that hold other minors, as `pip install --target` makes them. `make wheel` sets it.
OTHERS_VARIABLE = "TF_PLUGIN_OTHER_TENSORFLOWS"


class TensorFlow(NamedTuple):
    distribution: str
    minor: str
    root: Path


def _tensorflow_in(folders: list[str]) -> TensorFlow | None:
    for folder in folders:
        for name in ("tensorflow", "tensorflow-cpu"):
            for found in metadata.distributions(name=name, path=[folder]):
                minor = ".".join(found.version.split(".")[:2])
                if minor not in SUPPORTED_MINORS:
                    supported = " or ".join(SUPPORTED_MINORS)
                    sys.exit(f"tf_plugin builds for TensorFlow {supported}; found {found.version}")
                root = Path(folder, "tensorflow").absolute()
                if not (root / "include").is_dir():
                    sys.exit(f"TensorFlow's files are missing from {folder}; reinstall it")
                return TensorFlow(name, minor, root)
    return None


def installed() -> TensorFlow | None:
    """The environment's TensorFlow, even where pip's isolation has taken it off the path."""
    users = [site.getusersitepackages()] if sys.prefix == sys.base_prefix else []
    return _tensorflow_in([*sys.path, *users, *site.getsitepackages()])


def tensorflows() -> list[TensorFlow]:
    """The installed one, and then the others."""
    found = [installed() or sys.exit(f"TensorFlow is not installed for {sys.executable}")]
    for folder in filter(None, os.environ.get(OTHERS_VARIABLE, "").split(os.pathsep)):
        found.append(_tensorflow_in([folder]) or sys.exit(f"There is no TensorFlow in {folder}"))
    return found


def probe() -> dict[str, Any]:
    import pybind11

    first, *others = tensorflows()
    return {
        "root": str(first.root),
        "minor": first.minor,
        "roots": {each.minor: str(each.root) for each in (first, *others)},
        "highway": str(next(first.root.glob("include/external/*highway"))),
        "python_include": sysconfig.get_paths()["include"],
        "pybind11_include": pybind11.get_include(),
    }


if __name__ == "__main__":
    print(json.dumps(probe()))
