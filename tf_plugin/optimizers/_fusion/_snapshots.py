"""Undoes what a trace did to a list, set, dict or array."""

import operator
from typing import Any

import numpy as np


def take(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy()
    return {**value} if isinstance(value, dict) else [*value]


def put_back(value: Any, before: Any) -> bool:
    """Says whether the value had changed."""
    if _is_same(take(value), before):
        return False
    if isinstance(value, dict):
        # Only what differs, since Keras's dicts refuse to take a variable back.
        for key in value.keys() - before.keys():
            del value[key]
        value.update({k: x for k, x in before.items() if k not in value or value[k] is not x})
    elif isinstance(value, set):
        value.intersection_update(before)
        value.update(before)
    elif isinstance(value, list):
        value[:] = before
    else:
        value[...] = before
    return True


def _is_same(now: Any, before: Any) -> bool:
    if isinstance(now, np.ndarray):
        return bool(now.tobytes() == before.tobytes())
    if isinstance(now, dict):
        now, before = ([*x, *x.values()] for x in (now, before))
    return len(now) == len(before) and all(map(operator.is_, now, before))
