"""Linear-chain conditional random fields, which tag each step of a sequence; see docs/crf.md."""

from tf_plugin.addons.text._decoding import (
    crf_constrained_decode,
    crf_decode,
    crf_decode_backward,
    crf_decode_forward,
    viterbi_decode,
)
from tf_plugin.addons.text._scores import (
    crf_binary_score,
    crf_filtered_inputs,
    crf_forward,
    crf_log_likelihood,
    crf_log_norm,
    crf_multitag_sequence_score,
    crf_sequence_score,
    crf_unary_score,
)
from tf_plugin.addons.text._wrapper import CRFModelWrapper

__all__ = [
    "CRFModelWrapper",
    "crf_binary_score",
    "crf_constrained_decode",
    "crf_decode",
    "crf_decode_backward",
    "crf_decode_forward",
    "crf_filtered_inputs",
    "crf_forward",
    "crf_log_likelihood",
    "crf_log_norm",
    "crf_multitag_sequence_score",
    "crf_sequence_score",
    "crf_unary_score",
    "viterbi_decode",
]
