"""Reports as plain text."""

from collections.abc import Sequence


def escaped(text: str) -> str:
    """With what is not printable spelled as in `repr`, so that no terminal or reader obeys it."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [
        ["" if cell is None else escaped(str(cell)) for cell in row] for row in (headings, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
