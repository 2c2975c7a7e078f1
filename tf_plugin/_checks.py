"""Checks of the numbers and options that functions and layers are configured with."""

import math
import numbers
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import tensorflow as tf


def _scalar(name: str, value: Any, kind: type, description: str) -> Any:
    # Such as `dataset.cardinality()`, or a count computed with NumPy.
    if (tf.is_tensor(value) and hasattr(value, "numpy")) or isinstance(value, np.ndarray):
        value = np.asarray(value)[()]
    if isinstance(value, bool) or not isinstance(value, kind):
        raise TypeError(f"`{name}` must be {description}; got {value!r}")
    return value


def real(name: str, value: Any, requirement: str, valid: Callable[[float], bool]) -> float:
    number = float(_scalar(name, value, numbers.Real, "a number"))
    if not (math.isfinite(number) and valid(number)):
        raise ValueError(f"`{name}` must be finite and {requirement}; got {value!r}")
    return number


def finite(name: str, value: Any) -> float:
    return real(name, value, "real", lambda _: True)


def positive(name: str, value: Any) -> float:
    return real(name, value, "positive", lambda x: x > 0)


def not_negative(name: str, value: Any) -> float:
    return real(name, value, "not negative", lambda x: x >= 0)


def integer(name: str, value: Any, least: int) -> int:
    number = int(_scalar(name, value, numbers.Integral, "an integer"))
    if not least <= number < 2**63:
        raise ValueError(f"`{name}` must be at least {least} and fit in int64; got {value!r}")
    return number


def optional_positive(name: str, value: Any) -> float | None:
    return None if value is None else positive(name, value)


def optional_integer(name: str, value: Any, least: int) -> int | None:
    return None if value is None else integer(name, value, least)


def seed(value: Any) -> int | None:
    return optional_integer("seed", value, least=-(2**63))


def fraction(name: str, value: Any) -> float:
    return real(name, value, "from 0 to 1", lambda x: 0 <= x <= 1)


def proper_fraction(name: str, value: Any) -> float:
    return real(name, value, "at least 0 and less than 1", lambda x: 0 <= x < 1)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"`{name}` must be True or False; got {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value
