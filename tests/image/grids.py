"""Fewer cases than a full product of options."""

import itertools

FORMS = "native", "portable"  # For the fixture `form`, with `indirect=["form"]`.


def pairwise(*axes):
    """Rows in which each value meets each value of every other axis."""
    rows = itertools.product(*(range(len(axis)) for axis in axes))
    unmet = {row: set(itertools.combinations(enumerate(row), 2)) for row in rows}
    chosen = []
    while unmet:
        best = max(unmet, key=lambda row: len(unmet[row]))
        met = unmet[best]
        unmet = {row: left for row, pairs in unmet.items() if (left := pairs - met)}
        chosen.append(tuple(list(axis)[i] for axis, i in zip(axes, best, strict=True)))
    return chosen


def in_turn(rows, values):
    """Adds to each row the next of the values."""
    return [(*row, value) for row, value in zip(rows, itertools.cycle(values))]
