"""Whether the ops that are being traced will be offered to backends.

`accelerate` must then leave them as they are, or the backends would find nothing to claim.
"""

import contextlib
import contextvars
from collections.abc import Iterator

REASON = "its ops are offered to a backend"
_offered = contextvars.ContextVar("offered", default=False)


def is_offered() -> bool:
    return _offered.get()


@contextlib.contextmanager
def offered() -> Iterator[None]:
    token = _offered.set(True)
    try:
        yield
    finally:
        _offered.reset(token)
