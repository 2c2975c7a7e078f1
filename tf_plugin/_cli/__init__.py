"""The `tf-plugin` command."""

import argparse
import json
import os
import platform
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import keras
import tensorflow as tf

import tf_plugin
from tf_plugin import _native, elementwise
from tf_plugin._cli import info
from tf_plugin._text import escaped
from tf_plugin.extend import _project

_DEMO_PACKAGES = ("matplotlib", "sklearn")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(escaped(message))


def _complain(command: str, message: str) -> None:
    print(f"tf-plugin {command}: {escaped(message)}", file=sys.stderr)


def _intra_op_threads() -> int:
    """As TensorFlow decides it: its own setting, then the environment, then the usable cores."""
    from_environment = os.environ.get("TF_NUM_INTRAOP_THREADS", "")
    return (
        tf.config.threading.get_intra_op_parallelism_threads()
        or (int(from_environment) if from_environment.isdigit() else 0)
        or len(os.sched_getaffinity(0))
    )


def _print_facts() -> None:
    libraries = _native.libraries
    supported = ", ".join(libraries.supported_instruction_sets)
    facts = {
        "tf_plugin": tf_plugin.__version__,
        "TensorFlow": f"{tf.__version__} (built for {' and '.join(libraries.tensorflow_minors)})",
        "Keras": keras.__version__,
        "Python": f"{platform.python_version()} on {platform.machine()}",
        "instruction set": f"{libraries.instruction_set} (this CPU has: {supported})",
        "threads": _intra_op_threads(),
    }
    for name, value in facts.items():
        print(f"{name:<17}{value}")


def _print_info(arguments: argparse.Namespace) -> int:
    _print_facts()
    print(f"\n{info.describe_forms()}\n")
    return 1 if arguments.check and not info.check_forms() else 0


def _demo(arguments: argparse.Namespace) -> int:
    try:
        from tf_plugin._cli import demo
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] not in _DEMO_PACKAGES:
            raise
        advice = "Install the `demo` extra, or run: pip install matplotlib scikit-learn"
        _complain("demo", f"{error}. {advice}")
        return 1
    try:
        demo.run(arguments.data, arguments.epochs, arguments.seed, arguments.output)
    except demo.DemoError as error:
        _complain("demo", str(error))
        return 1
    return 0


def _verify(arguments: argparse.Namespace) -> int:
    try:
        if arguments.table is None:
            backend = elementwise.Backend.load(arguments.library)
        else:
            options = json.loads(arguments.table.read_bytes())
            if not isinstance(options, dict) or "table" not in options:
                options = {"table": options}
            options = {"name": "verified", **options, "library": arguments.library}
            backend = elementwise.Backend.from_symbols(**options)
        verification = elementwise.verify(
            backend, tolerance=arguments.tolerance, input_range=arguments.input_range
        )
    except (OSError, TypeError, ValueError) as error:
        place = f"{arguments.table}: " if isinstance(error, json.JSONDecodeError) else ""
        _complain("verify", f"{place}{error}")
        return 2
    print(verification)
    return 0 if verification.ok else 1


def _new(arguments: argparse.Namespace) -> int:
    try:
        files = _project.write(arguments.name, arguments.cpp)
    except (OSError, ValueError) as error:
        _complain("new", str(error))
        return 2
    for path in files:
        print(escaped(str(path)))
    place = escaped(shlex.quote(str(arguments.name)))
    print(f"\nTo build and test it:\n  cd {place}\n  pip install . pytest\n  pytest")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="tf-plugin", description="Native kernels for TensorFlow.")
    commands = parser.add_subparsers(required=True, metavar="{info,demo,verify,new}")
    about_info = "print versions, instruction set, threads, and the form that each op takes"
    info = commands.add_parser("info", help=about_info, description=about_info)
    info.add_argument(
        "--check",
        action="store_true",
        help="compare each form with the CPU's result, the CUDA kernels too on a GPU",
    )
    info.set_defaults(run=_print_info)
    about_demo = "train a Bayesian network on digits, and draw its doubt as they are rotated"
    demo = commands.add_parser("demo", help=about_demo, description=about_demo)
    demo.add_argument(
        "--data", type=Path, help="MNIST as Keras's mnist.npz (default: scikit-learn's 8x8 digits)"
    )
    demo.add_argument("--epochs", type=int, help="for each model (default: to suit the data)")
    demo.add_argument("--seed", type=int, default=0, help="(default: %(default)s)")
    demo.add_argument(
        "--output", type=Path, default=Path("uncertainty.png"), help="(default: %(default)s)"
    )
    demo.set_defaults(run=_demo)
    about_verify = "check an element-wise backend against TensorFlow"
    verify = commands.add_parser("verify", help=about_verify, description=about_verify)
    verify.add_argument("library", help="a shared library's path or name")
    verify.add_argument(
        "--table",
        type=Path,
        help="for a library without tf_plugin_backend.h: a JSON file with the table, or with the "
        "keyword arguments, of Backend.from_symbols",
    )
    verify.add_argument("--tolerance", type=float, help="(default: to suit each dtype)")
    verify.add_argument(
        "--input-range",
        type=float,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="the inputs to try, for a narrow format such as int8 (default: all, with NaN)",
    )
    verify.set_defaults(run=_verify)
    about_new = "write a project with one op, its gradient and a test, which pip builds"
    new = commands.add_parser("new", help=about_new, description=about_new)
    new.add_argument("name", type=Path, help="the folder to make, which names the project")
    new.add_argument("--cpp", action="store_true", help="use TensorFlow's C++ API, not plain C")
    new.set_defaults(run=_new)
    arguments = parser.parse_args(argv)
    return arguments.run(arguments)
