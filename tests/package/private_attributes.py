"""Finds the private attributes of TensorFlow and Keras that the package uses."""

import ast
import functools
import importlib
import inspect
import re
from pathlib import Path

from tests.processes import ROOT

SOURCES = sorted((ROOT / "tf_plugin").rglob("*.py"))
_BY_NAME = "getattr", "hasattr", "setattr", "delattr"


def _is_private(name):
    # Named tuples, `ctypes` and `sys` have such names too, and those are public.
    standard = "_replace", "_asdict", "_fields", "_make", "_getframe", "_fields_", "_handle"
    return re.fullmatch(r"_(?!tf_plugin)[a-z]\w*", name) and name not in standard


def _defined_in(tree):
    """The names of functions and fields, and of what is assigned to `self`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.ClassDef):
            for statement in node.body:
                if isinstance(statement, ast.Assign | ast.AnnAssign):
                    yield from (x.id for x in ast.walk(statement) if _is_stored(x, ast.Name))
        elif _is_stored(node, ast.Attribute) and ast.unparse(node.value) == "self":
            yield node.attr


def _is_stored(node, kind):
    return isinstance(node, kind) and isinstance(node.ctx, ast.Store)


def _used_in(tree):
    """Attributes, and strings that may be the names of attributes."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


@functools.cache
def _defined_by(cls):
    """By the class's own file, if that is one of TensorFlow or Keras."""
    if not cls.__module__.startswith(("keras.", "tensorflow.")):
        return set()
    tree = ast.parse(Path(inspect.getfile(cls)).read_text())
    classes = [x for x in ast.walk(tree) if isinstance(x, ast.ClassDef) and x.name == cls.__name__]
    return {name for each in classes for name in _defined_in(each)} | set(vars(cls))


def in_use(foreign_bases):
    """`foreign_bases` are those of the classes that the package makes at run time."""
    own, used, inherited = set(), set(), set()
    for path in SOURCES:
        tree = ast.parse(path.read_text())
        own.update(_defined_in(tree), path.parts, [path.stem])
        used.update(_used_in(tree))
        if path.stem != "__main__":
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            module = importlib.import_module(name.removesuffix(".__init__"))
            for value in filter(inspect.isclass, vars(module).values()):
                if value.__module__ == module.__name__:
                    foreign_bases = [*foreign_bases, value]
    for base in {base for cls in foreign_bases for base in cls.__mro__}:
        inherited |= _defined_by(base)
    return set(filter(_is_private, (used - own) | (own & inherited)))
