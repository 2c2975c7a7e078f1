"""Recognises formats that are not read, so that they are refused by name rather than misread."""

import re

_NOTES = r"(?:[ \t]*(?:#[ \t].*|#)?\n)*"
# Each is matched at the start of the text.
_SIGNS = [
    (r"(?:%%.*\n|\s)*#(?:BOS|FORMAT|BOT) ", "the NEGRA export format", ""),
    (r"(?:ID=.*\n)?\(<[TL] ", "CCGbank's AUTO format", ""),
    (r"#\S+ [A-Za-z%][^\s(]*\(\w+:", "the Sinica Treebank's format", ""),
    (r"#begin document", "CoNLL 2012", ""),
    (
        r"\( ?Root \(span \d+ \d+\)",
        "the RST Discourse Treebank's format",
        'To take its brackets as plain lists, with a leaf for each word, pass format="brackets"',
    ),
    (r"#NEXUS", "Nexus", ""),
    (r"(?:strict )?(?:di)?graph\b.*\{", "Graphviz", ""),
    (r"\[[^\W\d][^\s,\]]*\s+[\[\w]|\[\.\w", "trees in square brackets", ""),
    (r"Tree\(['\"]", "Python's `repr` of trees", "Print them with `pformat` instead"),
    (r"[\w:]+\(\S+-\d+'*, \S+-\d+'*\)$", "Stanford's typed dependencies", ""),
    (r"(?:Module|Expression)\(\s*\w+=", "the output of `ast.dump`", "Use trees.from_ast"),
    (
        _NOTES + r"\(\w+ / [^\s()]+\s+:\w",
        "AMR graphs in PENMAN notation",
        'To take its brackets as plain lists, pass format="sexp"',
    ),
    (
        r"(?!\d+\t)[^\s(]+\t\S+\t\d+(?:\t\S+)?$",
        "the Malt-Tab format",
        'To read it, name its columns in a first line: "# global.columns = FORM XPOS HEAD", and '
        "DEPREL if it has a fourth",
    ),
    (
        r"""(?:[^\n(;#]*\n)?(?:[^\W\d]+\t"?|[\w.-]+,"?|\d+\t"|")\([^\s()]* ?\(""",
        "a table with trees in one column",
        'Read it with the csv module, and pass "\\n".join(column) to trees.parse',
    ),
    (
        r"""(?:"?(?:#|ID\b).*\n|\n)*(?:"1(?:-\d)?"[\t,;]"|1(?:-\d)?(?:[,;][^,;\n]*){7})""",
        "CoNLL as a spreadsheet saves it",
        "Save it with tabs between its columns, and with no added quotes",
    ),
    (r"-DOCSTART-|(?:[^\s(]+[ \t]){1,3}(?:[BI]-\w+|O)$", "CoNLL chunks or entities", ""),
]


def _is_newick(sample: str) -> bool:
    """Whether the first tree has a comma, rather than a label, before each inner bracket."""
    first, semicolon, _ = re.sub(r"\[[^][]*\]|'[^'\n]*'", "", sample).lstrip().partition(";")
    packed = "".join(first.split())
    if not packed.startswith("(") or re.search(r"[^(,]\(", packed) or "," not in packed:
        return False
    ends_with_it = semicolon and packed.count("(") == packed.count(")") and not first[-1].isspace()
    # In an s-expression, a comma is an atom of its own, or unquotes what follows it.
    joins = " ," not in first and re.search(r"\)[^()]*,|[^(,],\(", packed)
    return bool(ends_with_it or joins)


def refusal(sample: str) -> str | None:
    """Says which format the text is in, if it is one that is not read."""
    if _is_newick(sample):
        return "this looks like Newick, which is not read"
    for pattern, name, advice in _SIGNS:
        if re.match(pattern, sample, re.M):
            return f"this looks like {name}, which is not read. {advice}".removesuffix(". ")
    return None
