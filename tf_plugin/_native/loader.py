"""Loads the compiled libraries, or raises an ImportError that names the cure."""

import importlib
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import tensorflow as tf

_REBUILD = (
    "To build it for this environment, run in a clone of tf_plugin:\n"
    '    pip install "scikit-build-core>=1.2" "pybind11>=3"\n'
    "    pip install --no-build-isolation --no-deps --force-reinstall ."
)


class Libraries(NamedTuple):
    ops: ModuleType
    tensorflow_minor: str
    instruction_set: str
    supported_instruction_sets: list[str]


def load() -> Libraries:
    try:
        built_for = importlib.import_module("tf_plugin._native._build_info").TENSORFLOW_MINOR
        core = importlib.import_module("tf_plugin._native._core")
    except ImportError as error:
        raise ImportError(
            f"tf_plugin in {Path(__file__).parents[1]} has no usable compiled libraries ({error}). "
            "If that is a clone and tf_plugin is installed elsewhere, start Python outside the "
            f"clone. {_REBUILD}"
        ) from error

    if tf.__version__.split(".")[:2] != built_for.split("."):
        raise ImportError(
            f"tf_plugin was built for TensorFlow {built_for} but {tf.__version__} is installed, "
            f"and its kernels load only under the minor version they were built for. {_REBUILD}"
        )

    try:
        instruction_set = core.instruction_set()
    except ValueError as error:
        raise ImportError(str(error)) from None

    # In an editable install the libraries lie beside the compiled module, not beside this file.
    path = Path(str(core.__file__)).with_name("libtf_plugin_ops.so")
    try:
        ops = tf.load_op_library(str(path))
    except tf.errors.OpError as error:
        raise ImportError(f"Cannot load {path}: {error.message}. {_REBUILD}") from error
    return Libraries(ops, built_for, instruction_set, core.supported_instruction_sets())
