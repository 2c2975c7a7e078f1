"""The reader's arguments that name JSON keys or CoNLL columns."""

from collections.abc import Iterable
from typing import NamedTuple


class Keys(NamedTuple):
    label: str | None = None
    children: str | None = None
    token: str | None = None
    edge: str | None = None
    fields: tuple[str, ...] = ()

    @property
    def shape_nodes(self) -> bool:
        """Whether they say what a node is, rather than only what else to keep."""
        return bool(self.label or self.children or self.token)


def field_names(fields: str | Iterable[str]) -> tuple[str, ...]:
    names = tuple(fields) if isinstance(fields, Iterable) and not isinstance(fields, str) else None
    for name in (fields,) if names is None else names:
        if not isinstance(name, str):
            raise TypeError(f"`fields` must be the names of keys or columns; got {name!r}")
    return (str(fields),) if names is None else names
