"""Writes a tree in one of the bracket formats."""

import re

from tf_plugin.trees._data._forest import Tree, children_of, walk

_WORD = re.compile(r"[^ \t-\r()]+")
_BARE_ATOM = re.compile(r'(?!#\|)[^\0- ()";]+')
_FIELD = re.compile(r"\w+")
_TYPE = re.compile(r"""(?!["'\[])[^ \t-\r()]+""")
_ESCAPES = {**{code: f"\\{code:03}" for code in range(32)}, 10: "\\n", 34: '\\"', 92: "\\\\"}


def _quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def _atom(text: str) -> str:
    return text if _BARE_ATOM.fullmatch(text) else _quoted(text)


def _plain(word: str) -> str:
    if not _WORD.fullmatch(word):
        raise ValueError(f"{word!r} has a space or a bracket")
    return word


def _open_treebank(label: str, token: str, children: list[int]) -> str:
    if token and children:
        raise ValueError("only a leaf can have a token")
    if not label and not children:
        raise ValueError("a leaf needs a label")
    opening = f"({label and _plain(label)}"
    return f"{opening} {_plain(token)}" if token else opening


def _open_tree_sitter(label: str, token: str) -> str:
    if not _TYPE.fullmatch(label):
        raise ValueError(f"{label!r} is not a node type")
    if token and (label not in ("MISSING", "UNEXPECTED") or re.search(r'."[\s)]|\r', token, re.S)):
        raise ValueError(f"there is no place for the token {token!r}")
    return f'({label} "{token}"' if token else f"({label}"


def _open_list(tree: Tree, node: int, children: list[int], format: str) -> str:
    label, token, is_root = tree.labels[node], tree.tokens[node], tree.parents[node] < 0
    if token and (label or children):
        raise ValueError("an atom can have no label or children")
    if format == "brackets" and not label and (is_root if token else not children):
        raise ValueError("a node without children needs a label, or a token and a parent")
    spell = _atom if format == "sexp" else _plain
    if token:
        # Outside any list, a bare word could be taken for a title or a comment.
        return _quoted(token) if is_root else spell(token)
    # An empty label is written out if the first child would otherwise be read as the label.
    return f"({spell(label)}" if label or (children and tree.tokens[children[0]]) else "("


def unparse(tree: Tree, format: str) -> str:
    children, parts = children_of(tree), [""]
    for node, entering in walk(children):
        label, token = tree.labels[node], tree.tokens[node]
        if not entering:
            parts.append("" if format in ("sexp", "brackets") and token else ")")
            continue
        try:
            if format == "ptb":
                opening = _open_treebank(label, token, children[node])
            elif format == "tree-sitter":
                opening = _open_tree_sitter(label, token)
                if edge := tree.edges[node]:
                    if tree.parents[node] < 0:
                        raise ValueError(f"a root cannot have the edge {edge!r}")
                    if not _FIELD.fullmatch(edge):
                        raise ValueError(f"the edge {edge!r} is not a field name")
                    opening = f"{edge}: {opening}"
            else:
                opening = _open_list(tree, node, children[node], format)
        except ValueError as error:
            raise ValueError(f"node {node}: {error}") from None
        parts.append(opening if len(parts) == 1 or parts[-1] == "(" else f" {opening}")
    root = children[-1][0]
    # The reader drops one unlabelled outer bracket.
    wrapped = format == "ptb" and not tree.labels[root] and len(children[root]) == 1
    return f"({''.join(parts)})\n" if wrapped else "".join(parts) + "\n"
