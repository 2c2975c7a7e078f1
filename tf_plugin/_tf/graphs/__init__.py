"""Reads and rewrites traced functions, and tells what TensorFlow is doing on this thread."""

from tf_plugin._tf.graphs.assertions import after, require, require_sizes
from tf_plugin._tf.graphs.in_place import latest, ops_from, rewrite
from tf_plugin._tf.graphs.interceptor import current as current_interceptor
from tf_plugin._tf.graphs.interceptor import suspended as not_intercepting
from tf_plugin._tf.graphs.markers import attach_gradient
from tf_plugin._tf.graphs.op_view import (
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
from tf_plugin._tf.graphs.order import in_order, sources_of
from tf_plugin._tf.graphs.rebuild import CALLS, CONTROL_FLOW, called_graph
from tf_plugin._tf.graphs.recipes import has_effects, recipe_of
from tf_plugin._tf.graphs.section import Replacement, Section, whole
from tf_plugin._tf.graphs.state import (
    autographed,
    converting,
    enclosing_graphs,
    exporting,
    forbid_export,
    forget_kernels,
    frames,
    is_called_from,
    is_module,
    is_tracing,
    needs_gradient,
    recording,
    run_unrecorded,
    tape_is_recording,
    tracing_for_xla,
    variables_in_trace,
)

__all__ = [
    "CALLS",
    "CONTROL_FLOW",
    "Op",
    "Replacement",
    "Section",
    "after",
    "attach_gradient",
    "autographed",
    "called_graph",
    "converting",
    "current_interceptor",
    "enclosing_graphs",
    "exporting",
    "forbid_export",
    "forget_kernels",
    "frames",
    "has_effects",
    "has_own_gradient",
    "in_order",
    "is_called_from",
    "is_differentiable",
    "is_module",
    "is_op_type",
    "is_tracing",
    "keeps_plain_derivative",
    "latest",
    "needs_gradient",
    "not_intercepting",
    "op_types",
    "ops_from",
    "recipe_of",
    "recording",
    "registered_gradient",
    "require",
    "require_sizes",
    "rewrite",
    "run_unrecorded",
    "scoped_name",
    "sources_of",
    "tape_is_recording",
    "tracing_for_xla",
    "variables_in_trace",
    "whole",
    "with_tensors",
]
