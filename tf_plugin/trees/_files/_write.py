"""Writes trees as text that reads back the same."""

import contextlib
import gzip
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tf_plugin import _checks, _files
from tf_plugin.trees._data._forest import Tree
from tf_plugin.trees._files import _brackets, _conllu, _detect, _json

_WRITERS = {"json": _json.unparse_nested, "py150": _json.unparse_py150, "conllu": _conllu.unparse}


def _texts(trees: Tree | Iterable[Tree], format: str) -> Iterator[str]:
    for index, tree in enumerate([trees] if isinstance(trees, Tree) else trees):
        if not isinstance(tree, Tree):
            raise TypeError(f"`trees` must be a Tree or hold them; got {type(tree).__name__}")
        try:
            text = _WRITERS[format](tree) if format in _WRITERS else _brackets.unparse(tree, format)
            if "\0" in text:
                raise ValueError("it has a NUL character")
            text.encode()
        except UnicodeEncodeError:
            raise ValueError(f"Tree {index} has a lone surrogate, which no file holds") from None
        except ValueError as error:
            raise ValueError(
                f'{format!r} cannot hold tree {index}: {error}. "json" holds any tree'
            ) from None
        yield text


def _as_list(lines: Iterable[str]) -> Iterator[str]:
    yield "["
    for index, line in enumerate(lines):
        yield (",\n" if index else "\n") + line.removesuffix("\n")
    yield "\n]\n"


def unparse(trees: Tree | Iterable[Tree], format: str = "ptb") -> str:
    """The text of a tree or of several. Nodes are numbered in preorder when it is read back,
    except in "conllu". A tree that the format cannot hold is an error."""
    return "".join(_texts(trees, _checks.choice("format", format, _detect.FORMATS)))


def write(
    trees: Tree | Iterable[Tree], path: str | os.PathLike[str], format: str | None = None
) -> None:
    """Saves what `unparse` gives, as `open(path, "w")` would, but a file whole or not at all.

    Args:
        trees: A tree, or several. In a `.json` file, several form one list.
        path: A file, link, pipe or device. The text is gzipped if the name ends in `.gz`.
        format: As for `read`. By default it follows from the extension.

    >>> write(Tree([-1], ["NN"], ["rain"]), os.devnull, "ptb")
    """
    target = Path(path).expanduser()
    format = format or _detect.of_suffix(target.name)
    if format is None:
        raise ValueError(f"Cannot tell a format from the name {target.name!r}. Pass `format`")
    _checks.choice("format", format, _detect.FORMATS)
    with contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(_files.replacing(target))
        if target.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", fileobj=file))
        texts = _texts(trees, format)
        is_json = format == "json" and target.name.lower().removesuffix(".gz").endswith(".json")
        for text in _as_list(texts) if is_json and not isinstance(trees, Tree) else texts:
            file.write(text.encode())
