"""Trees from Python's own syntax trees."""

import ast
from collections.abc import Iterable
from typing import Any

from tf_plugin.trees._data._forest import Forest, grow


def _describe(node: ast.AST) -> tuple[str, str, list[Any]]:
    if isinstance(node, ast.Constant | ast.MatchSingleton):
        token = repr(node.value)
    else:
        names = (getattr(node, field, None) for field in ("id", "name", "attr", "arg", "module"))
        token = next((name for name in names if isinstance(name, str)), "")
        if isinstance(node, ast.Global | ast.Nonlocal):
            token = ",".join(node.names)
    return type(node).__name__, token, list(ast.iter_child_nodes(node))


def from_ast(nodes: ast.AST | Iterable[ast.AST]) -> Forest:
    """A tree for each `ast` node given. Labels are class names; tokens are names and constants.

    >>> print(from_ast(ast.parse("-x", mode="eval").body)[0])
    UnaryOp
    ├─ USub
    └─ Name 'x'
       └─ Load
    """
    roots = [nodes] if isinstance(nodes, ast.AST | str) else list(nodes)
    for root in roots:
        if not isinstance(root, ast.AST):
            raise TypeError(f"`nodes` must come from ast.parse; got {type(root).__name__}")
    return Forest(grow(root, _describe) for root in roots)
