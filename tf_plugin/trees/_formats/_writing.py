"""Writes trees as text that reads back the same."""

import contextlib
import copy
import gzip
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tf_plugin import _checks, _files
from tf_plugin.trees._data._forest import Tree
from tf_plugin.trees._formats import _brackets_writer, _conllu_writer, _detection, _json_writer

_KEEPS = {"json": ("edges", "fields"), "conllu": ("edges", "fields"), "tree-sitter": ("edges",)}


def _dropped(drop: str | Iterable[str]) -> set[str]:
    names = [drop] if isinstance(drop, str) else drop
    return {_checks.choice("drop", name, ("edges", "fields")) for name in names}


def _without(tree: Tree, drop: set[str]) -> Tree:
    tree = copy.copy(tree)
    tree.edges = [""] * len(tree) if "edges" in drop else tree.edges
    tree.fields = {} if "fields" in drop else tree.fields
    return tree


def _text(tree: Tree, index: int, format: str) -> str:
    if format == "conllu":
        return _conllu_writer.unparse(tree, index + 1)
    if format == "json":
        return _json_writer.unparse_nested(tree)
    if format == "py150":
        return _json_writer.unparse_py150(tree)
    return _brackets_writer.unparse(tree, format)


def _texts(trees: Tree | Iterable[Tree], format: str, drop: set[str]) -> Iterator[str]:
    for index, tree in enumerate([trees] if isinstance(trees, Tree) else trees):
        if not isinstance(tree, Tree):
            raise TypeError(f"`trees` must be a Tree or hold them; got {type(tree).__name__}")
        tree = _without(tree, drop)
        held = {"edges": any(tree.edges), "fields": bool(tree.fields)}
        if lost := [name for name in held if held[name] and name not in _KEEPS.get(format, ())]:
            raise ValueError(
                f"{format!r} has no place for the {' and '.join(lost)} of tree {index}. Write "
                f'"json", or leave them out with `drop={sorted({*drop, *lost})}`'
            )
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


def unparse(
    trees: Tree | Iterable[Tree], format: str = "ptb", *, drop: str | Iterable[str] = ()
) -> str:
    """Turns trees into text that `parse` reads back.

    `"json"` and `"conllu"` keep edges, fields and the numbering of the nodes. `"tree-sitter"` keeps
    edges alone, and the other formats none of the three: their nodes come back in preorder.

    Args:
        trees: A `Tree`, or an iterable of them such as a `Forest`.
        format: The name of a format, as for `read`.
        drop: `"edges"`, `"fields"` or a list of both, to leave them out.

    Returns:
        The text, as a string.

    Raises:
        ValueError: If the format cannot hold a tree, as with an edge or a space in `"ptb"`.

    Examples:
        >>> tree = tf_plugin.trees.Tree([-1, 0, 0], ["NP", "DT", "NN"], ["", "the", "dog"])
        >>> print(tf_plugin.trees.unparse(tree))
        (NP (DT the) (NN dog))
    """
    _checks.choice("format", format, _detection.FORMATS)
    return "".join(_texts(trees, format, _dropped(drop)))


def write(
    trees: Tree | Iterable[Tree],
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    drop: str | Iterable[str] = (),
) -> None:
    """Writes trees to a file that `read` reads back.

    The text is that of `unparse`. The path is treated as by `open(path, "w")`, but a failure leaves
    a regular file as it was. docs/tree-files.md has the exceptions.

    Args:
        trees: A `Tree`, or an iterable of them. In a `.json` file, an iterable becomes one list.
        path: A file, link, pipe or device. The text is gzipped if the name ends in `.gz`.
        format: The name of a format, as for `read`. By default it follows from the extension.
        drop: `"edges"`, `"fields"` or a list of both, to leave them out.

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
    texts = _texts(trees, format, _dropped(drop))
    with contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(_files.replacing(target))
        if target.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", fileobj=file))
        is_json = format == "json" and target.name.lower().removesuffix(".gz").endswith(".json")
        for text in _as_list(texts) if is_json and not isinstance(trees, Tree) else texts:
            file.write(text.encode())
