"""Writes a tree as a sentence of CoNLL-U, with all of its edges and fields."""

import re

from conllu.parser import DEFAULT_FIELDS

from tf_plugin.trees._data._fields import checked, missing
from tf_plugin.trees._data._forest import Tree
from tf_plugin.trees._formats._conllu import LABELS_NOTE

_FREE_COLUMNS = "lemma", "upos", "xpos", "feats", "deps", "misc"
_UNIVERSAL_TAGS = {
    *("ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN"),
    *("PUNCT", "SCONJ", "SYM", "VERB", "X", "CONJ", "SPACE", ""),
}
# spaCy has tokens that are nothing but spaces.
_CELL = re.compile(r" *|[^ \t\n\r](?:[^\t\n\r]*[^ \t\n\r])?")
_MISC_ESCAPES = str.maketrans(
    {" ": r"\s", "\t": r"\t", "\r": r"\r", "\n": r"\n", "|": r"\p", "\\": r"\\"}
)


def _fields_as_text(tree: Tree) -> dict[str, list[str]]:
    texts = {}
    for name, values in checked(tree.fields, len(tree)).items():
        rows = zip(values.tolist(), missing(values, tree._gaps.get(name)), strict=True)
        texts[name] = ["" if lacking else str(value) for value, lacking in rows]
    return texts


def _place_labels(labels: list[str], columns: dict[str, list[str]]) -> str:
    """Returns the column that has the labels, after putting them in a free one if none has."""
    if not any(columns["deprel"]):
        columns["deprel"] = labels
    if same := [name for name in columns if columns[name] == labels]:
        return same[0]
    tags = ("upos", "xpos") if _UNIVERSAL_TAGS.issuperset(labels) else ("xpos", "upos")
    for name in tags:
        if not any(columns.get(name, ())):
            columns[name] = labels
            return name
    raise ValueError("its edges and fields take DEPREL, UPOS and XPOS, so no column has its labels")


def _columns(tree: Tree) -> tuple[dict[str, list[str]], str]:
    """The cells of each column, and the name of the one that has the labels."""
    fields = _fields_as_text(tree)
    relations = list(tree.edges) if any(tree.edges) else fields.get("deprel", list(tree.edges))
    columns = {"deprel": relations, "form": list(tree.tokens)}
    columns |= {name: fields.pop(name) for name in _FREE_COLUMNS if name in fields}
    for name, values in fields.items():
        if values != columns.get(name):
            pairs = (x and f"{name}={x}".translate(_MISC_ESCAPES) for x in values)
            before = columns.get("misc", [""] * len(tree))
            columns["misc"] = ["|".join(filter(None, x)) for x in zip(before, pairs, strict=True)]
    return columns, _place_labels(list(tree.labels), columns)


def unparse(tree: Tree, number: int) -> str:
    columns, labels = _columns(tree)
    parents, last = tree.parents.tolist(), len(tree) - 1
    # This is the node that the reader adds above several roots.
    if parents[last] < 0 and parents.count(last) > 1 and not any(x[last] for x in columns.values()):
        parents = [-1 if parent == last else parent for parent in parents[:last]]
    rows, text = [], ""
    for node, parent in enumerate(parents):
        cells = {name: values[node] for name, values in columns.items()}
        for name, cell in cells.items():
            if not _CELL.fullmatch(cell):
                raise ValueError(
                    f"node {node}: {name.upper()} cannot have a tab, a line break, or a space at "
                    f"either end; got {cell!r}"
                )
        if not cells["form"]:
            raise ValueError(f"node {node}: a word needs a token")
        if re.search(r"\s", cells["deprel"]):
            raise ValueError(f"node {node}: DEPREL cannot have a space; got {cells['deprel']!r}")
        if "_" in (cells["deprel"], cells[labels]):
            raise ValueError(
                f"node {node}: a label or an edge cannot be '_', which stands for none"
            )
        cells |= {"id": str(node + 1), "head": str(parent + 1)}
        rows.append("\t".join(cells.get(name) or "_" for name in DEFAULT_FIELDS) + "\n")
        text += cells["form"] + " " * ("SpaceAfter=No" not in cells.get("misc", "").split("|"))
    note = "" if labels == "deprel" else f"{LABELS_NOTE}{labels}\n"
    return f"# sent_id = {number}\n# text = {text.rstrip()}\n{note}{''.join(rows)}\n"
