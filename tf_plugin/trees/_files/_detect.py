"""Tells a format from a file's name and its first lines."""

import re
from pathlib import PurePath

from tf_plugin.trees._files._source import Source

FORMATS = "ptb", "sexp", "tree-sitter", "json", "py150", "conllu"

_SAMPLE = 1 << 16
_SUFFIXES = {
    **dict.fromkeys([".mrg", ".ptb", ".tree", ".trees", ".penn"], "ptb"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".conllu", ".conll"], "conllu"),
    **dict.fromkeys([".sexp", ".sx"], "sexp"),
}
_CONLLU = re.compile(r"(?:\s*#.*\n)*\s*\d[-.\d]*\t")
_INDEXED_CHILDREN = re.compile(r'"children"\s*:\s*\[\s*\d')
_PY150_START = re.compile(r'\[\s*\{\s*"(?:type|id|value|children)"')
_TREE_SITTER = re.compile(r"\([^\s()]+ +\[\d+, *\d+\] *- *\[\d+|\s\w+: \(\w")
_BRACKET_OR_WORD = re.compile(r"[()]|[^ \t-\r()]+")
# A treebank node is a label and a word (w), or perhaps a label and then lists (l).
_TREEBANK_NODE = re.compile(r"ww|w?l+")


def of_suffix(name: str) -> str | None:
    return _SUFFIXES.get(PurePath(name.lower().removesuffix(".gz")).suffix)


def _bracket_format(sample: str) -> str | None:
    shapes, quoted_words = [], 0
    open_shapes: list[list[str]] = [[]]
    for item in _BRACKET_OR_WORD.findall(sample):
        if item == "(":
            open_shapes.append([])
        elif item != ")":
            open_shapes[-1].append("w")
            quoted_words += len(item) > 2 and item[0] == item[-1] == '"'
        elif len(open_shapes) > 1:
            shapes.append("".join(open_shapes.pop()))
            open_shapes[-1].append("l")
    if shapes and "ww" not in shapes and all(re.fullmatch("wl*", shape) for shape in shapes):
        return "ptb"  # With no words, the three formats agree.
    misfits = sum(not _TREEBANK_NODE.fullmatch(shape) for shape in shapes)
    if 4 * misfits >= len(shapes) > 0:
        return "sexp"
    # A few misfits are faults in a treebank, which its parser will point out.
    return None if quoted_words else "ptb"


def detect(source: Source) -> str:
    sample = source.preview(_SAMPLE)
    by_name = of_suffix(source.name)
    if not sample:
        return "ptb"
    if sample[0] == "[" and _PY150_START.match(sample) and _INDEXED_CHILDREN.search(sample):
        return "py150"
    if by_name in ("ptb", "json", "conllu"):
        return by_name
    if sample[0] in "[{":
        return "json"
    if _CONLLU.match(sample):
        return "conllu"
    if sample[0] == "(" and _TREE_SITTER.search(sample) and not re.search(r'"|\(\(', sample[:20]):
        return "tree-sitter"
    found = by_name or (_bracket_format(sample) if "(" in sample else None)
    if found == "ptb" and sample[0] != "(":
        found = "sexp" if sample[0] == ";" else None
    if found is None:
        choices = ", ".join(map(repr, FORMATS))
        raise source.error(1, 1, f"cannot tell the format. Pass `format`: one of {choices}")
    return found
