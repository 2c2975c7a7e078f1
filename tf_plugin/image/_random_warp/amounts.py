"""Checks the arguments that say how much of each change `RandomWarp` draws."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf_plugin import _checks

Amount = float | Sequence[float]


def as_range(
    name: str,
    value: Any,
    requirement: str = "real",
    valid: Callable[[float], bool] = lambda _: True,
) -> tuple[float, float] | None:
    """None if `value` is not a sequence."""
    if np.ndim(value) == 0:
        return None
    if len(value) != 2:
        raise ValueError(f"`{name}` must be a number or (low, high); got {value!r}")
    low, high = (_checks.real(name, limit, requirement, valid) for limit in value)
    if low > high:
        raise ValueError(f"`{name}` must be (low, high), in that order; got {value!r}")
    return low, high


def as_amount(name: str, value: Any, *requirement: Any) -> Amount:
    """A range, or a number that says how far it reaches either way."""
    return as_range(name, value, *requirement) or _checks.not_negative(name, value)


def as_crop_range(name: str, value: Any, *requirement: Any) -> tuple[float, float] | None:
    if value is None:
        return None
    return as_range(name, value if np.ndim(value) else (value, value), *requirement)


def limits(amount: Amount, middle: float = 0) -> Sequence[float]:
    return amount if isinstance(amount, Sequence) else (middle - amount, middle + amount)


def as_pair(name: str, value: Any, meaning: str) -> tuple[Any, Any]:
    if not isinstance(value, list | tuple | np.ndarray) or len(value) != 2:
        raise ValueError(f"`{name}` must be {meaning}; got {value!r}")
    return value[0], value[1]
