"""Override any op's backward pass, or define an op, without a compiler."""

from tf_plugin._tf.graphs import in_place as _in_place
from tf_plugin.gradients._check import Report, check
from tf_plugin.gradients._custom_op import CustomOp, custom_op
from tf_plugin.gradients._guided import guided_backprop
from tf_plugin.gradients._override import override
from tf_plugin.gradients._ready_made import (
    BinaryThreshold,
    binary_threshold,
    clip_gradient,
    compare_and_set,
    reverse_gradient,
    scale_gradient,
    straight_through_round,
    straight_through_sign,
)
from tf_plugin.gradients._rule_calls import original
from tf_plugin.gradients._with_overrides import with_overrides

_in_place.keep_loaded_rules_when_vectorizing()

__all__ = [
    "BinaryThreshold",
    "CustomOp",
    "Report",
    "binary_threshold",
    "check",
    "clip_gradient",
    "compare_and_set",
    "custom_op",
    "guided_backprop",
    "original",
    "override",
    "reverse_gradient",
    "scale_gradient",
    "straight_through_round",
    "straight_through_sign",
    "with_overrides",
]
