"""Chooses which trees go together."""

from collections.abc import Iterable, Iterator

import numpy as np

from tf_plugin.trees._data._forest import Array, Forest, concatenate


def _pack(sizes: list[int], max_trees: int | None, max_nodes: int, padded: bool) -> list[int]:
    """Returns where each batch after the first starts. An oversized tree gets its own batch."""
    starts, count, total, widest = [], 0, 0, 0
    for index, size in enumerate(sizes):
        nodes = (count + 1) * max(widest, size) if padded else total + size
        if count and (nodes > max_nodes or count == max_trees):
            starts.append(index)
            count = total = widest = 0
        count, total, widest = count + 1, total + size, max(widest, size)
    return starts


class Batcher:
    """Gives each epoch's batches as indices of trees, and the same number of them each time."""

    def __init__(
        self,
        sizes: Array,
        max_trees: int | None,
        max_nodes: int | None,
        padded: bool,
        rng: np.random.Generator | None,
    ) -> None:
        self._sizes, self._rng, self._budgeted = sizes, rng, max_nodes is not None
        self._order = np.arange(len(sizes)) if rng is None else rng.permutation(len(sizes))
        if max_nodes is not None:
            self._starts = _pack(sizes[self._order].tolist(), max_trees, max_nodes, padded)
        else:
            assert max_trees is not None
            self._starts = list(range(max_trees, len(sizes), max_trees))

    def __len__(self) -> int:
        return len(self._starts) + 1

    def epoch(self) -> list[Array]:
        if self._rng is None:
            return np.split(self._order, self._starts)
        order = self._rng.permutation(len(self._sizes))
        if not self._budgeted:
            return np.split(order, self._starts)
        # Trees change places only with others of their size, so every batch still fits.
        places = np.argsort(self._sizes[self._order], kind="stable")
        order[places] = order[np.argsort(self._sizes[order], kind="stable")]
        batches = np.split(order, self._starts)
        return [batches[index] for index in self._rng.permutation(len(batches))]


def windows(parts: Iterable[Forest], nodes: int) -> Iterator[Forest]:
    """Joins consecutive forests into windows. All but the last have at least `nodes` nodes."""
    held, count = [], 0
    for part in filter(None, parts):
        held.append(part)
        if (count := count + part.num_nodes) >= nodes:
            yield concatenate(held)
            held, count = [], 0
    if held:
        yield concatenate(held)
