"""Reads trees from text and files."""

import errno
import glob
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from tf_plugin import _checks
from tf_plugin.trees import _brackets, _conllu, _detect, _json, _source
from tf_plugin.trees._forest import Forest, Tree, concatenate

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_TREES_AT_ONCE = 256


def _files(paths: Paths) -> list[Path]:
    files = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        name = os.path.expanduser(path)
        found = [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
        if not found:
            raise FileNotFoundError(errno.ENOENT, "No file has this name or pattern", name)
        if os.path.isdir(name):
            raise IsADirectoryError(errno.EISDIR, "Give a pattern for the files in it", name)
        files += [Path(match) for match in found if not os.path.isdir(match)]
    if not files:
        raise ValueError(f"`path` names no file; got {paths!r}")
    return files


def _forests(source: _source.Source, format: str | None, keys: _json.Keys) -> Iterator[Forest]:
    if format is None:
        format = _detect.detect(source)
        format = "json" if format == "py150" and any(keys) else format
    _checks.choice("format", format, _detect.FORMATS)
    if format != "json" and (keys.children or (format != "conllu" and any(keys))):
        raise ValueError(f"{source.name} has the format {format!r}, which has no such keys")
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

    def __init__(self, sources: list[_source.Source], format: str | None, keys: _json.Keys) -> None:
        self._sources, self._format, self._keys = sources, format, keys

    def __iter__(self) -> Iterator[Tree]:
        return itertools.chain.from_iterable(parts_of(self))


def parts_of(trees: Stream, rng: np.random.Generator | None = None) -> Iterator[Forest]:
    sources = trees._sources
    for index in rng.permutation(len(sources)) if rng else range(len(sources)):
        yield from _forests(sources[index], trees._format, trees._keys)


def stream(
    path: Paths,
    format: str | None = None,
    *,
    encoding: str | None = None,
    label_key: str | None = None,
    children_key: str | None = None,
    token_key: str | None = None,
) -> Stream:
    """As `read`, for a corpus larger than memory. Iterate over it, or pass it to `dataset`."""
    if format is not None:
        _checks.choice("format", format, _detect.FORMATS)
    sources = [_source.of_file(file, encoding) for file in _files(path)]
    return Stream(sources, format, _json.Keys(label_key, children_key, token_key))


def read(
    path: Paths,
    format: str | None = None,
    *,
    encoding: str | None = None,
    label_key: str | None = None,
    children_key: str | None = None,
    token_key: str | None = None,
) -> Forest:
    """Reads every tree of a file, a glob pattern or a list of either. Files may be gzipped.

    Args:
        format: "ptb", "sexp", "tree-sitter", "json", "py150" or "conllu". By default each file's
            format is detected.
        encoding: Needed only for text that is not UTF-8, UTF-16 or UTF-32.
        label_key, children_key, token_key: For "json", the keys of a node. For "conllu", the
            columns to take labels and tokens from.

    Raises:
        ParseError: With the file, line, column and cause.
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
