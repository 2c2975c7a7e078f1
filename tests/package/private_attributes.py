"""Finds the private attributes of TensorFlow and Keras that the package uses.

It has no types to go by. A private name counts as theirs if the part of the package that uses it
does not define it, or if it does and one of that part's classes also inherits it from them.
"""

import ast
import collections
import functools
import importlib
import inspect
import re
from pathlib import Path

from tests.processes import ROOT

PACKAGE = ROOT / "tf_plugin"
SOURCES = sorted(PACKAGE.rglob("*.py"))
# Named tuples, `ctypes` and `sys` have these, and they are public.
_STANDARD = "_replace", "_asdict", "_fields", "_make", "_getframe", "_handle", "_name"
# These only look like theirs.
_NOT_THEIRS = "_check_usable", "_seeds", "_module", "_proxy", "_own_rule", "_slots", "_trial_load"
_NOT_THEIRS += "_tuplegetter", "_wrapped"


def _is_private(name):
    return (
        re.fullmatch(r"_(?!tf_plugin)[A-Za-z]\w*[^_]", name) and name not in _STANDARD + _NOT_THEIRS
    )


def _is_stored(node, kind):
    return isinstance(node, kind) and isinstance(node.ctx, ast.Store)


def _defined_in(tree, on_any_object=False):
    """The names of functions, classes and their fields, and of what is assigned to `self`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        if isinstance(node, ast.ClassDef | ast.Module):
            for statement in node.body:
                if isinstance(statement, ast.Assign | ast.AnnAssign):
                    yield from (x.id for x in ast.walk(statement) if _is_stored(x, ast.Name))
        elif _is_stored(node, ast.Attribute) and (on_any_object or _is_self(node.value)):
            yield node.attr


def _is_self(node):
    return isinstance(node, ast.Name) and node.id == "self"


@functools.cache
def _used_in(tree):
    """Attributes, and strings that may be the name of one or a dotted path to one."""
    pieces = {x for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for x in node.values}
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            names.add(node.attr)
        elif isinstance(node, ast.Constant) and node not in pieces:
            is_a_path = re.fullmatch(r"(?!tf_plugin)[\w.\[\]]+", text := str(node.value))
            names.update(re.findall(r"\w+", text) if is_a_path else ())
    return names


@functools.cache
def _tree_of(path):
    return ast.parse(Path(path).read_text() if Path(path).suffix == ".py" else "")


def _is_theirs(cls):
    return cls.__module__.startswith(("keras.", "tensorflow."))


@functools.cache
def defined_by(owner):
    """What a module of theirs, or a class and its bases, has or may come to have."""
    if inspect.ismodule(owner):
        tree = _tree_of(inspect.getfile(owner))
        strings = (x.value for x in ast.walk(tree) if isinstance(x, ast.Constant))
        return {*vars(owner), *_defined_in(tree, on_any_object=True), *strings}
    names = set()
    for base in filter(_is_theirs, owner.__mro__):
        names.update(vars(base))
        for node in _tree_of(inspect.getfile(inspect.getmodule(base))).body:
            if isinstance(node, ast.ClassDef) and node.name == base.__name__:
                names.update(_defined_in(node))
    return names


def _classes_in(path):
    if path.stem in ("__main__", "_trial_load"):  # These are scripts.
        return []
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    classes = filter(inspect.isclass, vars(importlib.import_module(name)).values())
    return [cls for cls in classes if cls.__module__ == name]


def mentioned():
    trees = list(map(_tree_of, SOURCES))
    return {name for tree in trees for name in (*_used_in(tree), *_defined_in(tree))}


def in_use():
    parts = collections.defaultdict(list)
    for path in SOURCES:
        parts[path.relative_to(PACKAGE).parts[0]].append(path)
    shared = {name for path in parts["_tf"] for name in _defined_in(_tree_of(path))}
    found = set()
    for paths in parts.values():
        own = {name for path in paths for name in _defined_in(_tree_of(path))}
        used = {name for path in paths for name in _used_in(_tree_of(path))}
        inherited = {x for path in paths for cls in _classes_in(path) for x in defined_by(cls)}
        found |= (used - own - shared) | (own & inherited)
    return set(filter(_is_private, found))
