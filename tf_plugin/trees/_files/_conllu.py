"""Dependency trees in CoNLL-U. A node is a word, and nodes keep the order of the sentence."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELD_PARSERS, DEFAULT_FIELDS, parse_line

from tf_plugin import _checks
from tf_plugin.trees._data._forest import Tree
from tf_plugin.trees._files._source import Source

_HEAD = DEFAULT_FIELDS.index("head")
# The other columns stay as they are written.
_PARSERS = {
    name: DEFAULT_FIELD_PARSERS[name] if name in ("id", "head") else lambda line, i: line[i]
    for name in DEFAULT_FIELDS
}
_TEXT_COLUMNS = [name for name in DEFAULT_FIELDS if name not in ("id", "head")]


def _sentence(source: Source, rows: list[tuple[int, str]], label: str, token: str) -> Tree:
    words: list[dict[str, Any]] = []
    places = []
    for number, row in rows:
        columns = row.split("\t")
        if len(columns) != len(DEFAULT_FIELDS):
            cause = f"expected 10 columns between tabs; got {len(columns)}"
            raise source.error(number, 1, cause)
        head_column = sum(map(len, columns[:_HEAD])) + _HEAD + 1
        # The library would take two spaces for a tab, and shift the columns.
        if 0 <= (spaces := row.find("  ")) < row.rindex("\t"):
            raise source.error(number, spaces + 1, "a column cannot hold two spaces in a row")
        try:
            word: dict[str, Any] = parse_line(row, DEFAULT_FIELDS, _PARSERS)
        except ParseException as error:
            raise source.error(
                number, head_column if "'head'" in str(error) else 1, str(error)
            ) from None
        if isinstance(word["id"], tuple):  # A multiword range or an empty node.
            continue
        if word["id"] != len(words) + 1:
            raise source.error(number, 1, f"expected word {len(words) + 1}; got {columns[0]!r}")
        words.append(word)
        places.append((number, head_column))

    for word, place in zip(words, places, strict=True):
        if word["head"] is None or not 0 <= word["head"] <= len(words):
            raise source.error(*place, f"HEAD must be from 0 to {len(words)}; got {word['head']}")
    if not words:
        raise source.error(rows[0][0], 1, "this sentence has no words")
    labels = ["" if word[label] == "_" else word[label] for word in words]
    try:
        return Tree([word["head"] - 1 for word in words], labels, [word[token] for word in words])
    except ValueError as error:
        cause = f"this sentence is not a tree (word 1 is node 0): {error}"
        raise source.error(rows[0][0], 1, cause) from None


def read(source: Source, label_key: str | None, token_key: str | None) -> Iterator[Tree]:
    label = _checks.choice("label_key", label_key or "deprel", _TEXT_COLUMNS)
    token = _checks.choice("token_key", token_key or "form", _TEXT_COLUMNS)
    lines = enumerate(source.lines(), 1)
    for filled, block in itertools.groupby(lines, lambda line: bool(line[1].strip())):
        if filled and (rows := [line for line in block if not line[1].startswith("#")]):
            yield _sentence(source, rows, label, token)


def unparse(tree: Tree) -> str:
    rows = []
    for node, (label, token) in enumerate(zip(tree.labels, tree.tokens, strict=True)):
        if not token or label == "_" or re.search(r"[\t\n\r]|  ", f"{label}|{token}"):
            raise ValueError(
                f"node {node}: a word needs a token, and no column can hold a tab, a line break "
                f"or two spaces; got label {label!r} and token {token!r}"
            )
        head = tree.parents[node] + 1
        rows.append(f"{node + 1}\t{token}\t_\t_\t_\t_\t{head}\t{label or '_'}\t_\t_\n")
    return "".join(rows) + "\n"
