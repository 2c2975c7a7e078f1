"""Trees in brackets: the Penn Treebank's, s-expressions and tree-sitter's."""

import re
from collections.abc import Iterator

import numpy as np

from tf_plugin import _native
from tf_plugin.trees._data._forest import Forest, Tree, assemble, children_of, walk
from tf_plugin.trees._files._source import Place, Source

FORMATS = "ptb", "sexp", "tree-sitter"

_WORD = re.compile(r"[^ \t-\r()]+")
_BARE_ATOM = re.compile(r'(?!#\|)[^\0- ()";]+')
_TYPE = re.compile(r"""(?!["'\[])[^ \t-\r()]+""")
_ESCAPES = {**{code: f"\\{code:03}" for code in range(32)}, 10: "\\n", 34: '\\"', 92: "\\\\"}


def read(source: Source, format: str) -> Iterator[Forest]:
    pending, place, wanted = "", Place(), 0
    while True:
        piece = next(source.pieces, None)
        pending += piece.text if piece else ""
        if piece and len(pending) < wanted:
            continue
        data = pending.encode()
        try:
            parents, sizes, labels, tokens, symbols, used = _native.libraries.core.parse_brackets(
                data, format, not piece
            )
        except ValueError as error:
            cause, offset = error.args
            raise source.error(*place.after(data[:offset].decode()), cause) from None
        strings = np.array(symbols, object)
        yield assemble(parents, sizes, strings[labels], strings[tokens])
        if not piece:
            return
        rest = data[used:].decode()
        # The position is counted back from the end, so that lines are not counted twice.
        done = len(pending) - len(rest)
        last_break = pending.rfind("\n", 0, done)
        column = place.column + done if last_break < 0 else done - last_break
        place = Place(piece.end_line - rest.count("\n"), column)
        # Doubling keeps the time linear for a tree that spans many pieces.
        pending, wanted = rest, 2 * len(rest)


def _atom(text: str) -> str:
    return text if _BARE_ATOM.fullmatch(text) else f'"{text.translate(_ESCAPES)}"'


def _open_treebank(label: str, token: str, children: list[int]) -> str:
    if token and children:
        raise ValueError("only a leaf can have a token")
    if not label and not children:
        raise ValueError("a leaf needs a label")
    for word in filter(None, (label, token)):
        if not _WORD.fullmatch(word):
            raise ValueError(f"{word!r} has a space or a bracket")
    return f"({label} {token}" if token else f"({label}"


def _open_tree_sitter(label: str, token: str) -> str:
    if not _TYPE.fullmatch(label):
        raise ValueError(f"{label!r} is not a node type")
    if token and (label not in ("MISSING", "UNEXPECTED") or re.search(r'."[\s)]|\r', token, re.S)):
        raise ValueError(f"there is no place for the token {token!r}")
    return f'({label} "{token}"' if token else f"({label}"


def _open_list(tree: Tree, node: int, children: list[int]) -> str:
    label, token = tree.labels[node], tree.tokens[node]
    if token and (label or children):
        raise ValueError("an atom can have no label or children")
    if token:
        return _atom(token)
    # An empty label is written out if the first child would otherwise be read as the label.
    return f"({_atom(label)}" if label or (children and tree.tokens[children[0]]) else "("


def unparse(tree: Tree, format: str) -> str:
    children, parts = children_of(tree), [""]
    for node, entering in walk(children):
        label, token = tree.labels[node], tree.tokens[node]
        if not entering:
            parts.append("" if format == "sexp" and token else ")")
            continue
        try:
            if format == "ptb":
                opening = _open_treebank(label, token, children[node])
            elif format == "sexp":
                opening = _open_list(tree, node, children[node])
            else:
                opening = _open_tree_sitter(label, token)
        except ValueError as error:
            raise ValueError(f"node {node}: {error}") from None
        parts.append(opening if len(parts) == 1 or parts[-1] == "(" else f" {opening}")
    root = children[-1][0]
    # The reader drops one unlabelled outer bracket.
    wrapped = format == "ptb" and not tree.labels[root] and len(children[root]) == 1
    return f"({''.join(parts)})\n" if wrapped else "".join(parts) + "\n"
