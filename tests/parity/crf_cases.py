"""The CRF's cases, which run under both tensorflow-addons and this package; see both.py."""

import functools

import numpy as np
import tensorflow as tf

from tests.parity import both

RNG = np.random.default_rng(0)
LENGTHS = np.int32([1, 2, 7, 7, 4])
MASK = np.arange(7) < LENGTHS[:, None]
TAGS, WORDS = RNG.integers(0, 4, (5, 7)), RNG.integers(1, 9, (5, 7)) * MASK
BITMAP = (RNG.random((5, 7, 4)) < 0.5) | (TAGS[..., None] == range(4))
POTENTIALS, STATE, MOVES, FEATURES = map(
    RNG.standard_normal, [(5, 7, 4), (5, 4), (4, 4), (5, 7, 6)]
)
POINTERS = RNG.integers(0, 4, (5, 7, 4), np.int32)
WEIGHTS = RNG.random(5).astype(np.float32)
# From the potentials, the first step's scores and the transitions to the arguments.
ARGUMENTS = {
    "crf_binary_score": lambda x, s, m: (TAGS, LENGTHS, m),
    "crf_constrained_decode": lambda x, s, m: (x, BITMAP, m, LENGTHS),
    "crf_decode": lambda x, s, m: (x, m, LENGTHS),
    "crf_decode_backward": lambda x, s, m: (POINTERS, POINTERS[:, 0, :1]),
    "crf_decode_forward": lambda x, s, m: (x, s, m, LENGTHS - 1),
    "crf_filtered_inputs": lambda x, s, m: (x, BITMAP),
    "crf_forward": lambda x, s, m: (x, s, m, LENGTHS),
    "crf_log_likelihood": lambda x, s, m: (x, TAGS, LENGTHS - 1, m),
    "crf_log_norm": lambda x, s, m: (x, LENGTHS - 1, m),
    "crf_multitag_sequence_score": lambda x, s, m: (x, BITMAP, LENGTHS - 1, m),
    "crf_sequence_score": lambda x, s, m: (x, TAGS, LENGTHS - 1, m),
    "crf_unary_score": lambda x, s, m: (TAGS, LENGTHS - 1, x),
}


def function_case(name, dtype, tfa):
    scores = [tf.constant(x, dtype) for x in (POTENTIALS, STATE, MOVES)]
    with tf.GradientTape() as tape:
        tape.watch(scores)
        results = tf.nest.flatten(getattr(tfa.text, name)(*ARGUMENTS[name](*scores)))
    floats = [x for x in results if x.dtype.is_floating]
    if dtype == "float16" or not floats:
        return results
    upstream = [tf.cast(np.cos(np.arange(np.size(x))).reshape(x.shape), dtype) for x in floats]
    return results, tape.gradient(floats, scores, upstream, "zero")


def viterbi_case(scale, dtype, tfa):
    arguments = (np.asarray(scale * x, dtype) for x in (POTENTIALS[0], MOVES))
    tags, score = tfa.text.viterbi_decode(*arguments)
    return type(tags).__name__, np.int64(tags), score


def with_seeded_weights(layer):
    rng = np.random.default_rng(1)
    layer.set_weights([rng.normal(size=x.shape) / 2 for x in layer.get_weights()])
    return layer


def layer_case(options, mask, tfa):
    layer = tfa.layers.CRF(4, **options)
    x = tf.constant(FEATURES if layer.use_kernel else POTENTIALS, layer.dtype)
    layer(x)
    with_seeded_weights(layer)
    with tf.GradientTape() as tape:
        tape.watch(x)
        outputs = layer(x, mask=mask if mask is None else tf.constant(mask))
        likelihood, _ = tfa.text.crf_log_likelihood(outputs[1], TAGS, *outputs[2:])
    config = {key: layer.get_config()[key] for key in ("units", "use_boundary", "use_kernel")}
    return outputs, tape.gradient(likelihood, [x, *layer.trainable_weights]), config


def wrapper_case(sample_weight, tfa):
    layers = tf.keras.layers
    words = layers.Embedding(9, 3, embeddings_regularizer="l2", mask_zero=True)
    lstm = layers.Bidirectional(layers.LSTM(2, return_sequences=True))
    model = tfa.text.CRFModelWrapper(tf.keras.Sequential([words, lstm]), 4)
    model(WORDS)
    with_seeded_weights(model).compile(
        tf.keras.optimizers.SGD(0.1), metrics=[tf.keras.metrics.Accuracy()]
    )
    history = model.fit(WORDS, TAGS, sample_weight=sample_weight, epochs=2, verbose=0).history
    logs = {key: np.float32(values) for key, values in history.items()}
    return logs, model.get_weights(), model(WORDS, return_crf_internal=True), model.predict(WORDS)


def signatures(tfa):
    functions = [getattr(tfa.text, name) for name in (*ARGUMENTS, "viterbi_decode")]
    layer = "call mask_to_sequence_length add_boundary_energy get_viterbi_decoding"
    wrapper = "call unpack_training_data compute_crf_loss train_step test_step"
    for cls, methods in ((tfa.layers.CRF, layer), (tfa.text.CRFModelWrapper, wrapper)):
        functions += [cls, *(getattr(cls, name) for name in methods.split())]
    return list(map(both.signature, functions))


def layer_with_mask(mask, tfa):
    return tfa.layers.CRF(4)(np.float32(FEATURES), mask=tf.constant(mask))


CASES = {
    "signatures": signatures,
    **{
        f"{name} {dtype}": functools.partial(function_case, name, dtype)
        for name in ARGUMENTS
        for dtype in ("float16", "float32", "float64")
    },
    "viterbi_decode float32": functools.partial(viterbi_case, 1, np.float32),
    "viterbi_decode with ties": functools.partial(viterbi_case, 1, np.int32),
    **{
        f"CRF {options} mask={mask is not None}": functools.partial(layer_case, options, mask)
        for options in ({}, {"use_boundary": False}, {"use_kernel": False, "dtype": "float64"})
        for mask in (None, MASK)
    },
    "CRFModelWrapper": functools.partial(wrapper_case, None),
    "CRFModelWrapper with sample weights": functools.partial(wrapper_case, WEIGHTS),
    "refused left padding": functools.partial(layer_with_mask, MASK[:, ::-1]),
    "refused mask of rank 3": functools.partial(layer_with_mask, BITMAP),
    "refused units": lambda tfa: tfa.layers.CRF(2.5),
    "refused tags": lambda tfa: tfa.text.crf_unary_score(TAGS + 99, LENGTHS, POTENTIALS),
    "refused shape": lambda tfa: tfa.text.crf_log_norm(POTENTIALS, LENGTHS, MOVES[:3]),
}
