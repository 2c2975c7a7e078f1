"""The CRF's rows and valid calls, for the contract suite."""

import numpy as np
import tensorflow as tf

from tests.addons import crf_reference
from tf_plugin.addons import text


def _joined(*tensors):
    return tf.concat([tf.reshape(tf.cast(x, tf.float32), [-1]) for x in tensors], 0)


def _both_passes(potentials, tags, lengths, transitions):
    with tf.GradientTape() as tape:
        tape.watch([potentials, transitions])
        likelihood, _ = text.crf_log_likelihood(potentials, tags, lengths, transitions)
    return _joined(likelihood, *tape.gradient(likelihood, [potentials, transitions]))


def _decode(potentials, _, lengths, transitions):
    return _joined(*text.crf_decode(potentials, transitions, lengths))


def rows(row):
    """Large enough for two threads to share them."""
    inputs = crf_reference.problem(0, [0, 1, 40, *range(10, 31)], 30, 19)
    best = crf_reference.truth(inputs[0], *inputs[2:])
    of_passes, of_decoding = (
        np.concatenate([x.ravel() for x in results])
        for results in (
            crf_reference.likelihood(*inputs, np.ones(24)),
            (best.best_tags, best.best_score),
        )
    )
    further = {"further_ops": ("CrfLogNormGrad",)}
    return {
        "crf_likelihood": row(
            "CrfLogNorm", lambda: _both_passes, inputs, of_passes, 1e-4, **further
        ),
        "crf_decode": row("CrfDecode", lambda: _decode, inputs, of_decoding, 1e-4),
    }


def valid_calls(ramp, n=1):
    batch, steps, classes = 2 * n, 4 * n, 3 * n
    decode = {"potentials": ramp(batch, steps, classes), "transitions": ramp(classes, classes)}
    decode["lengths"] = steps - np.arange(batch)
    log_norm = {**decode, "tags": np.arange(batch * steps).reshape(batch, steps) % classes}
    backward = {**log_norm, "upstream": ramp(batch)}
    return {"CrfDecode": decode, "CrfLogNorm": log_norm, "CrfLogNormGrad": backward}
