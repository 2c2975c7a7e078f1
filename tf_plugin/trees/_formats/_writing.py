"""Writes trees as text that reads back the same."""

import contextlib
import gzip
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tf_plugin import _checks, _files
from tf_plugin.trees._data._forest import Tree
from tf_plugin.trees._formats import _brackets_writer, _conllu_writer, _detection, _json_writer


def _text(tree: Tree, index: int, format: str) -> str:
    if format == "conllu":
        return _conllu_writer.unparse(tree, index + 1)
    if format == "json":
        return _json_writer.unparse_nested(tree)
    if format == "py150":
        return _json_writer.unparse_py150(tree)
    return _brackets_writer.unparse(tree, format)


def _texts(trees: Tree | Iterable[Tree], format: str) -> Iterator[str]:
    for index, tree in enumerate([trees] if isinstance(trees, Tree) else trees):
        if not isinstance(tree, Tree):
            raise TypeError(f"`trees` must be a Tree or hold them; got {type(tree).__name__}")
        try:
            text = _text(tree, index, format)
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
    """Turns trees into text that `parse` reads back.

    The nodes come back numbered in preorder, except from `"conllu"`, which keeps their order.
    `"json"` and `"conllu"` keep edges and fields, and `"tree-sitter"` keeps edges alone. `"ptb"`,
    `"brackets"`, `"sexp"` and `"py150"` have no place for either, and leave them out.

    Args:
        trees: A `Tree`, or an iterable of them such as a `Forest`.
        format: The name of a format, as for `read`.

    Returns:
        The text, as a string.

    Raises:
        ValueError: If the format cannot hold a tree, as with a space in a `"ptb"` word.

    Examples:
        >>> tree = tf_plugin.trees.Tree([-1, 0, 0], ["NP", "DT", "NN"], ["", "the", "dog"])
        >>> print(tf_plugin.trees.unparse(tree))
        (NP (DT the) (NN dog))
    """
    return "".join(_texts(trees, _checks.choice("format", format, _detection.FORMATS)))


def write(
    trees: Tree | Iterable[Tree], path: str | os.PathLike[str], format: str | None = None
) -> None:
    """Writes trees to a file that `read` reads back.

    `"json"` and `"conllu"` keep edges and fields, and `"tree-sitter"` keeps edges alone. `"ptb"`,
    `"brackets"`, `"sexp"` and `"py150"` have no place for either, and leave them out.

    The path is treated as by `open(path, "w")`, but a failure leaves a regular file as it was.
    docs/tree-files.md has the exceptions.

    Args:
        trees: A `Tree`, or an iterable of them. In a `.json` file, an iterable becomes one list.
        path: A file, link, pipe or device. The text is gzipped if the name ends in `.gz`.
        format: The name of a format, as for `read`. By default it follows from the extension.

    Raises:
        ValueError: If the format cannot hold a tree, or does not follow from the extension.

    Examples:
        >>> forest = tf_plugin.trees.parse("(NP (DT the) (NN dog))")
        >>> tf_plugin.trees.write(forest, "dog.jsonl.gz")
        >>> tf_plugin.trees.read("dog.jsonl.gz") == forest
        True
    """
    target = Path(path).expanduser()
    format = format or _detection.of_suffix(target.name)
    if format is None:
        raise ValueError(f"Cannot tell a format from the name {target.name!r}. Pass `format`")
    _checks.choice("format", format, _detection.FORMATS)
    with contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(_files.replacing(target))
        if target.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", fileobj=file))
        texts = _texts(trees, format)
        is_json = format == "json" and target.name.lower().removesuffix(".gz").endswith(".json")
        for text in _as_list(texts) if is_json and not isinstance(trees, Tree) else texts:
            file.write(text.encode())
