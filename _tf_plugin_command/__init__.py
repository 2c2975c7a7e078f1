"""Starts the `tf-plugin` command.

This lies outside `tf_plugin` because importing that package imports TensorFlow, which reads its
log level only once.
"""

import os
import sys


def main() -> int:
    # `info` keeps TensorFlow's messages, because they say why a GPU was not found.
    if sys.argv[1:2] == ["demo"]:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    from tf_plugin import _cli

    return _cli.main()
