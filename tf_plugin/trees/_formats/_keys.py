"""The reader's arguments that name JSON keys or CoNLL columns."""

from collections.abc import Iterable
from typing import NamedTuple


class Keys(NamedTuple):
    label: str | None = None
    children: str | None = None
    token: str | None = None
    edge: str | None = None
    fields: tuple[str, ...] = ()
    tree: str | None = None

    @property
    def shape_nodes(self) -> bool:
        """Whether they say what a node is, rather than only what else to keep."""
        return bool(self.label or self.children or self.token)


def field_names(fields: str | Iterable[str]) -> tuple[str, ...]:
    names = tuple(fields) if isinstance(fields, Iterable) else (fields,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"`fields` must be the names of keys or columns; got {fields!r}")
    return (fields,) if isinstance(fields, str) else names
