"""Starts the `tf-plugin` command.

This lies outside `tf_plugin` because importing that package imports TensorFlow, which reads its
log level only once.
"""

import importlib
import os
import sys


def _import_tensorflow_quietly() -> None:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    # On some CPUs it announces oneDNN before it has read that level.
    screen = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        importlib.import_module("tensorflow")
    finally:
        os.dup2(screen, 2)
        os.close(screen)


def main() -> int:
    # `info` keeps TensorFlow's messages, because they say why a GPU was not found.
    if sys.argv[1:2] in (["demo"], ["new"]) and "TF_CPP_MIN_LOG_LEVEL" not in os.environ:
        _import_tensorflow_quietly()
    from tf_plugin import _cli

    return _cli.main()
