"""Reads trees from text and files."""

import itertools
from collections.abc import Iterator

import numpy as np

from tf_plugin import _checks
from tf_plugin.trees._data._forest import Forest, Tree, concatenate
from tf_plugin.trees._files import _brackets, _conllu, _detect, _json, _source
from tf_plugin.trees._files._inputs import Files, Input, inputs_of

_TREES_AT_ONCE = 256


def _forests(source: _source.Source, format: str | None, keys: _json.Keys) -> Iterator[Forest]:
    if format is None:
        format = _detect.detect(source)
        format = "json" if format == "py150" and any(keys) else format
    _checks.choice("format", format, _detect.FORMATS)
    if format != "json" and (keys.children or (format != "conllu" and any(keys))):
        raise ValueError(f"{source.name!r} has the format {format!r}, which has no such keys")
    if format in _brackets.FORMATS:
        yield from _brackets.read(source, format)
        return
    if format == "conllu":
        trees = _conllu.read(source, keys.label, keys.token)
    else:
        trees = _json.read_py150(source) if format == "py150" else _json.read_nested(source, keys)
    while forest := Forest(itertools.islice(trees, _TREES_AT_ONCE)):
        yield forest


class Stream:
    """Trees in files that are read afresh, a part at a time, on each pass. Made by `stream`."""

    def __init__(self, inputs: list[Input], format: str | None, keys: _json.Keys) -> None:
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
            yield from _forests(source, trees._format, trees._keys)


def stream(
    path: Files,
    format: str | None = None,
    *,
    encoding: str | None = None,
    label_key: str | None = None,
    children_key: str | None = None,
    token_key: str | None = None,
) -> Stream:
    """As `read`, for a corpus larger than memory. Iterate over it, or pass it to `dataset`.

    A pipe or an open file gives one pass, and a second raises `io.UnsupportedOperation`.

    Args:
        path, format, encoding, label_key, children_key, token_key: As for `read`.

    Returns:
        An iterable of `Tree`s.

    >>> import io
    >>> [tree.tokens for tree in stream(io.StringIO("(NN rain) (NN snow)"))]
    [['rain'], ['snow']]
    """
    if format is not None:
        _checks.choice("format", format, _detect.FORMATS)
    return Stream(inputs_of(path, encoding), format, _json.Keys(label_key, children_key, token_key))


def read(
    path: Files,
    format: str | None = None,
    *,
    encoding: str | None = None,
    label_key: str | None = None,
    children_key: str | None = None,
    token_key: str | None = None,
) -> Forest:
    """Reads every tree of a file, in one pass. Files may be gzipped.

    Args:
        path: A path, which may be a pipe's, a glob pattern, an open text or binary file, or a list
            of these. An open file is read from where it stands, and is left open.
        format: "ptb", "sexp", "tree-sitter", "json", "py150" or "conllu". By default each file's
            format is detected.
        encoding: Needed only for text that is not UTF-8, UTF-16 or UTF-32.
        label_key, children_key, token_key: For "json", the keys of a node. For "conllu", the
            columns to take labels and tokens from.

    Returns:
        The trees, in order.

    Raises:
        ParseError: With the file, line, column and cause.

    >>> import io
    >>> read(io.BytesIO(b"(NP (DT the) (NN dog))"))
    <Forest of 1 trees, 3 nodes>
    """
    keys = {"label_key": label_key, "children_key": children_key, "token_key": token_key}
    return concatenate(filter(None, parts_of(stream(path, format, encoding=encoding, **keys))))


def parse(
    text: str,
    format: str | None = None,
    *,
    label_key: str | None = None,
    children_key: str | None = None,
    token_key: str | None = None,
) -> Forest:
    """As `read`, from a string.

    >>> parse("(NP (DT the) (NN dog))")[0].tokens
    ['', 'the', 'dog']
    """
    if not isinstance(text, str):
        raise TypeError(f"`text` must be a string; got {type(text).__name__}. For files, use read")
    keys = _json.Keys(label_key, children_key, token_key)
    return concatenate(_forests(_source.of_text(text), format, keys))
