"""Reads trees from strings inside a graph."""

from typing import Any

import tensorflow as tf

from tf_plugin import _checks, _native
from tf_plugin._tf import graphs
from tf_plugin.trees._formats import _brackets

_DECODE = _native.NativeOp("DecodeTrees", on_the_host=True, reads_text=True)
_FORMATS = *_brackets.FORMATS, "json", "py150"


def _named_keys(format: str, **keys: str | None) -> dict[str, str]:
    named = {name: key for name, key in keys.items() if key is not None}
    for name, key in named.items():
        if not isinstance(key, str):
            raise TypeError(f"`{name}` must be a string; got {key!r}")
        if format != "json" and (format != "py150" or name not in ("tree_key", "edge_key")):
            raise ValueError(f"The format {format!r} has no `{name}`")
    return named


def decode(
    strings: Any,
    format: str = "ptb",
    *,
    edges: bool = False,
    tree_key: str | None = None,
    label_key: str | None = None,
    children_key: str | None = None,
    token_key: str | None = None,
    edge_key: str | None = None,
) -> dict[str, Any]:
    """Parses trees in brackets or JSON with a TensorFlow op, for `tf.data` and for served models.

    Each string is read as `parse` would read it, and must hold exactly one tree. The op runs on the
    CPU. It has no portable form, and XLA cannot compile it.

    Args:
        strings: A string tensor of UTF-8 text, usually with shape `[trees]`.
        format: `"ptb"`, `"brackets"`, `"sexp"`, `"tree-sitter"`, `"json"` or `"py150"`. It is
            never detected.
        edges: Whether to return `"edges"` too. Only `"tree-sitter"` and JSON have any.
        tree_key: The key that holds the tree, if each string is a JSON record.
        label_key: The JSON key that holds a node's label, as for `read`.
        children_key: The JSON key that holds a node's children.
        token_key: The JSON key that holds a node's token.
        edge_key: The JSON key that holds a node's edge.

    Returns:
        A dict of `"parents"`, `"labels"` and `"tokens"`. Each is a ragged tensor with the shape of
        `strings` and then an axis of nodes, or for a scalar string an ordinary vector. Parents are
        int32, and numbered within each tree. See `flat_parents`.

    Raises:
        tf.errors.InvalidArgumentError: If a string is broken. The message gives the first such
            string's index among the flattened `strings`, and the line and column of the fault.
        ValueError: Inside `tf_plugin.portable()`, in a function that XLA compiles, or if a key is
            given for a format that has no such key.

    Examples:
        >>> batch = tf_plugin.trees.decode(["(NP (DT the) (NN dog))", "(NN rain)"], "ptb")
        >>> batch["parents"].to_list(), batch["tokens"].to_list()
        ([[-1, 0, 0], [-1]], [[b'', b'the', b'dog'], [b'rain']])
        >>> record = '{"label": 1, "ast": {"label": "Not", "children": ["x"]}}'
        >>> tf_plugin.trees.decode([record], "json", tree_key="ast")["labels"].to_list()
        [[b'Not', b'']]
    """
    _checks.choice("format", format, _FORMATS)
    keys = _named_keys(
        format,
        tree_key=tree_key,
        label_key=label_key,
        children_key=children_key,
        token_key=token_key,
        edge_key=edge_key,
    )
    names = ["parents", "labels", "tokens"] + ["edges"] * _checks.flag("edges", edges)
    if _native.portable_only():
        raise ValueError(
            "trees.decode has no portable form. Export a model that takes text with the plugin, "
            "or export one that takes tokens and parents, and let its callers parse the text"
        )
    if graphs.tracing_for_xla():
        raise ValueError("XLA cannot take strings. Call trees.decode outside the compiled function")
    strings = tf.convert_to_tensor(strings, dtype_hint=tf.string)
    if strings.dtype != tf.string:
        raise TypeError(f"`strings` must be strings; got {strings.dtype.name}")
    rank = 1 if strings.shape.rank is None else strings.shape.rank
    flat = strings if rank == 1 else tf.reshape(strings, [-1])
    splits, *columns = _DECODE(flat, format=format, **keys)

    def shaped(nodes: tf.Tensor) -> Any:
        if rank == 0:
            return nodes
        rows = tf.RaggedTensor.from_row_splits(nodes, splits, validate=False)
        for axis in range(rank - 1, 0, -1):
            shape = tf.shape(strings, tf.int64)
            rows = tf.RaggedTensor.from_uniform_row_length(
                rows, shape[axis], tf.reduce_prod(shape[:axis]), validate=False
            )
        return rows

    return dict(zip(names, map(shaped, columns), strict=False))


def flat_parents(parents: tf.RaggedTensor) -> tf.Tensor:
    """Numbers ragged parents through the whole batch, as the layers take them in the flat layout.

    Args:
        parents: A ragged tensor with a row for each tree, as `decode` gives.

    Returns:
        An int32 vector, whose nodes are in the order of `parents.flat_values`.

    Raises:
        TypeError: If `parents` is not ragged.

    Examples:
        >>> batch = tf_plugin.trees.decode(["(NN rain)", "(NP (DT the) (NN dog))"])
        >>> tf_plugin.trees.flat_parents(batch["parents"]).numpy().tolist()
        [-1, -1, 1, 1]
    """
    if not isinstance(parents, tf.RaggedTensor):
        raise TypeError(f"`parents` must be a ragged tensor; got {type(parents).__name__}")
    own, splits = tf.saturate_cast(parents.flat_values, tf.int32), parents.nested_row_splits[-1]
    starts = tf.gather(tf.cast(splits, tf.int32), tf.ragged.row_splits_to_segment_ids(splits))
    return tf.where(own < 0, own, own + starts)
