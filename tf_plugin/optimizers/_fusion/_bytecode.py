"""Reads what a Python function names, without running it."""

import dataclasses
import dis
import functools
import inspect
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
        elif step.opname != "PUSH_NULL" and (step.opname != "EXTENDED_ARG" or step.is_jump_target):
            yield step


def _arguments(code: types.CodeType) -> Iterator[str | None]:
    named, *starred = inspect.getargs(code)
    yield from (*named, *starred)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _arguments(constant)


def _own_lists(code: types.CodeType) -> set[str]:
    """The locals that are only ever assigned `[]`. Adding to one has no effect outside the call."""
    own: set[str] = set()
    others = {*_arguments(code), *code.co_freevars}
    built = 0  # How many such lists are on top of the stack.
    for step in _steps(code):
        op, built = step.opname, 0 if step.is_jump_target else built
        if op == "BUILD_LIST" and step.arg == 0:
            built += 1
        elif op.startswith(("STORE_FAST", "STORE_DEREF")):
            names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            is_own = built >= len(names) and "LOAD" not in op
            (own if is_own else others).update(names)
            built = built - len(names) if is_own else 0
        elif op not in ("SWAP", "ROT_TWO") or (step.arg or 2) > built:
            built = 0
    return own - others


@functools.lru_cache(maxsize=1024)
def read(code: types.CodeType) -> Code:
    steps = list(_steps(code))
    found = Code([], set(), None)
    own_lists = [(f".{name}",) for name in _own_lists(code)]
    for place, step in enumerate(steps):
        op, name = step.opname, step.argval
        if op in _SIDE_EFFECTS or (op == "STORE_DEREF" and name in code.co_freevars):
            found.side_effect = found.side_effect or _SIDE_EFFECTS.get(op, "it sets `{}`").format(
                name
            )
        adds = name in ("append", "extend") and not step.is_jump_target
        if op in _ATTRIBUTES and adds and found.paths[-1] in own_lists:
            found.paths.append((".",))
        elif op in _ATTRIBUTES:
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
