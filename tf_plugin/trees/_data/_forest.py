"""Trees in memory."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np
import numpy.typing as npt

from tf_plugin import _native
from tf_plugin._text import escaped
from tf_plugin.trees._data import _fields, _split
from tf_plugin.trees._data._fields import Array as Array
from tf_plugin.trees._data._fields import Fields

# Gives a node's label, token, edge and children.
Describe = Callable[[Any], tuple[str, str, str, list[Any]]]

NO_PARENT, PADDING = -1, -2
_DEEPEST_INDENT = 40
_STRINGS = "labels", "tokens", "edges"
_NO_GAPS: Fields = {}  # Gaps are replaced, never changed.


class Tree:
    """One tree, in which each node has a parent, a label, a token, an edge and perhaps fields.

    `len(tree)` is the number of nodes, and `print(tree)` draws the tree. The arguments are kept as
    attributes: `parents` as an int32 array, `fields` as a dict of arrays, and the others as lists.
    Two trees are equal if their parents, labels and tokens are.

    Args:
        parents: For each node, the index of its parent, or -1 for the root. Any numbering is
            valid, and siblings are ordered by index.
        labels: A string for each node, such as its part of speech. They are empty by default.
        tokens: A string for each node, such as its word. They are empty by default.
        edges: A string for each node, which labels its link to its parent. They are empty by
            default.
        fields: Named arrays of numbers or of strings, each with a row for each node.

    Raises:
        ValueError: If `parents` is not exactly one tree, or the arguments differ in length.

    Examples:
        >>> print(tf_plugin.trees.Tree([-1, 0, 0], ["NP", "DT", "NN"], ["", "the", "dog"]))
        NP
        ├─ DT 'the'
        └─ NN 'dog'
    """

    parents: Array
    labels: list[str]
    tokens: list[str]
    edges: list[str]
    fields: Fields
    _gaps: Fields = _NO_GAPS

    def __init__(
        self,
        parents: npt.ArrayLike,
        labels: Iterable[str] | None = None,
        tokens: Iterable[str] | None = None,
        edges: Iterable[str] | None = None,
        fields: Mapping[str, npt.ArrayLike] | None = None,
    ) -> None:
        given = np.asarray(parents)
        if given.ndim != 1 or given.dtype.kind not in "iu":
            raise ValueError(f"`parents` must be a list of one or more integers; got {parents!r}")
        if (outside := np.flatnonzero((given < NO_PARENT) | (given >= len(given)))).size:
            raise ValueError(
                f"node {outside[0]} has parent {given[outside[0]]}, but a parent is below "
                f"{len(given)}, or -1 for the root"
            )
        self.parents = given.astype(np.int32)
        if fault := _native.libraries.core.fault_in_parents(self.parents):
            raise ValueError(fault)
        if (roots := np.flatnonzero(given == NO_PARENT)).size != 1:
            raise ValueError(f"A tree has one root; got nodes {roots[:8].tolist()}")
        self.labels = _strings("labels", labels, len(given))
        self.tokens = _strings("tokens", tokens, len(given))
        self.edges = _strings("edges", edges, len(given))
        self.fields = _fields.checked(fields, len(given))

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Older pickles have no edges or fields.
        vars(self).update({"edges": [""] * len(state["parents"]), "fields": {}, **state})

    def __len__(self) -> int:
        return len(self.parents)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and _equal(self, other)

    def __repr__(self) -> str:
        return f"<Tree of {len(self)} nodes>"

    def __str__(self) -> str:
        children = children_of(self)
        lines: list[str] = []
        continues: list[bool] = []  # For each open node, whether a sibling follows it.
        for node, entering in walk(children):
            if not entering:
                continues.pop()
                continue
            depth, parent = len(continues), self.parents[node]
            continues.append(parent != NO_PARENT and children[parent][-1] != node)
            shown = continues[max(1, depth - _DEEPEST_INDENT + 1) : depth]
            indent = "".join("│  " if more else "   " for more in shown)
            if depth > _DEEPEST_INDENT:
                indent = f"[depth {depth}] {indent}"
            branch = "" if depth == 0 else "├─ " if continues[-1] else "└─ "
            token = self.tokens[node] and repr(self.tokens[node])
            lines.append(indent + branch + (f"{escaped(self.labels[node])} {token}".strip() or "·"))
        return "\n".join(lines)


class Forest:
    """A sequence of trees, stored in flat arrays.

    An integer index gives a `Tree`. A slice or a list of indices gives another `Forest`, and `+`
    joins two forests. Edges and fields follow their nodes, but play no part in equality. Trees that
    lack a field which others have get empty strings or zeros for it, which `dataset` does not
    take for targets.

    Args:
        trees: The `Tree`s to hold, with fewer than 2^31 nodes in all.

    Attributes:
        parents: Each node's parent, or -1 for a root, with shape `[num_nodes]`. Nodes are numbered
            through the whole forest, which is how the layers take them.
        labels: An array with each node's label.
        tokens: An array with each node's token.
        edges: An array with the label of each node's link to its parent.
        fields: A dict of arrays, each with a row for each node. You may add your own.
        sizes: An array with each tree's number of nodes.
        num_nodes: The number of nodes in all the trees.

    Examples:
        >>> Tree = tf_plugin.trees.Tree
        >>> forest = tf_plugin.trees.Forest([Tree([-1, 0]), Tree([-1, 0, 0])])
        >>> forest.parents.tolist(), forest.sizes.tolist()
        ([-1, 0, -1, 2, 2], [2, 3])
        >>> forest[1]
        <Tree of 3 nodes>
    """

    parents: Array
    labels: Array
    tokens: Array
    edges: Array
    fields: Fields
    sizes: Array
    _gaps: Fields = _NO_GAPS

    def __init__(self, trees: Iterable[Tree] = ()) -> None:
        trees = list(trees)
        for tree in trees:
            if not isinstance(tree, Tree):
                raise TypeError(f"`trees` must hold Tree objects; got {type(tree).__name__}")
        self._set(
            np.concatenate([np.zeros(0, np.int32), *(tree.parents for tree in trees)]),
            np.array([len(tree) for tree in trees], np.int64),
            [np.array([x for tree in trees for x in getattr(tree, n)], object) for n in _STRINGS],
            *_joined_fields(trees),
        )

    def _set(
        self,
        own_parents: Array,
        sizes: Array,
        strings: Iterable[Array],
        fields: Fields,
        gaps: Fields,
    ) -> None:
        if len(own_parents) >= 2**31:
            raise ValueError("A Forest holds fewer than 2^31 nodes; use trees.stream for more")
        self._own_parents, self._starts = own_parents, np.cumsum(sizes) - sizes
        self.parents, self.sizes = joined_parents(own_parents, sizes), sizes
        self.labels, self.tokens, self.edges = strings
        self.fields, self._gaps = fields, gaps
        # These are read-only, because a change to them would not reach the trees.
        self.parents.flags.writeable = self.sizes.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Older pickles have no edges or fields.
        vars(self).update({"edges": _fields.blank(len(state["parents"])), "fields": {}, **state})

    @property
    def num_nodes(self) -> int:
        """The number of nodes in all the trees."""
        return len(self.parents)

    def split(self, outputs: Any, *, padded: bool | None = None) -> list[Any]:
        """Gives values for the nodes back tree by tree, such as what `model.predict` returns.

        Args:
            outputs: An array with a row for each node, in the order of this forest; or a padded
                one, with shape `[trees, width, ...]`; or a list or dict of such outputs.
            padded: Whether the arrays are padded. By default, those with a row for each tree and
                at least three axes are.

        Returns:
            A list with an array for each tree, which has a row for each of its nodes. For several
            outputs, each tree has a tuple or dict of such arrays.

        Raises:
            ValueError: If the shape of an array does not fit the forest.

        Examples:
            >>> forest = tf_plugin.trees.parse("(NP (DT the) (NN dog)) (NN rain)")
            >>> [part.tolist() for part in forest.split([10, 11, 12, 13])]
            [[10, 11, 12], [13]]
        """
        return _split.split(outputs, self.sizes, padded)

    def __len__(self) -> int:
        return len(self.sizes)

    @overload
    def __getitem__(self, index: int) -> Tree: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | Array) -> "Forest": ...
    def __getitem__(self, index: Any) -> "Tree | Forest":
        several = isinstance(index, slice) or np.ndim(index) > 0
        nodes: Array | slice
        if several:
            nodes = nodes_of(self, index)
        else:
            start = self._starts[operator.index(index)]
            nodes = slice(start, start + self.sizes[index])
        parents, strings = self._own_parents[nodes], [getattr(self, n)[nodes] for n in _STRINGS]
        fields = _fields.with_rows(self.fields, self.num_nodes)
        fields = {name: values[nodes].copy() for name, values in fields.items()}
        gaps = {name: values[nodes] for name, values in self._gaps.items()}
        if several:
            return assemble(parents, self.sizes[index], strings, fields, gaps)
        return _trusted_tree(parents, strings, fields, gaps)

    def __iter__(self) -> Iterator[Tree]:
        return (self[index] for index in range(len(self)))

    def __add__(self, other: "Forest") -> "Forest":
        return concatenate([self, other]) if isinstance(other, Forest) else NotImplemented

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Forest) and _equal(self, other)

    def __repr__(self) -> str:
        return f"<Forest of {len(self)} trees, {self.num_nodes} nodes>"


def _strings(name: str, values: Iterable[str] | None, count: int) -> list[str]:
    if isinstance(values, str):
        raise TypeError(f"`{name}` must be a list of strings; got {values!r:.80}")
    strings = [""] * count if values is None else list(values)
    if len(strings) != count:
        raise ValueError(f"`{name}` must have {count} entries, one a node; got {len(strings)}")
    for string in strings:
        if not isinstance(string, str):
            raise TypeError(f"`{name}` must hold strings; got {string!r}")
    return strings


def _equal(first: Tree | Forest, second: Tree | Forest) -> bool:
    pairs = (first.labels, second.labels), (first.tokens, second.tokens)
    return np.array_equal(first.parents, second.parents) and all([*a] == [*b] for a, b in pairs)


def _trusted_tree(
    parents: npt.ArrayLike, strings: Iterable[Iterable[str]], fields: Fields, gaps: Fields
) -> Tree:
    tree = Tree.__new__(Tree)
    tree.parents, tree.fields, tree._gaps = np.array(parents, np.int32), fields, gaps
    tree.labels, tree.tokens, tree.edges = map(list, strings)
    return tree


def grow(root: Any, describe: Describe) -> Tree:
    """The tree below `root`. Its nodes are described, and numbered, in preorder."""
    rows: list[tuple[int, str, str, str]] = []
    pending = [(root, NO_PARENT)]
    while pending:
        node, parent = pending.pop()
        label, token, edge, children = describe(node)
        pending.extend((child, len(rows)) for child in reversed(children))
        rows.append((parent, label, token, edge))
    parents, *strings = zip(*rows, strict=True)
    return _trusted_tree(parents, strings, {}, {})


def renumbered(tree: Tree, numbers: Sequence[int]) -> Tree:
    """The same tree, in which node i has become `numbers[i]`."""
    old = np.argsort(numbers)
    parents = np.array([*numbers, NO_PARENT])[tree.parents[old]]
    strings = [np.array(getattr(tree, name), object)[old] for name in _STRINGS]
    fields, gaps = ({name: x[name][old] for name in x} for x in (tree.fields, tree._gaps))
    return _trusted_tree(parents, strings, fields, gaps)


def assemble(
    own_parents: Array, sizes: Array, strings: Iterable[Array], fields: Fields, gaps: Fields
) -> Forest:
    """Makes a forest from arrays without checking them. `own_parents` is numbered per tree."""
    forest = Forest.__new__(Forest)
    forest._set(own_parents, sizes, strings, fields, gaps)
    return forest


def concatenate(forests: Iterable[Forest]) -> Forest:
    parts = list(forests) or [Forest()]
    if len(parts) == 1:
        return parts[0]
    names = "_own_parents", "sizes", *_STRINGS
    parents, sizes, *strings = (np.concatenate([getattr(x, n) for x in parts]) for n in names)
    return assemble(parents, sizes, strings, *_joined_fields(parts))


def _joined_fields(parts: Sequence[Tree | Forest]) -> tuple[Fields, Fields]:
    fields, gaps = [part.fields for part in parts], [part._gaps for part in parts]
    return _fields.joined(fields, gaps, [len(part.parents) for part in parts])


def joined_parents(own_parents: Array, sizes: Array) -> Array:
    starts = np.repeat((np.cumsum(sizes) - sizes).astype(np.int32), sizes)
    return np.where(own_parents < 0, own_parents, own_parents + starts)


def nodes_of(forest: Forest, trees: Any) -> Array:
    """The indices of all nodes of these trees."""
    sizes = forest.sizes[trees]
    shifts = forest._starts[trees] - (np.cumsum(sizes) - sizes)
    return np.repeat(shifts, sizes) + np.arange(sizes.sum())


def children_of(tree: Tree) -> list[list[int]]:
    """Lists each node's children. An extra last list holds the root, so index -1 finds it."""
    children: list[list[int]] = [[] for _ in range(len(tree) + 1)]
    for node, parent in enumerate(tree.parents.tolist()):
        children[parent].append(node)
    return children


def walk(children: list[list[int]]) -> Iterator[tuple[int, bool]]:
    """Gives `(node, True)` before a node's descendants and `(node, False)` after them."""
    pending = [(children[NO_PARENT][0], True)]
    while pending:
        node, entering = pending.pop()
        yield node, entering
        if entering:
            pending.append((node, False))
            pending.extend((child, True) for child in reversed(children[node]))
