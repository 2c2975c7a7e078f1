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
    """Converts Python syntax trees from the `ast` module into a `Forest`.

    A node's label is the name of its `ast` class. Its token is its identifier or constant, if any.

    Args:
        nodes: An `ast` node, or several. Each becomes the root of one tree.

    Returns:
        A `Forest` whose nodes are numbered in preorder.

    Raises:
        TypeError: If given anything but `ast` nodes, such as source text.

    Example:
        >>> import ast
        >>> print(tf_plugin.trees.from_ast(ast.parse("-x", mode="eval").body)[0])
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
