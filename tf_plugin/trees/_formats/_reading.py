"""Reads trees from text and files."""

import io
import itertools
import warnings
from collections.abc import Iterable, Iterator

import numpy as np

from tf_plugin import _checks
from tf_plugin.trees._data._forest import Forest, Tree, concatenate
from tf_plugin.trees._formats import _brackets, _conllu, _detection, _json
from tf_plugin.trees._formats._keys import Keys, field_names
from tf_plugin.trees._formats._paths import Files, Input, inputs_of
from tf_plugin.trees._formats._source import Source

_TREES_AT_ONCE = 256


def _checked(format: str | None) -> str | None:
    return None if format is None else _checks.choice("format", format, _detection.FORMATS)


def _forests(source: Source, format: str | None, keys: Keys) -> Iterator[Forest]:
    if not source.preview(1)[1]:
        return
    found = format or ("json" if keys.tree else _detection.detect(source))
    if found == "json" or (found == "py150" and not format and keys.shape_nodes):
        trees = _json.read(source, "json", keys)
    elif found == "py150" and not keys.shape_nodes:
        trees = _json.read(source, "py150", keys)
    elif found == "conllu" and not (keys.children or keys.tree):
        trees = _conllu.read(source, keys)
    elif not any(keys):
        yield from _brackets.read(source, found)
        return
    elif not format and found == "ptb" and not any(_brackets.read(source, found)):
        return  # A file without trees shows no format, so it fits any keys.
    else:
        shown = "sexp" if found == _brackets.LISTS else found
        raise ValueError(f"{source.name!r} has the format {shown!r}, which has no such keys")
    while forest := Forest(itertools.islice(trees, _TREES_AT_ONCE)):
        yield forest


class Stream:
    """Trees that are read from their files a part at a time, as `stream` returns them.

    Iterate over it to get `Tree`s, or pass it to `dataset`. Each pass reads the files again.

    Examples:
        >>> tf_plugin.trees.write(tf_plugin.trees.parse("(NN rain) (NN snow)"), "weather.mrg")
        >>> corpus = tf_plugin.trees.stream("weather.mrg")
        >>> [sum(1 for tree in corpus) for epoch in range(2)]
        [2, 2]
    """

    def __init__(self, inputs: list[Input], format: str | None, keys: Keys) -> None:
        self._inputs, self._format, self._keys = inputs, format, keys

    def __iter__(self) -> Iterator[Tree]:
        return itertools.chain.from_iterable(parts_of(self))


def is_repeatable(trees: Stream) -> bool:
    return all(each.repeatable for each in trees._inputs)


def parts_of(trees: Stream, rng: np.random.Generator | None = None) -> Iterator[Forest]:
    inputs = trees._inputs
    for each in inputs:
        each.check_readable()
    for index in rng.permutation(len(inputs)) if rng else range(len(inputs)):
        with inputs[index].open() as source:
            forest = None
            for forest in filter(None, _forests(source, trees._format, trees._keys)):
                yield forest
            if forest is None:
                warnings.warn(f"{source.name!r} holds no trees", stacklevel=2)


def stream(
    path: Files,
    format: str | None = None,
    *,
    encoding: str | None = None,
    tree_key: str | None = None,
    label_key: str | None = None,
    children_key: str | None = None,
    token_key: str | None = None,
    edge_key: str | None = None,
    fields: str | Iterable[str] = (),
) -> Stream:
    """Reads trees lazily, for a corpus that is larger than memory.

    Regular files are read again on each pass. A pipe or an open file gives one pass, and a second
    raises `io.UnsupportedOperation`. A broken file raises `ParseError` during the pass.

    Args:
        path: A path, a glob pattern, an open file, or a list of these, as for `read`.
        format: The name of a format, as for `read`. By default it is detected.
        encoding: The text encoding, if it is not UTF-8, UTF-16 or UTF-32.
        tree_key: The key that holds the tree in each JSON record, as for `read`.
        label_key: The JSON key or CoNLL-U column that holds a node's label.
        children_key: The JSON key that holds a node's children.
        token_key: The JSON key or CoNLL-U column that holds a node's token.
        edge_key: The JSON key or CoNLL-U column that holds a node's edge.
        fields: The names of other JSON keys or CoNLL-U columns, to keep as fields.

    Returns:
        A `Stream`. Iterate over it to get `Tree`s, or pass it to `dataset`.

    Raises:
        FileNotFoundError: If a path or pattern matches no file.

    Examples:
        >>> import io
        >>> [tree.tokens for tree in tf_plugin.trees.stream(io.StringIO("(NN rain) (NN snow)"))]
        [['rain'], ['snow']]
    """
    keys = Keys(label_key, children_key, token_key, edge_key, field_names(fields), tree_key)
    return Stream(inputs_of(path, encoding), _checked(format), keys)


def read(
    path: Files,
    format: str | None = None,
    *,
    encoding: str | None = None,
    tree_key: str | None = None,
    label_key: str | None = None,
    children_key: str | None = None,
    token_key: str | None = None,
    edge_key: str | None = None,
    fields: str | Iterable[str] = (),
) -> Forest:
    """Reads all the trees of one or more files, which may be gzipped.

    Args:
        path: A path, a glob pattern, an open text or binary file, or a list of these. A path may
            be that of a pipe. An open file is read from its current position, and is left open.
        format: `"ptb"`, `"brackets"`, `"sexp"`, `"tree-sitter"`, `"json"`, `"py150"` or `"conllu"`.
            By default, each file's format is detected. docs/tree-files.md describes them.
        encoding: The text encoding, if it is not UTF-8, UTF-16 or UTF-32.
        tree_key: For JSON records such as `{"label": 1, "ast": {...}}`, the key that holds the
            tree. A record's other keys may be named in `fields`.
        label_key: The JSON key or CoNLL-U column that holds a node's label. The defaults are
            `"label"` and `"deprel"`.
        children_key: The JSON key that holds a node's children. The default is `"children"`.
        token_key: The JSON key or CoNLL-U column that holds a node's token. The defaults are
            `"token"` and `"form"`.
        edge_key: The JSON key or CoNLL-U column that holds a node's edge. The defaults are
            `"edge"` and `"deprel"`.
        fields: The names of other JSON keys or CoNLL-U columns, to keep as fields.

    Returns:
        A `Forest` of the trees, in order. A file that holds none causes a warning.

    Raises:
        ParseError: If a file is broken, or its format cannot be detected.
        FileNotFoundError: If a path or pattern matches no file.
        ValueError: If a key is given for a format that has no such key.

    Examples:
        >>> import pathlib
        >>> _ = pathlib.Path("train.mrg").write_text("(NP (DT the) (NN dog)) (NN rain)")
        >>> tf_plugin.trees.read("*.mrg")
        <Forest of 2 trees, 4 nodes>
    """
    keys = Keys(label_key, children_key, token_key, edge_key, field_names(fields), tree_key)
    return concatenate([*parts_of(Stream(inputs_of(path, encoding), _checked(format), keys))])


def parse(
    text: str,
    format: str | None = None,
    *,
    tree_key: str | None = None,
    label_key: str | None = None,
    children_key: str | None = None,
    token_key: str | None = None,
    edge_key: str | None = None,
    fields: str | Iterable[str] = (),
) -> Forest:
    """Reads trees from a string.

    Args:
        text: The text of any number of trees.
        format: The name of a format, as for `read`. By default it is detected.
        tree_key: The key that holds the tree in each JSON record, as for `read`.
        label_key: The JSON key or CoNLL-U column that holds a node's label.
        children_key: The JSON key that holds a node's children.
        token_key: The JSON key or CoNLL-U column that holds a node's token.
        edge_key: The JSON key or CoNLL-U column that holds a node's edge.
        fields: The names of other JSON keys or CoNLL-U columns, to keep as fields.

    Returns:
        A `Forest` of the trees, in order.

    Raises:
        ParseError: If the text is broken, or its format cannot be detected.

    Examples:
        >>> tree = tf_plugin.trees.parse("(NP (DT the) (NN dog))")[0]
        >>> tree.labels, tree.tokens
        (['NP', 'DT', 'NN'], ['', 'the', 'dog'])
    """
    if not isinstance(text, str):
        raise TypeError(f"`text` must be a string; got {type(text).__name__}. For files, use read")
    keys = Keys(label_key, children_key, token_key, edge_key, field_names(fields), tree_key)
    return concatenate(_forests(Source("<text>", io.StringIO(text)), _checked(format), keys))
