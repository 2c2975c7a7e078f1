"""Finds the installed TensorFlow without importing it. Both builds read its JSON output."""

import json
import sys
import sysconfig
from importlib import metadata, util
from pathlib import Path

SUPPORTED_MINORS = ("2.21", "2.22")


def installed_tensorflow() -> tuple[str, str]:
    """Returns the name of the distribution that provides TensorFlow, and its minor version."""
    for distribution in ("tensorflow", "tensorflow-cpu"):
        try:
            version = metadata.version(distribution)
        except metadata.PackageNotFoundError:
            continue
        minor = ".".join(version.split(".")[:2])
        if minor not in SUPPORTED_MINORS:
            supported = " or ".join(SUPPORTED_MINORS)
            sys.exit(f"tf_plugin builds against TensorFlow {supported}; found {version}")
        return distribution, minor
    sys.exit(f"TensorFlow is not installed for {sys.executable}")


def probe() -> dict[str, str]:
    import pybind11

    _, minor = installed_tensorflow()
    spec = util.find_spec("tensorflow")
    if spec is None or spec.origin is None:
        sys.exit(f"TensorFlow's files are missing for {sys.executable}; reinstall it")
    root = Path(spec.origin).parent
    return {
        "root": str(root),
        "minor": minor,
        "highway": str(next(root.glob("include/external/*highway"))),
        "python_include": sysconfig.get_paths()["include"],
        "pybind11_include": pybind11.get_include(),
    }


if __name__ == "__main__":
    print(json.dumps(probe()))
