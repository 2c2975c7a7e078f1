"""Reads what a Python function names, without running it."""

import dataclasses
import dis
import functools
import itertools
import re
import types
from collections.abc import Iterator

_ATTRIBUTES = "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"
_SIDE_EFFECTS = {
    **dict.fromkeys(["STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL"], "it sets `{}`"),
    **dict.fromkeys(["STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR"], "it sets an item"),
    **dict.fromkeys(["CHECK_EXC_MATCH", "JUMP_IF_NOT_EXC_MATCH"], "it catches errors"),
    "IMPORT_NAME": "it imports `{}`",
    "MATCH_CLASS": "it matches a class",
}


@dataclasses.dataclass
class Code:
    # Each is a name and the attributes that follow it. A local's name has a dot before it.
    paths: list[tuple[str, ...]]
    texts: set[str]  # Its constant strings.
    side_effect: str | None  # Something that it does, and that a trace would not repeat.


def _steps(code: types.CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, types.CodeType):
            yield from _steps(step.argval)
        elif step.opname not in ("EXTENDED_ARG", "PUSH_NULL"):
            yield step


@functools.lru_cache(maxsize=1024)
def read(code: types.CodeType) -> Code:
    found, steps = Code([], set(), None), list(_steps(code))
    for place, step in enumerate(steps):
        op, name = step.opname, step.argval
        if op in _SIDE_EFFECTS or (op == "STORE_DEREF" and name in code.co_freevars):
            found.side_effect = found.side_effect or _SIDE_EFFECTS.get(op, "it sets `{}`").format(
                name
            )
        if op in _ATTRIBUTES:
            found.paths[-1] += (name,)
        elif name in ("getattr", "hasattr") and _has_constant_name(steps[place + 1 : place + 5]):
            found.paths.append((".", steps[place + 2].argval))
        elif op == "LOAD_GLOBAL" or (op == "LOAD_DEREF" and name in code.co_freevars):
            found.paths.append((name,))
        elif "LOAD_FAST" in op or op == "LOAD_DEREF":  # One op may load two locals.
            found.paths.append((f".{name[-1] if isinstance(name, tuple) else name}",))
        else:
            found.paths.append((".",))
            found.texts |= {name} if op == "LOAD_CONST" and isinstance(name, str) else set()
    found.paths = list(dict.fromkeys(found.paths))
    return found


def _has_constant_name(steps: list[dis.Instruction]) -> bool:
    shape = r"LOAD_(FAST\w*|DEREF) LOAD_CONST (LOAD_(CONST|SMALL_INT) )?(PRE)?CALL"
    return bool(re.match(shape, " ".join(step.opname for step in steps)))


@functools.lru_cache(maxsize=1024)
def names_beside(name: str, code: types.CodeType) -> set[str]:
    """The names in those of the code's statements that mention `name`, and test no type."""
    steps, names = list(_steps(code)), set()
    ends = [i + 1 for i, step in enumerate(steps) if step.opname in ("STORE_ATTR", "POP_TOP")]
    for start, end in itertools.pairwise([0, *ends]):
        own = {step.argval for step in steps[start:end] if step.opcode in dis.hasname}
        names |= own if name in own and "isinstance" not in own else set()
    return names


def contents(cell: types.CellType, default: object = None) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # Its variable has no value yet.
        return default
