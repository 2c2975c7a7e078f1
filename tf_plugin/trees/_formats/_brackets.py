"""Reads trees in brackets: the Penn Treebank's, s-expressions and tree-sitter's."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tf_plugin import _native
from tf_plugin.trees._data._forest import Array, Forest, assemble
from tf_plugin.trees._formats._source import Place, Source

FORMATS = "ptb", "brackets", "sexp", "tree-sitter"
# "brackets" or "sexp", which agree until a tree has a quote, a comment or an escaped bracket.
LISTS = "lists"
# Both can be read, and a quote would take in nodes.
_EITHER = "either"

_NESTED = re.compile(r"\([^\s()]*\s*\(")


class _Parsed(NamedTuple):
    parents: Array
    sizes: Array
    labels: Array  # These three are indices into `symbols`.
    tokens: Array
    edges: Array
    symbols: list[str]
    used: int  # In bytes.


def _parse(data: bytes, format: str, final: bool) -> _Parsed:
    """Raises ValueError(cause, offset)."""
    return _Parsed(*_native.libraries.core.parse_brackets(data, format, final))


def _attempt(text: str, format: str, final: bool = False) -> _Parsed | None:
    try:
        return _parse(text.encode(), format, final)
    except ValueError:
        return None


def _words(parsed: _Parsed) -> list[str]:
    return [parsed.symbols[symbol] for symbol in np.union1d(parsed.labels, parsed.tokens)]


def has_brackets_in_words(sample: str, final: bool) -> bool:
    """Whether the text is a treebank that has words such as the one in (SYM \\()."""
    parsed = _attempt(sample, "ptb", final)
    return parsed is not None and any("(" in word or ")" in word for word in _words(parsed))


def _spans_nodes(atom: str) -> bool:
    """Whether it closes a bracket that it did not open, and then opens another."""
    depth = 0
    for bracket in re.findall(r"[()]", atom):
        if bracket == "(" and depth < 0:
            return True
        depth += 1 if bracket == "(" else -1
    return False


def kind_of_lists(text: str, final: bool = False) -> str:
    """Tells "brackets" from "sexp", or gives LISTS if its trees are the same in both."""
    try:
        plain = _parse(data := text.encode(), "brackets", final)
    except ValueError as error:
        cause, offset = error.args
        # As s-expressions, a prefix such as #12 would become a tree of its own.
        return "brackets" if "would be skipped" in cause and data[offset] != ord(";") else "sexp"
    words = _words(plain)
    if not re.search(r'[";()]|#\|', " ".join(words)):
        return LISTS
    quoted = _attempt(text, "sexp", final)
    sexp = _EITHER if quoted and any(map(_spans_nodes, _words(quoted))) else "sexp"
    if any("(" in word or ")" in word for word in words) and '"' not in text:
        return "brackets"
    # In a treebank, a quote or a semicolon is a word of its own, and the last of its node.
    if any('"' in word and word != '"' for word in words):
        return sexp
    if re.search(r"[( ];(?: ;)?\)", text):
        return sexp if quoted and len(quoted.sizes) >= len(plain.sizes) else "brackets"
    swallows = quoted is None or any(re.match(r"\).*\(", word, re.S) for word in _words(quoted))
    # Some have a word and its lemma in every leaf, so that (F " ") is not a quoted space.
    leaves = re.findall(r"\(([^()]*)\)", text)
    lemmas = len(leaves) > 1 and all(len(leaf.split()) == 3 for leaf in leaves)
    ends_nodes = '"' in words and not re.search(r'"(?!\)| "\))', text)
    return "brackets" if ends_nodes and (swallows or lemmas) else sexp


def read(source: Source, format: str) -> Iterator[Forest]:
    pending, place, wanted, count = "", Place(), 0, 0
    piece = next(source.pieces, None)
    while piece:
        pending += piece.text
        # Looking ahead tells whether this text is the last.
        piece = next(source.pieces, None)
        if piece and len(pending) < wanted:
            continue
        if format == LISTS:
            format = kind_of_lists(pending, not piece)
        if format == _EITHER:
            raise source.error(
                *place.after(pending[: pending.find('"')]),
                'a quote spans several nodes. Pass format="brackets" if quotes are ordinary '
                'characters, or format="sexp" if they mark strings',
            )
        data = pending.encode()
        try:
            parsed = _parse(data, "brackets" if format == LISTS else format, not piece)
        except ValueError as error:
            cause, offset = error.args
            if format == "sexp" and _attempt(pending, "brackets", not piece):
                cause += '. If quotes and semicolons are meant as words, pass format="brackets"'
            raise source.error(*place.after(data[:offset].decode()), cause) from None
        count += len(parsed.sizes)
        if not (piece or count) and (hidden := _NESTED.search(pending)):
            cause = "this seems to be a tree, but it is in a comment, and there is no other"
            raise source.error(*place.after(pending[: hidden.start()]), cause)
        symbols = np.array(parsed.symbols, object)
        strings = symbols[parsed.labels], symbols[parsed.tokens], symbols[parsed.edges]
        yield assemble(parsed.parents, parsed.sizes, strings, {}, {})
        if not piece:
            return
        rest = data[parsed.used :].decode()
        # The position is counted back from the end, so that lines are not counted twice.
        done = len(pending) - len(rest)
        last_break = pending.rfind("\n", 0, done)
        column = place.column + done if last_break < 0 else done - last_break
        place = Place(piece.line - rest.count("\n"), column)
        # Doubling keeps the time linear for a tree that spans many pieces.
        pending, wanted = rest, 2 * len(rest)
