"""Runs a region's text on generated code or on the interpreter."""

import contextlib
import itertools

import tensorflow as tf

from tf_plugin import raw_ops
from tf_plugin._regions import compiler

_numbers = itertools.count()


@contextlib.contextmanager
def interpreted():
    """Regions that first run in this scope are interpreted."""
    compiler.withdraw()
    try:
        yield
    finally:
        compiler.lend()


def run(text, inputs, dtypes, dtype=tf.float32):
    # An unused constant makes a new kernel, which has kept no plan from an earlier call.
    region = f"{text}constant {next(_numbers):x}\n"
    return raw_ops.FusedElementwise(inputs=inputs, T=dtype, Tout=dtypes, region=region)


def run_both(*arguments):
    generated = run(*arguments)
    with interpreted():
        return generated, run(*arguments)
