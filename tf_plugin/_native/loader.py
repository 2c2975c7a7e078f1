"""Loads the compiled libraries, or raises an ImportError that names the cure."""

import ctypes
import importlib
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import tensorflow as tf

_REBUILD = (
    "To build it for this environment, run in a clone of tf_plugin:\n"
    "    pip install --no-deps --force-reinstall ."
)


class Libraries(NamedTuple):
    core: ModuleType
    ops: ModuleType
    kernels: ctypes.CDLL  # The library of `ops` again, for its plain C functions.
    xla: ctypes.CDLL
    tensorflow_minors: list[str]
    instruction_set: str
    supported_instruction_sets: list[str]


def load() -> Libraries:
    try:
        core = importlib.import_module("tf_plugin._native._core")
    except ImportError as error:
        raise ImportError(
            f"tf_plugin in {Path(__file__).parents[1]} has no usable compiled libraries ({error}). "
            "If that is a clone and tf_plugin is installed elsewhere, start Python outside the "
            f"clone. {_REBUILD}"
        ) from error

    # In an editable install the libraries lie beside the compiled module, not beside this file.
    home = Path(str(core.__file__)).parent
    built_for = sorted(ops.parent.name[2:] for ops in home.glob("tf*/libtf_plugin_ops.so"))
    minor = ".".join(tf.__version__.split(".")[:2])
    if minor not in built_for:
        raise ImportError(
            f"tf_plugin was built for TensorFlow {' and '.join(built_for)} but {tf.__version__} is "
            f"installed, and kernels load only under the minor version of their build. {_REBUILD}"
        )

    try:
        instruction_set = core.instruction_set()
    except ValueError as error:
        raise ImportError(str(error)) from None

    folder = home / f"tf{minor}"
    try:
        ops = tf.load_op_library(str(folder / "libtf_plugin_ops.so"))
        kernels, xla = (ctypes.CDLL(f"{folder}/libtf_plugin_{name}.so") for name in ("ops", "xla"))
    except (tf.errors.OpError, OSError) as error:
        raise ImportError(f"Cannot load the libraries in {folder}: {error}. {_REBUILD}") from error
    supported = core.supported_instruction_sets()
    return Libraries(core, ops, kernels, xla, built_for, instruction_set, supported)


libraries = load()
