"""Dependency trees in CoNLL-U and its relatives. A node is a word, in the order of the sentence."""

import re
from collections.abc import Iterator
from typing import Any

from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELDS, parse_id_value, parse_int_value

from tf_plugin import _checks
from tf_plugin.trees._data._forest import Tree
from tf_plugin.trees._formats._keys import Keys
from tf_plugin.trees._formats._source import MARK, Source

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
# Written where the labels are not the relations, so that they read back.
LABELS_NOTE = "# label_column = "
# As in a table that is lined up with spaces as well as tabs.
_PADDED = re.compile(r"(?<=[^ \t])  +\t|(?<=\t)  +(?=[^ \t])")


def _is_word(line: str, columns: Columns | None, inside_sentence: bool) -> bool:
    """Whether a line that starts like a comment or a tag is a word. Only one with no ID can be."""
    if not columns or columns[0] == "id" or not line.startswith(("#", "<")):
        return False
    if "\t" in line.rstrip():
        return not line.startswith("# ")
    if inside_sentence and re.match(r"#\w", line):
        return True
    cells = line.split()
    return len(cells) == len(columns) and cells[columns.index("head")].isdigit()


def _without_comments(source: Source, rows: Rows) -> Rows:
    """Settles the lines without tabs that could be a comment as well as a word."""
    if any("\t" in row for _, row in rows):
        return [(number, row) for number, row in rows if "\t" in row or row[0] != "#"]
    if rows[0][1].startswith("# "):
        cause = (
            "this could be a comment or the word '#'. Reword it, or put tabs between its columns"
        )
        raise source.error(rows[0][0], 1, cause)
    return rows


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


def _words(
    source: Source, rows: Rows, columns: Columns, declared: bool
) -> tuple[list[list[str]], list[int]]:
    """The cells and the parent of each word."""
    head = columns.index("head")
    identifier = columns.index("id") if "id" in columns else None
    words: list[list[str]] = []
    heads: list[tuple[Any, tuple[int, int]]] = []
    for number, row in rows:
        cells = _cells(row, columns)
        if len(cells) != len(columns):
            cause = _wrong_width(row.split("\t"), columns, declared or bool(words))
            raise source.error(number, 1, cause)
        if "  " in row and (spaces := _PADDED.search(row)):
            raise source.error(number, spaces.start() + 1, "a column cannot be padded with spaces")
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
    return words, [parent - 1 for parent, _ in heads]


def _sentence(source: Source, rows: Rows, declared: Columns | None, keys: Keys) -> Tree:
    if declared and declared[0] != "id":
        rows = _without_comments(source, rows)
    columns = declared or _dialect(rows[0][1])
    words, parents = _words(source, rows, columns, declared is not None)
    # Several roots hang from one more node. It comes last, so that the words keep their numbers.
    added = [""] * (parents.count(-1) > 1)
    if added:
        parents = [len(words) if parent < 0 else parent for parent in parents] + [-1]
    table = dict(zip(columns, zip(*words, strict=True), strict=True))
    texts = [name for name in table if name not in ("id", "head")]

    def column(argument: str, key: str | None, default: str = "", none: Any = "_") -> list[str]:
        name = _checks.choice(argument, key.lower(), texts) if key else default
        return ["" if cell == none else cell for cell in table.get(name, [""] * len(words))] + added

    labels = column("label_key", keys.label, "deprel")
    form = next((name for name in ("form", "word", "token") if name in table), "")
    tokens = column("token_key", keys.token, form, none=None)
    edges = column("edge_key", keys.edge, "deprel")
    fields = {name: column("fields", name) for name in keys.fields}
    try:
        return Tree(parents, labels, tokens, edges, fields)
    except ValueError as error:
        cause = f"this sentence is not a tree (word 1 is node 0): {error}"
        raise source.error(rows[0][0], 1, cause) from None


def read(source: Source, keys: Keys) -> Iterator[Tree]:
    rows: Rows = []
    declared, own = None, keys
    lines = (line for text, _ in source.pieces for line in text.removesuffix("\n").split("\n"))
    for number, marked in enumerate(lines, 1):
        line = marked.lstrip(MARK)
        is_row = line[:1].isdigit() or _is_word(line, declared, bool(rows))
        ends = not is_row and (not line.strip("\x1a").strip() or _SENTENCE_TAG.match(line))
        # A byte order mark is the start of another file.
        if rows and (ends or line != marked):
            yield _sentence(source, rows, declared, own)
            rows, own = [], keys
        if is_row:
            rows.append((number, line))
        elif not rows and (declaration := DECLARATION.match(line)):
            declared = tuple((declaration[1] or declaration[2] or "").lower().split())
            if "head" not in declared:
                raise source.error(number, 1, "these columns have no HEAD, so they hold no trees")
        elif line.startswith(LABELS_NOTE):
            own = keys._replace(label=keys.label or line.removeprefix(LABELS_NOTE).strip())
        elif line.strip(" \t\x1a").strip() and line[0] != "#" and not _TAG.fullmatch(line):
            rows.append((number, line))
    if rows:
        yield _sentence(source, rows, declared, own)
