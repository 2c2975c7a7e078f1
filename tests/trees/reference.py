"""The equations of Tai, Socher and Manning (2015), one node at a time, in NumPy."""

import functools

import numpy as np


def random_forest(rng, sizes, arity=None):
    """Flat parents, under a random numbering."""
    parents = []
    for size in sizes:
        room = {len(parents): arity or size}
        parents.append(-1)
        for _ in range(size - 1):
            parent = rng.choice([node for node, left in room.items() if left])
            room[parent] -= 1
            room[len(parents)] = arity or size
            parents.append(parent)
    parents, new = np.array(parents, int), rng.permutation(len(parents))
    renumbered = np.empty(len(parents), np.int32)
    renumbered[new] = np.where(parents < 0, -1, new[parents])
    return renumbered


def padded_forest(rng, sizes, width, arity=None):
    """One tree a row, with the padding anywhere in it."""
    rows = np.full((len(sizes), width), -2, np.int32)
    for row, size in zip(rows, sizes, strict=True):
        places = rng.permutation(width)[:size]
        parents = random_forest(rng, [size] * (size > 0), arity)
        row[places] = np.where(parents < 0, -1, places[parents])
    return rows


def random_weights(rng, features, units, arity=1):
    shapes = (features, 4 * units), (arity * units, (3 + arity) * units), (4 * units,)
    return [rng.normal(size=shape) / np.sqrt(shape[0] if shape[1:] else 2) for shape in shapes]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def children(parents, node):
    return [child for child, parent in enumerate(parents) if parent == node]


def lstm(cell, x, parents, kernel, recurrent, bias, leaf_inputs_only=False):
    """h and c, stacked."""
    if np.ndim(parents) == 2:
        weights = kernel, recurrent, bias, leaf_inputs_only
        return np.stack([lstm(cell, *row, *weights) for row in zip(x, parents, strict=True)], 1)
    n = len(bias) // 4

    @functools.cache
    def state(node):
        if parents[node] == -2:
            return np.zeros((2, n))
        below = children(parents, node)
        own = bias if leaf_inputs_only and below else x[node] @ kernel + bias
        senders = below if cell != "top_down" else [parents[node]] * int(parents[node] >= 0)
        z, kept = own[: 3 * n], 0
        for k, sender in enumerate(senders):
            if cell == "child_sum":
                z = z + state(sender)[0] @ recurrent[:, : 3 * n]
                from_h = state(sender)[0] @ recurrent[:, 3 * n :]
            else:
                z = z + state(sender)[0] @ recurrent[k * n : (k + 1) * n, : 3 * n]
                from_h = sum(
                    state(other)[0] @ recurrent[j * n : (j + 1) * n, (3 + k) * n : (4 + k) * n]
                    for j, other in enumerate(senders)
                )
            kept = kept + sigmoid(own[3 * n :] + from_h) * state(sender)[1]
        i, o, u = np.split(z, 3)
        c = sigmoid(i) * np.tanh(u) + kept
        return np.stack([sigmoid(o) * np.tanh(c), c])

    return np.stack([state(node) for node in range(len(parents))], 1)


def derivative(function, value, direction):
    """Along `direction`, by a complex step, which is exact to rounding."""
    return np.imag(function(value + 1e-30j * direction)) / 1e-30


def schedule(parents, direction):
    """Levels, roots and positions of a flat batch."""

    def path(node):
        return [node] if parents[node] < 0 else [node, *path(parents[node])]

    def height(node):
        return max((height(child) + 1 for child in children(parents, node)), default=0)

    def describe(node):
        if parents[node] == -2:
            return -1, -1, -1
        position = children(parents, parents[node]).index(node) if parents[node] >= 0 else 0
        return height(node) if direction == "up" else len(path(node)) - 1, path(node)[-1], position

    return np.array([describe(node) for node in range(len(parents))]).T
