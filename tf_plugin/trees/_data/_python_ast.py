"""Trees from Python's own syntax trees."""

import ast
from collections.abc import Iterable
from typing import Any

import numpy as np

from tf_plugin.trees._data._forest import Forest, Tree, grow

# A node, the field of its parent that holds it, and its index if that field is a list.
_Held = tuple[ast.AST, str, int]


def _token(node: ast.AST) -> tuple[str, str]:
    """The field that the token comes from, and the token."""
    if isinstance(node, ast.Constant | ast.MatchSingleton):
        return "value", repr(node.value)
    if isinstance(node, ast.Global | ast.Nonlocal):
        return "names", ",".join(node.names)
    for field in ("id", "name", "attr", "arg", "module"):
        if isinstance(name := getattr(node, field, None), str):
            return field, name
    return "", ""


def _tree(root: ast.AST) -> Tree:
    positions, attributes = [], []

    def describe(held: _Held) -> tuple[str, str, str, list[Any]]:
        node, edge, position = held
        used, token = _token(node)
        children, rest = [], []
        for field, value in ast.iter_fields(node):
            items = value if isinstance(value, list) else [value]
            nodes = [(item, field, i) for i, item in enumerate(items) if isinstance(item, ast.AST)]
            children += nodes
            if not nodes and field != used and any(item is not None for item in items):
                rest.append(f"{field}={value!r}")
        positions.append(position)
        attributes.append(", ".join(rest))
        return type(node).__name__, token, edge, children

    tree = grow((root, "", 0), describe)
    tree.fields["position"] = np.array(positions, np.int32)
    tree.fields["attributes"] = np.array(attributes, object)
    return tree


def from_ast(nodes: ast.AST | Iterable[ast.AST]) -> Forest:
    """Converts Python syntax trees from the `ast` module into a `Forest`.

    A node's label is the name of its `ast` class. Its token is its identifier or constant, if any.
    Its edge is the field of its parent that holds it. Two fields have the rest of the program:
    `"position"` is the node's index if its parent holds it in a list, and otherwise 0, and
    `"attributes"` spells out its other values, such as `asname='np'`.

    Args:
        nodes: An `ast` node, or several. Each becomes the root of one tree.

    Returns:
        A `Forest` whose nodes are numbered in preorder. Children come in the order of
        `ast.iter_child_nodes`, which is not always that of the source, nor that of `ast.walk`.

    Raises:
        TypeError: If given anything but `ast` nodes, such as source text.

    Examples:
        >>> import ast
        >>> tree = tf_plugin.trees.from_ast(ast.parse("-x", mode="eval").body)[0]
        >>> print(tree)
        UnaryOp
        ├─ USub
        └─ Name 'x'
           └─ Load
        >>> tree.edges
        ['', 'op', 'operand', 'ctx']
    """
    roots = [nodes] if isinstance(nodes, ast.AST | str) else list(nodes)
    for root in roots:
        if not isinstance(root, ast.AST):
            raise TypeError(f"`nodes` must come from ast.parse; got {type(root).__name__}")
    return Forest(map(_tree, roots))
