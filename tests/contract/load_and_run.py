"""Usage: load_and_run.py FOLDER THREADS OUTPUT. Runs every row of the SavedModel in FOLDER."""

import sys

import numpy as np
import tensorflow as tf

import tests.extend.ops  # noqa: F401
from tf_plugin import _native

if __name__ == "__main__":
    folder, threads, output = sys.argv[1:]
    # This would raise had importing the package started TensorFlow's runtime.
    tf.config.threading.set_intra_op_parallelism_threads(int(threads))
    loaded = tf.saved_model.load(folder)
    results = {name: run(*loaded.inputs[name]) for name, run in loaded.functions.items()}
    np.savez(output, instruction_set=_native.libraries.instruction_set, **results)
