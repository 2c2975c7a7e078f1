"""Trees in JSON: nested objects, ESTree and py150.

cc/core/trees/json_trees.cc has the same rules, for `decode`.
"""

from collections.abc import Callable, Iterator
from typing import Any

from tf_plugin.trees._data._forest import Tree, grow, renumbered
from tf_plugin.trees._formats import _json_fields
from tf_plugin.trees._formats._json_fields import spelling
from tf_plugin.trees._formats._json_records import Records
from tf_plugin.trees._formats._json_values import List, Misshapen, Object, Values
from tf_plugin.trees._formats._keys import Keys
from tf_plugin.trees._formats._source import Source

# Gives a node's label and token, and each child with its edge.
_Describe = Callable[[Any], tuple[str, str, list[tuple[Any, str]]]]

_RECORDS = ". If records hold the trees, pass `tree_key`"
_NOT_SYNTAX = frozenset(
    ["loc", "tokens", "errors", "comments"]
    + [f"{place}Comments" for place in ("leading", "trailing", "inner")]
)


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, Object | List)


def _text(node: Object, key: str) -> str:
    if not _is_scalar(value := node.get(key)):
        raise Misshapen(value, f"{key!r} must be a string or a number")
    return spelling(value)


def _grow(root: Any, describe: _Describe, keys: Keys, used: set[str]) -> Tree:
    """Builds a tree with its edges and fields. Every key that it sees is added to `used`."""
    nodes = []

    def with_edge(held: tuple[Any, str]) -> tuple[str, str, str, list[Any]]:
        node, edge = held
        label, token, children = describe(node)
        nodes.append(node)
        if isinstance(node, Object):
            used.update(node)
            if keys.edge:
                edge = _text(node, keys.edge)
            elif not edge and isinstance(node.get("edge"), str):
                edge = node["edge"]
        return label, token, edge, children

    tree = grow((root, ""), with_edge)
    if keys.fields or _json_fields.TYPES in root:
        try:
            tree.fields, tree._gaps = _json_fields.of_nodes(nodes, keys.fields)
        except ValueError as error:
            raise Misshapen(root, str(error)) from None
        used.update(tree.fields)
    if (numbers := root.get(_json_fields.NUMBERS)) is None:
        return tree
    are_integers = isinstance(numbers, List) and all(type(x) is int for x in numbers)
    if not (are_integers and sorted(numbers) == [*range(len(tree))]):
        raise Misshapen(root, f"{_json_fields.NUMBERS!r} must list 0 to {len(tree) - 1}, once each")
    return renumbered(tree, numbers)


def _by_keys(keys: Keys, lists: set[str]) -> _Describe:
    """Returns a function that reads a node by these keys.

    The function adds to `lists` the keys under which a leaf has words, since those may be the
    children under another name, or objects, since the leaf may be a record.
    """
    label, below, token = keys.label or "label", keys.children or "children", keys.token or "token"
    hint = "" if keys.tree else _RECORDS
    stored = _json_fields.VALUES, _json_fields.TYPES

    def describe(node: Any) -> tuple[str, str, list[Any]]:
        if _is_scalar(node):
            return "", spelling(node), []
        if isinstance(node, List):
            raise Misshapen(node, "a child must be an object or a word, not a list")
        if label not in node and token not in node and not (below in node and len(node) == 1):
            cause = f"no key {label!r} among {[*node]}. Name it with `label_key`{hint}"
            raise Misshapen(node, cause)
        children = node.get(below)
        if children is None:
            for key, value in node.items():
                if key in keys.fields or (key in stored and isinstance(value, Object)):
                    continue
                items = value if isinstance(value, List) else [value]
                if any(isinstance(item, Object) and label in item for item in items):
                    cause = f"{key!r} holds nodes, but `children_key` is {below!r}{hint}"
                    raise Misshapen(value, cause)
                if isinstance(value, List) and any(isinstance(item, str) for item in value):
                    lists.add(key)
                if not keys.tree and any(isinstance(item, Object) for item in items):
                    lists.add(key)
        elif not isinstance(children, List):
            raise Misshapen(node, f"{below!r} must be a list")
        elif any(child is None for child in children):
            raise Misshapen(children, "a child cannot be null")
        return _text(node, label), _text(node, token), [(child, "") for child in children or []]

    return describe


def _start(node: Object) -> Any:
    span = node.get("range")
    return span[0] if isinstance(span, List) and span else node.get("start")


def _describe_estree(node: Object) -> tuple[str, str, list[Any]]:
    children = []
    pending = [(value, key) for key, value in reversed(node.items()) if key not in _NOT_SYNTAX]
    while pending:
        value, key = pending.pop()
        if isinstance(value, List):
            pending.extend((item, key) for item in reversed(value))
        elif isinstance(value, Object) and isinstance(value.get("type"), str):
            children.append((value, key))
        elif isinstance(value, Object):
            pending.extend((item, key) for item in reversed(value.values()))
    if all(type(_start(child)) is int for child, _ in children):
        children.sort(key=lambda held: _start(held[0]))
    value = node.get("value")
    regex = node.get("regex", node)  # Babel has a regular expression's keys in the node itself.
    spellings = [node.get(key) for key in ("name", "raw", "bigint", "value", "operator", "kind")]
    if node["type"] == "TemplateElement" and isinstance(value, Object):
        spellings = [value.get("raw")]
    elif isinstance(regex, Object) and all(type(regex.get(k)) is str for k in ("pattern", "flags")):
        spellings = [f"/{regex['pattern']}/{regex['flags']}"]
    elif node["type"] == "Literal" and "value" in node:
        spellings.append("null")
    token = next((text for text in spellings if text is not None and _is_scalar(text)), None)
    return node["type"], spelling(token), children


def _is_estree(root: Object) -> bool:
    # In ESTree, the `label` of a statement is a node or null.
    labelled = root.get("label") is not None and _is_scalar(root["label"])
    if not isinstance(root.get("type"), str) or labelled or {"children", "token"} & {*root}:
        return False
    # A record may have a `type` too, and ESTree would skip the tree in it.
    return not any(
        isinstance(value, Object) and "children" in value and "type" not in value
        for value in root.values()
    )


def _grow_py150(nodes: List, keys: Keys, used: set[str]) -> Tree:
    if nodes[-1:] == [0]:  # The JavaScript corpus ends each list so.
        nodes.pop()
    if not nodes:
        raise Misshapen(nodes, "a py150 tree must be a list of one or more nodes")
    reached, indices = {0}, {id(node): index for index, node in enumerate(nodes)}

    def at(index: int) -> Object:
        if not isinstance(node := nodes[index], Object) or "type" not in node:
            raise Misshapen(nodes, f"node {index} is not an object with a 'type'")
        return node

    def describe(node: Object) -> tuple[str, str, list[Any]]:
        index = indices[id(node)]
        if not isinstance(children := node.get("children", []), list):
            raise Misshapen(node, "'children' must be a list of indices")
        for child in children:
            if type(child) is not int or not 0 <= child < len(nodes):
                raise Misshapen(children, f"a child of node {index} is not the index of a node")
            if child in reached:
                raise Misshapen(children, f"node {child} has two parents, or is in a cycle")
            reached.add(child)
        return _text(node, "type"), _text(node, "value"), [(at(child), "") for child in children]

    tree = _grow(at(0), describe, keys, used)
    if len(reached) < len(nodes):
        lost = min(set(range(len(nodes))) - reached)
        raise Misshapen(nodes, f"node {lost} is not below node 0")
    return tree


def read(source: Source, format: str, keys: Keys) -> Iterator[Tree]:
    used: set[str] = set()
    lists: set[str] = set()
    by_keys, records = _by_keys(keys, lists), Records(keys, format)
    values = Values(source, List if format == "py150" and not keys.tree else Object)

    def tree_of(root: Any, keys: Keys) -> Tree:
        if format == "py150":
            return _grow_py150(root, keys, used)
        estree = not keys.shape_nodes and _is_estree(root)
        return _grow(root, _describe_estree if estree else by_keys, keys, used)

    try:
        for value in values:
            yield records.read(value, tree_of) if keys.tree else tree_of(value, keys)
    except Misshapen as error:
        raise values.error_at(error.args[0].event, error.args[1]) from None
    if not used:
        return
    named = [
        ("children_key", (keys.children or "children") if lists else None),
        ("label_key", keys.label),
        ("token_key", keys.token),
        ("edge_key", keys.edge),
        *(("fields", name) for name in keys.fields if not keys.tree),
    ]
    for name, key in named:
        if key and key not in used:
            hint = _RECORDS if name == "children_key" and not keys.tree else ""
            cause = f"no node has the `{name}` {key!r}; they have {sorted(used)}{hint}"
            raise source.error(1, 1, cause)
    if keys.tree and (unseen := records.unseen_fields()):
        raise source.error(1, 1, f"no record has the `fields` {unseen[0]!r}")
