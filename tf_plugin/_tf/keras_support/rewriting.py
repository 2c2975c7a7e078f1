"""Makes a call inside a trace, and then rewrites the ops that it added."""

from collections.abc import Callable, Iterable
from typing import Any

import keras
import tensorflow as tf

from tf_plugin._tf import graphs
from tf_plugin._tf.graphs.section import Rewriter
from tf_plugin._tf.keras_support.calls import tensors_kept_by


def rewritten_call(
    call: Callable[[], Any],
    arguments: Any,
    rewriters: Iterable[Rewriter],
    owner: Any,
    inlined: bool = True,
) -> Any:
    """Each rewriter sees what those before it made. `owner` may be a layer that keeps tensors."""
    graph = tf.compat.v1.get_default_graph()
    leaves = tf.nest.flatten(arguments, expand_composites=True)
    handles = [x.handle if isinstance(x, tf.Variable) else x for x in leaves]
    given = [graph.capture(x) for x in handles if isinstance(x, tf.Tensor)]
    first = graph.num_operations()
    outputs = call()
    leaves = tf.nest.flatten(outputs, expand_composites=True)
    olds = results = [x for x in leaves if tf.is_symbolic_tensor(x) and x.graph is graph]
    held = set()
    if inlined:
        # A cross-entropy finds the logits by looking at the op, unless Keras has noted them.
        plain = [x for x in results if not hasattr(x, "_keras_logits")]
        held |= {x.op for x in plain if x.op.type in ("Sigmoid", "Softmax")}
    attributes = tensors_kept_by(owner) if isinstance(owner, keras.Layer) else ()
    kept = [x for x in attributes if tf.is_symbolic_tensor(x)]
    for rewriter in rewriters:
        held |= {graphs.latest(x).op for x in kept}
        section = graphs.Section(graphs.ops_from(first), given, results, inlined, held)
        results = graphs.rewrite(section, rewriter)
    new_of = {id(old): new for old, new in zip(olds, results, strict=True) if new is not old}
    if not new_of:
        return outputs
    leaves = [new_of.get(id(leaf), leaf) for leaf in leaves]
    return tf.nest.pack_sequence_as(outputs, leaves, expand_composites=True)
