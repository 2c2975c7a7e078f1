"""Named arrays with a row for each node.

Beside its fields, a tree or forest has their gaps: for a field that some nodes came without, an
array that marks them. So a zero that stands in for a number is never taken for a target.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Fields = dict[str, Array]


def blank(shape: int | tuple[int, ...], dtype: npt.DTypeLike = object) -> Array:
    """What nodes have where they lack a value: the empty string, or zero."""
    values = np.empty(shape, dtype)
    values.fill("" if values.dtype == object else 0)
    return values


def with_rows(fields: Mapping[str, Any], count: int) -> Fields:
    """Checks only the lengths, since users may add to a `fields` dict at any time."""
    arrays = {name: np.asarray(values) for name, values in fields.items()}
    for name, values in arrays.items():
        if values.shape[:1] != (count,):
            raise ValueError(
                f"The field {name!r} must have {count} rows, one a node; got shape {values.shape}"
            )
    return arrays


def checked(fields: Mapping[str, Any] | None, count: int) -> Fields:
    """Copies the fields. Strings become arrays of objects, as labels are."""
    if not isinstance(fields, Mapping | None):
        raise TypeError(f"`fields` must be a dict of arrays; got {type(fields).__name__}")
    arrays = with_rows(fields or {}, count)
    for name, values in arrays.items():
        if not isinstance(name, str):
            raise TypeError(f"The name of a field must be a string; got {name!r}")
        if values.dtype.kind in "biuf":
            arrays[name] = values.copy()
            continue
        # The original is used, because NumPy has turned any numbers among strings into strings.
        arrays[name] = np.array((fields or {})[name], object)
        for value in arrays[name].flat:
            if not isinstance(value, str):
                raise TypeError(
                    f"The field {name!r} must hold only numbers or only strings; got {value!r:.80}"
                )
    return arrays


def for_tensors(values: Array) -> Array:
    """TensorFlow refuses a string that has a lone surrogate, but takes its bytes."""
    if values.dtype == object:
        try:
            "".join(values.flat).encode()
        except UnicodeEncodeError:
            encoded = [string.encode(errors="surrogatepass") for string in values.flat]
            return np.array(encoded, object).reshape(values.shape)
        except TypeError:  # They are not all strings.
            pass
    return values


def _is_text(values: Array) -> bool:
    return values.dtype.kind not in "biuf"


def _described(values: Array) -> str:
    kind = "strings" if _is_text(values) else "numbers"
    return f"rows of {kind} with shape {values.shape[1:]}" if values.ndim > 1 else kind


def check_alike(name: str, first: Array, other: Array) -> None:
    if other.shape[1:] != first.shape[1:] or _is_text(other) != _is_text(first):
        raise ValueError(
            f"The field {name!r} has {_described(first)} in some trees, and "
            f"{_described(other)} in others"
        )


def missing(values: Array, gaps: Array | None) -> Array:
    """Which nodes have no number: those that came without one, and that nobody has filled since."""
    if gaps is None or _is_text(values):
        return np.zeros(len(values), bool)
    unfilled = (values == 0) | np.isnan(values)
    return gaps & unfilled.all(axis=tuple(range(1, values.ndim)))


def joined(
    parts: Sequence[Mapping[str, Any]], gaps: Sequence[Fields], counts: Sequence[int]
) -> tuple[Fields, Fields]:
    """Joins the fields and the gaps of several parts, which have `counts` nodes."""
    if not any(parts):
        return {}, {}
    arrays = list(map(with_rows, parts, counts))
    fields, all_gaps = {}, {}
    for name in dict.fromkeys(name for part in arrays for name in part):
        columns = [part.get(name, np.zeros(n)) for part, n in zip(arrays, counts, strict=True)]
        lacking = [
            missing(column, own.get(name)) if name in part else np.ones(len(column), bool)
            for part, column, own in zip(arrays, columns, gaps, strict=True)
        ]
        # A part without any value does not show what the field holds.
        shows = [not rows.all() for rows in lacking]
        first, *others = [*itertools.compress(columns, shows)] or [
            next(part[name] for part in arrays if name in part)
        ]
        for other in others:
            check_alike(name, first, other)
        fields[name] = np.concatenate(
            [x if shown else _like(first, x) for x, shown in zip(columns, shows, strict=True)],
            dtype=object if _is_text(first) else None,
        )
        if (rows := np.concatenate(lacking)).any():
            all_gaps[name] = rows
    return fields, all_gaps


def _like(model: Array, valueless: Array) -> Array:
    """Blank rows of the same kind as `model`. A NaN among numbers stays one."""
    shape = len(valueless), *model.shape[1:]
    if _is_text(model):
        return blank(shape)
    nulls = np.nonzero(valueless)[0]
    if not nulls.size:
        return blank(shape, model.dtype)
    values = blank(shape, model.dtype if model.dtype.kind == "f" else np.float64)
    values[nulls] = np.nan
    return values
