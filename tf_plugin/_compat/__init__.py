"""Every private TensorFlow or Keras name that the package uses."""

from tf_plugin._compat.environment import (
    LEGACY_KERAS,
    CheckedLayer,
    check_environment,
    is_from_legacy_keras,
)
from tf_plugin._compat.graph_optimizer import GraphOptimizer, export_to_v1_train
from tf_plugin._compat.interception import Interception
from tf_plugin._compat.interceptor import current as current_interceptor
from tf_plugin._compat.interceptor import suspended as not_intercepting
from tf_plugin._compat.keras_activations import activation_patches
from tf_plugin._compat.keras_calls import NOTES, diverted_losses, in_stateless_call, settings_of
from tf_plugin._compat.keras_internals import (
    JointOptimizer,
    allow_uneven_replicas,
    keras_is_choosing_jit,
    set_mask,
)
from tf_plugin._compat.keras_names import rename_where_names_clash
from tf_plugin._compat.keras_proxy import ProxyModel, innermost
from tf_plugin._compat.markers import attach_gradient
from tf_plugin._compat.op_view import (
    Op,
    has_own_gradient,
    is_differentiable,
    is_op_type,
    keeps_plain_derivative,
    op_types,
    registered_gradient,
    scoped_name,
    with_tensors,
)
from tf_plugin._compat.order import in_order
from tf_plugin._compat.patches import SharedPatches
from tf_plugin._compat.placement import (
    accelerator_type,
    caller_device_type,
    determinism_required,
    device_type,
    has_kernel,
    scope_device,
    trace_apart_for_the_cpu,
)
from tf_plugin._compat.rebuild import CALLS, CONTROL_FLOW, Replacement, call_copy, rewrite
from tf_plugin._compat.seeds import AtomicSeedGenerator
from tf_plugin._compat.stock_gradients import replace_image_op_gradient
from tf_plugin._compat.tensorflow_internals import (
    Batched,
    autographed,
    exporting,
    forbid_export,
    forget_kernels,
    is_module,
    needs_gradient,
    register_vectorizer,
    run_unrecorded,
    tape_is_recording,
    tracing_for_xla,
    variables_in_trace,
)

__all__ = [
    "CALLS",
    "CONTROL_FLOW",
    "LEGACY_KERAS",
    "NOTES",
    "AtomicSeedGenerator",
    "Batched",
    "CheckedLayer",
    "GraphOptimizer",
    "Interception",
    "JointOptimizer",
    "Op",
    "ProxyModel",
    "Replacement",
    "SharedPatches",
    "accelerator_type",
    "activation_patches",
    "allow_uneven_replicas",
    "attach_gradient",
    "autographed",
    "call_copy",
    "caller_device_type",
    "check_environment",
    "current_interceptor",
    "determinism_required",
    "device_type",
    "diverted_losses",
    "export_to_v1_train",
    "exporting",
    "forbid_export",
    "forget_kernels",
    "has_kernel",
    "has_own_gradient",
    "in_order",
    "in_stateless_call",
    "innermost",
    "is_differentiable",
    "is_from_legacy_keras",
    "is_module",
    "is_op_type",
    "keeps_plain_derivative",
    "keras_is_choosing_jit",
    "needs_gradient",
    "not_intercepting",
    "op_types",
    "register_vectorizer",
    "registered_gradient",
    "rename_where_names_clash",
    "replace_image_op_gradient",
    "rewrite",
    "run_unrecorded",
    "scope_device",
    "scoped_name",
    "set_mask",
    "settings_of",
    "tape_is_recording",
    "trace_apart_for_the_cpu",
    "tracing_for_xla",
    "variables_in_trace",
    "with_tensors",
]
