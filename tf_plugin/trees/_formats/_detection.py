"""Tells a format from a file's name and its first lines."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

from tf_plugin.trees._formats import _brackets, _conllu, _refused_formats
from tf_plugin.trees._formats._source import ParseError, Place, Source

FORMATS = *_brackets.FORMATS, "json", "py150", "conllu"

_SAMPLE = 1 << 16
_SUFFIXES = {
    **dict.fromkeys([".mrg", ".ptb", ".tree", ".trees", ".penn"], "ptb"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".conllu", ".conll"], "conllu"),
    **dict.fromkeys([".sexp", ".sx"], "sexp"),
}
_CONLL_ROW = re.compile(r"\d[-.\d]*(?:\t(?!\([^\t])|(?: +\S+){5} +\d+ +[^\s()]+(?: +[^\s()]+)*$)")
_WHOLE_ROW = re.compile(r"^\d+(?:\t[^\t\n]+){5}\t\d+\t", re.M)
_INDEXED_CHILDREN = re.compile(r'"children"\s*:\s*\[\s*\d')
_PY150_START = re.compile(r'\[\s*(\[\s*)?\{\s*"(?:type|id|value|children)"')
_NUMBERED_TREE = re.compile(r"\[\d+\]\s*\(")
_TREE_SITTER = re.compile(r"\([^\s()]+ +\[\d+, *\d+\] *- *\[\d+|\s\w+: \(\w")
_BRACKET_OR_WORD = re.compile(r"[()]|[^ \t-\r()]+")
_BRACKET_OR_ESCAPED_WORD = re.compile(r"[()]|(?:\\[()\\]|[^ \t-\r()])+")
# Roughly what the parser skips between trees. That is enough to keep it out of the evidence.
_ASIDE = re.compile(
    r"/~?\*(?s:.*?)(?:\*~?/|\Z)|<!--(?s:.*?)(?:-->|\Z)|#\|(?s:.*?)(?:\|#|\Z)"
    r'|<(?:"[^"\n]*"|[^<>"\n])*>(?: *[^ \t(<\n][^<\n]*(?=</))?'
    r"|(?:[#;%*=~]|//|--|__).*|[\ufeff\x1a]|[][\d.:-]+(?![^\s(])|[^\s(]*\d[^\s(]*\t(?=\()"
)
# A treebank node is a label and a word (w), or perhaps a label and then lists (l).
_TREEBANK_NODE = re.compile(r"ww|w?l+")
_LONE_WORD = re.compile(r"\n[^\s()]+\s+\(")
# SerAPI prints a name and a type before a term.
_NAMED_TERM = re.compile(r'[^\s()"]+ +".*" *\(')
_NAMED = (
    "this line has a name and a quoted string before its tree. Remove them, or pass "
    'format="sexp", which reads each of them as a tree of one node'
)
_UNLABELLED = (
    "this looks like a binary parse without labels, as in SNLI, which is not read. Put a label "
    'such as "X" after each "(", and pass format="brackets". If the first word in each bracket is '
    'already its label, only pass format="sexp"'
)


def of_suffix(name: str) -> str | None:
    return _SUFFIXES.get(PurePath(name.lower().removesuffix(".gz")).suffix)


class _Evidence:
    """What the brackets in a sample look like, apart from what lies between its trees."""

    def __init__(self, sample: str) -> None:
        self.shapes: list[str] = []
        self.quoted_words = 0
        self.title: int | None = None  # Where a word comes before the first bracket.
        self.later_title: int | None = None  # Where one comes between two trees.
        self.numbered = False
        kept: list[str] = []
        at = 0
        items = _BRACKET_OR_ESCAPED_WORD if "\\(" in sample else _BRACKET_OR_WORD
        while found := items.search(sample, at):
            item, start, at = found[0], found.start(), found.end()
            if aside := _ASIDE.match(sample, start):
                self.numbered |= not kept and aside[0].isdigit() and sample[at : at + 1] == "\n"
                at = aside.end()
                continue
            if item == "(":
                at = self._add_tree(items.finditer(sample, at)) or len(sample)
            elif item != ")" and item[0] != '"':
                if not kept and not _NAMED_TERM.match(sample, start):
                    self.title = start
                elif self.shapes and _LONE_WORD.match(sample, start - 1):
                    self.later_title = self.later_title or start
            kept.append(sample[start - sample[start - 1 : start].isspace() : at])
        self.text = "".join(kept).lstrip()

    def _add_tree(self, items: Iterator[re.Match[str]]) -> int | None:
        """Takes what follows a tree's first bracket. Returns where the tree ends, if it does."""
        shape = ""
        outer: list[str] = []
        for found in items:
            if (item := found[0]) == "(":
                outer.append(shape)
                shape = ""
            elif item == ")":
                self.shapes.append(shape)
                if not outer:
                    return found.end()
                shape = outer.pop() + "l"
            else:
                shape += "w"
                if item[0] == '"':
                    self.quoted_words += len(item) > 2 and item[-1] == '"'
        return None


def _is_conll(sample: str) -> bool:
    for line in sample.split("\n"):
        if _conllu.DECLARATION.match(line):
            return True
        if line.strip() and not re.match(r"\s*(?:#|<[^\t]*>\s*$)", line):
            # A row soon after other text is enough, and the reader then names that text.
            return bool(_CONLL_ROW.match(line) or _WHOLE_ROW.search(sample[:2000]))
    return False


def _has_no_labels(evidence: _Evidence) -> bool:
    """Whether it is like ( ( the dog ) barked ), whose first words would be taken for labels."""
    shapes = set(evidence.shapes)
    pairs = all(len(shape) == 2 for shape in shapes)
    return pairs and bool(shapes & {"lw", "ll"}) and not re.search(r"\(\S|\S\)", evidence.text)


def _treebank_or_lists(sample: str, evidence: _Evidence) -> str | None:
    shapes = evidence.shapes
    if shapes and "ww" not in shapes and all(re.fullmatch("wl*", shape) for shape in shapes):
        return "ptb"  # With no words, the formats agree.
    misfits = sum(n for shape, n in Counter(shapes).items() if not _TREEBANK_NODE.fullmatch(shape))
    # Parsers print "(())" for a sentence that they fail on.
    misfits -= len(re.findall(r"^\(\(\)\)$", evidence.text, re.M)) if "ww" in shapes else 0
    if 4 * misfits >= len(shapes) > 0:
        odd = _brackets.has_brackets_in_words(sample, final=len(sample) < _SAMPLE)
        return "ptb" if odd else _brackets.LISTS
    # A few misfits are faults in a treebank, which its parser will point out.
    return None if evidence.quoted_words else "ptb"


def _title_error(source: Source, place: Place) -> ParseError:
    return source.error(
        *place,
        "this text is outside any bracket, so the format cannot be told. If the line is a title or "
        'a note, start it with "# ". Otherwise pass `format`',
    )


def _bracket_format(source: Source, start: Place, sample: str, by_name: str | None) -> str:
    evidence = _Evidence(sample)
    text, found = evidence.text, by_name
    if "(" not in text:
        if sample.startswith("<") and not sample.startswith("<!--"):
            raise source.error(*start, "this looks like XML, which is not read")
        if sample.startswith(";") or (not text and not evidence.numbered):
            found = found or ("sexp" if text else "ptb")
    elif evidence.title is not None:
        raise _title_error(source, start.after(sample[: evidence.title]))
    elif text[0] == "(" and _TREE_SITTER.search(text) and not re.search(r'"|\(\(', text[:20]):
        return "tree-sitter"
    elif text[0] == '"':
        found = "sexp"
    else:
        if not found and _has_no_labels(evidence):
            raise source.error(*start, _UNLABELLED)
        found = found or _treebank_or_lists(sample, evidence)
        if found == "ptb" and _NAMED_TERM.match(text):
            raise source.error(*start, _NAMED)
        if found == _brackets.LISTS and evidence.later_title and '"' not in text:
            raise _title_error(source, start.after(sample[: evidence.later_title]))
        if evidence.numbered and found in ("sexp", _brackets.LISTS):
            # In s-expressions, each sentence number would be a tree.
            found = None if _brackets.kind_of_lists(sample) == "sexp" else "brackets"
    if found is None:
        cause = "cannot tell the format. Pass `format`: one of " + ", ".join(map(repr, FORMATS))
        numbers = '. With "sexp", first remove any lines that only number the trees'
        raise source.error(*start, cause + numbers * evidence.numbered)
    return found


def detect(source: Source) -> str:
    """Gives one of FORMATS, or `_brackets.LISTS`."""
    start, sample = source.preview(_SAMPLE)
    by_name = of_suffix(source.name)
    if not sample:
        return "ptb"
    if (py150 := _PY150_START.match(sample)) and (py150[1] or _INDEXED_CHILDREN.search(sample)):
        return "py150"
    if by_name == "json":
        return by_name
    if refusal := _refused_formats.refusal(sample):
        raise source.error(*start, refusal)
    if by_name == "conllu" or _is_conll(sample):
        return "conllu"
    if by_name == "ptb":
        return by_name
    if sample[0] in "[{" and not _NUMBERED_TREE.match(sample):
        return "json"
    return _bracket_format(source, start, sample, by_name)
