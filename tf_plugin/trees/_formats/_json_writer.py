"""Writes a tree as a line of JSON: as nested objects, or as py150's list."""

import json
from typing import Any

import numpy as np

from tf_plugin.trees._data._fields import checked, missing
from tf_plugin.trees._data._forest import Tree, children_of, walk
from tf_plugin.trees._formats._json_fields import NUMBERS, TYPES, VALUES


def _preorder(children: list[list[int]]) -> list[int]:
    return [node for node, entering in walk(children) if entering]


def _own_keys(tree: Tree, order: list[int]) -> list[dict[str, Any]]:
    """Each node's keys, but for its children."""
    nodes: list[dict[str, Any]] = [{"label": label} for label in tree.labels]
    if order != sorted(order):
        nodes[order[0]][NUMBERS] = order
    for own, token, edge in zip(nodes, tree.tokens, tree.edges, strict=True):
        own |= {key: text for key, text in (("token", token), ("edge", edge)) if text}
    for name, values in checked(tree.fields, len(tree)).items():
        dtype = "string" if values.dtype == object else values.dtype.name
        nodes[order[0]].setdefault(TYPES, {})[name] = dtype
        lacking = missing(values, tree._gaps.get(name))
        for own, row, lacks in zip(nodes, values.tolist(), lacking, strict=True):
            if not lacks or np.isnan(row).any():
                own.setdefault(VALUES, {})[name] = None if lacks else row
    return nodes


def unparse_nested(tree: Tree) -> str:
    children, parts = children_of(tree), []
    nodes = _own_keys(tree, _preorder(children))
    for node, entering in walk(children):
        if not entering:
            parts.append("]}" if children[node] else "}")
            continue
        parts.append("" if children[tree.parents[node]][0] == node else ", ")
        parts.append(json.dumps(nodes[node], ensure_ascii=False)[:-1])
        parts.append(', "children": [' if children[node] else "")
    return "".join(parts) + "\n"


def unparse_py150(tree: Tree) -> str:
    children, nodes = children_of(tree), []
    number = {node: index for index, node in enumerate(_preorder(children))}
    for node in number:
        rest = {"value": tree.tokens[node], "children": [number[child] for child in children[node]]}
        nodes.append({"type": tree.labels[node], **{key: v for key, v in rest.items() if v}})
    return json.dumps(nodes, ensure_ascii=False) + "\n"
