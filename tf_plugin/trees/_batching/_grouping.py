"""Chooses which trees go together."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tf_plugin.trees._data._forest import Array, Forest, concatenate


def _starts(sizes: Array, max_trees: int | None, max_nodes: int | None, padded: bool) -> list[int]:
    """Returns where each batch after the first starts. An oversized tree gets its own batch."""
    if max_nodes is None:
        return list(range(0, len(sizes), max_trees or len(sizes)))[1:]
    starts, count, total, widest = [], 0, 0, 0
    for index, size in enumerate(sizes.tolist()):
        nodes = (count + 1) * max(widest, size) if padded else total + size
        if count and (nodes > max_nodes or count == max_trees):
            starts.append(index)
            count = total = widest = 0
        count, total, widest = count + 1, total + size, max(widest, size)
    return starts


class Grouping(NamedTuple):
    max_trees: int | None
    max_nodes: int | None
    padded: bool
    rng: np.random.Generator | None

    def plan(self, sizes: Array) -> tuple[int, Callable[[], list[Array]]]:
        """Gives the number of batches, and a function that lists an epoch's, as tree indices."""
        rng = self.rng
        first = rng.permutation(len(sizes)) if rng else np.arange(len(sizes))
        starts = _starts(sizes[first], self.max_trees, self.max_nodes, self.padded)

        def epoch() -> list[Array]:
            order = rng.permutation(len(sizes)) if rng else first
            if not (rng and self.max_nodes):
                return np.split(order, starts)
            # Trees change places only with others of their size, so every batch still fits.
            places = np.argsort(sizes[first], kind="stable")
            order[places] = order[np.argsort(sizes[order], kind="stable")]
            batches = np.split(order, starts)
            return [batches[index] for index in rng.permutation(len(batches))]

        return len(starts) + 1, epoch


def windows(parts: Iterable[Forest], nodes: int) -> Iterator[Forest]:
    """Joins consecutive forests into windows. All but the last have at least `nodes` nodes."""
    held, count = [], 0
    for part in parts:
        held.append(part)
        if (count := count + part.num_nodes) >= nodes:
            yield concatenate(held)
            held, count = [], 0
    if held:
        yield concatenate(held)
