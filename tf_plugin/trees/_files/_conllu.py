"""Dependency trees in CoNLL-U and its relatives. A node is a word, in the order of the sentence."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELDS, parse_id_value, parse_int_value

from tf_plugin import _checks
from tf_plugin.trees._data._forest import Tree
from tf_plugin.trees._files._keys import Keys
from tf_plugin.trees._files._source import MARK, Source

Columns = tuple[str, ...]
Rows = list[tuple[int, str]]

_CONLL_2009 = (
    *("id", "form", "lemma", "plemma", "pos", "ppos", "feat", "pfeat"),
    *("head", "phead", "deprel", "pdeprel", "fillpred", "pred"),
)
# A declaration, or a spreadsheet's header row.
DECLARATION = re.compile(r"#\s*global\.columns\s*=(.*)|(id\t(?:.*\t)?head(?:\t.*)?)$", re.I)
_TAG = re.compile(r"\s*<[/?!]?[^\W\d][^\t]*>\s*")
_SENTENCE_TAG = re.compile(r"\s*</?(?:s|sentence)[\s>]", re.I)
_WRITTEN_FIELDS = "lemma", "upos", "xpos", "feats", "misc"
_SPACED = re.compile(r"\S+(?: \S+)*")
_UNSPACED = re.compile(r"\S+")
_NOT_A_FORM = re.compile(r"^\s|\s$|\s\s|[\t\n\r]")


def _blocks(source: Source) -> Iterator[tuple[Rows, Columns | None]]:
    """Yields each sentence's numbered rows, and the columns that were last declared."""
    rows: Rows = []
    declared = None
    for number, marked in enumerate(source.lines(), 1):
        line = marked.lstrip(MARK)
        # A byte order mark is the start of another file.
        if rows and (line != marked or not line.strip(" \t\x1a") or _SENTENCE_TAG.match(line)):
            yield rows, declared
            rows = []
        if line[:1].isdigit():
            rows.append((number, line))
        elif not rows and (declaration := DECLARATION.match(line)):
            declared = tuple((declaration[1] or declaration[2] or "").lower().split())
            if "head" not in declared:
                raise source.error(number, 1, "these columns have no HEAD, so they hold no trees")
        elif line.startswith("#"):
            # Where no ID comes first, "#" may be a word.
            if declared and declared[0] != "id" and len(_cells(line, declared)) == len(declared):
                rows += [(number, line)] if "\t" in line else []
        elif line.strip() and line != "\x1a" and not _TAG.fullmatch(line):
            rows.append((number, line))
        elif rows and line.isspace():
            yield rows, declared
            rows = []
    if rows:
        yield rows, declared


def _cells(row: str, columns: Columns) -> list[str]:
    if "\t" not in row:
        return row.split()
    cells = row.rstrip(" ").split("\t")
    while len(cells) > len(columns) and not cells[-1].strip():
        cells.pop()
    return cells


def _dialect(row: str) -> Columns:
    """The columns that a sentence's first row shows. CoNLL-X has CoNLL-U's, or their first 8."""
    cells = _cells(row, ())
    if len(cells) >= 12 and cells[8].isdigit() and re.fullmatch(r"\d+|_", cells[9]):
        return _CONLL_2009[: len(cells)] + tuple(f"apred{i}" for i in range(1, len(cells) - 13))
    return DEFAULT_FIELDS[:8] if len(cells) == 8 else DEFAULT_FIELDS


def _wrong_width(cells: list[str], columns: Columns, settled: bool) -> str:
    cause = f"expected {len(columns)} columns between tabs; got {len(cells)}"
    if settled:
        return cause
    if not cells[0][:1].isdigit() and not any(cell.isdigit() for cell in cells):
        return cause + '. If the line is a title or a note, start it with "# "'
    if len(cells) > 10 and cells[8].isdigit():
        cause += ". This looks like CoNLL 2008, which is not read as it is"
    return cause + (
        ". If the file has other columns, name them all in a first line, such as "
        '"# global.columns = ID FORM UPOS HEAD DEPREL"'
    )


def _words(source: Source, rows: Rows, columns: Columns, declared: bool) -> list[list[str]]:
    """The cells of each word, with its ID and HEAD checked."""
    head = columns.index("head")
    identifier = columns.index("id") if "id" in columns else None
    words: list[list[str]] = []
    heads = []
    for number, row in rows:
        cells = _cells(row, columns)
        if len(cells) != len(columns):
            cause = _wrong_width(row.split("\t"), columns, declared or bool(words))
            raise source.error(number, 1, cause)
        if 0 <= (spaces := row.find("  ")) < row.rfind("\t"):
            raise source.error(number, spaces + 1, "a column cannot hold two spaces in a row")
        name, place = "id", (number, 1)
        try:
            own = len(words) + 1 if identifier is None else parse_id_value(cells[identifier])
            name, place = "head", (number, sum(map(len, cells[:head])) + head + 1)
            parent = parse_int_value(cells[head])
        except (ParseException, ValueError) as error:
            raise source.error(*place, f"cannot read the column {name!r}: {error}") from None
        if isinstance(own, tuple):  # A multiword range or an empty node.
            continue
        if own != len(words) + 1:
            raise source.error(number, 1, f"expected word {len(words) + 1}; got {cells[0]!r}")
        words.append(cells)
        heads.append((parent, place))

    for parent, place in heads:
        if parent is None or not 0 <= parent <= len(words):
            got = f"{parent}, but the sentence ends on line {rows[-1][0]}"
            got = "none, so the sentence is not parsed" if parent is None else got
            raise source.error(*place, f"HEAD must be from 0 to {len(words)}; got {got}")
    if not words:
        raise source.error(rows[0][0], 1, "this sentence has no words")
    if (roots := sum(parent == 0 for parent, _ in heads)) > 1:
        cause = f"{roots} words have HEAD 0, as CoNLL-X allows, but a tree has one root"
        raise source.error(rows[0][0], 1, cause)
    return words


def _sentence(source: Source, rows: Rows, declared: Columns | None, keys: Keys) -> Tree:
    columns = declared or _dialect(rows[0][1])
    words = _words(source, rows, columns, declared is not None)
    table = dict(zip(columns, zip(*words, strict=True), strict=True))
    texts = [name for name in table if name not in ("id", "head")]

    def column(argument: str, key: str | None, default: str = "", none: Any = "_") -> list[str]:
        name = _checks.choice(argument, key.lower(), texts) if key else default
        return ["" if cell == none else cell for cell in table.get(name, [""] * len(words))]

    labels = column("label_key", keys.label, "deprel")
    form = next((name for name in ("form", "word", "token") if name in table), "")
    tokens = column("token_key", keys.token, form, none=None)
    edges = column("edge_key", keys.edge, "deprel")
    fields = {name: np.array(column("fields", name), object) for name in keys.fields}
    try:
        return Tree([int(head) - 1 for head in table["head"]], labels, tokens, edges, fields)
    except ValueError as error:
        cause = f"this sentence is not a tree (word 1 is node 0): {error}"
        raise source.error(rows[0][0], 1, cause) from None


def read(source: Source, keys: Keys) -> Iterator[Tree]:
    for rows, declared in _blocks(source):
        yield _sentence(source, rows, declared, keys)


def _written(tree: Tree, name: str) -> list[str]:
    """A field as its column holds it. A value that the column cannot hold is left out."""
    fits = (_SPACED if name in ("lemma", "misc") else _UNSPACED).fullmatch
    return [
        value if isinstance(value, str) and value.isprintable() and fits(value) else "_"
        for value in tree.fields.get(name, [""] * len(tree))
    ]


def unparse(tree: Tree, number: int) -> str:
    rows, text = [], ""
    extras = zip(*(_written(tree, name) for name in _WRITTEN_FIELDS), strict=True)
    for node, (label, token, extra) in enumerate(
        zip(tree.labels, tree.tokens, extras, strict=True)
    ):
        if not token or _NOT_A_FORM.search(token):
            raise ValueError(
                f"node {node}: a word needs a token, with no tab, line break or two spaces, and no "
                f"space at either end; got {token!r}"
            )
        if label == "_" or re.search(r"\s", label):
            raise ValueError(f"node {node}: DEPREL cannot be '_' or have a space; got {label!r}")
        *middle, misc = extra
        cells = node + 1, token, *middle, tree.parents[node] + 1, label or "_", "_", misc
        rows.append("\t".join(map(str, cells)) + "\n")
        text += token if "SpaceAfter=No" in misc.split("|") else token + " "
    return f"# sent_id = {number}\n# text = {text.rstrip()}\n{''.join(rows)}\n"
