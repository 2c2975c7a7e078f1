"""Answers for the names of Addons that this area does not define."""

import functools
import sys
from types import ModuleType
from typing import Any

from tf_plugin.addons._homes import FILES, REPLACEMENTS, SHORTCUTS

_AREA = "tf_plugin.addons"


def _advice(names: str, replacement: str | None) -> str:
    answer = f"use {replacement}" if replacement else "there is no replacement"
    return f"For {', '.join(names.split())}, {answer}."


def _refusal(path: str) -> str | None:
    """The message for a path such as `tf_plugin.addons.layers.Maxout`, if Addons had it."""
    module, _, name = path.removeprefix(f"{_AREA}.").partition(".")
    if module in SHORTCUTS:
        module, name = SHORTCUTS[module], module
    rows = REPLACEMENTS.get(module, {})
    if name:
        advice = [_advice(name, use) for names, use in rows.items() if name in names.split()]
    else:
        advice = [] if module in FILES else [_advice(*row) for row in rows.items()]
    return " ".join([f"{path} is not provided.", *advice]) if advice else None


def _attribute(module: ModuleType, name: str) -> Any:
    path = f"{module.__name__}.{name}"
    if sys.modules.get(path) is module:
        return module
    raise AttributeError(_refusal(path) or f"module {module.__name__!r} has no attribute {name!r}")


class _ImportRefuser:
    """`from module import name` drops an AttributeError's text, but first asks the finders."""

    @staticmethod
    def find_spec(path: str, *_: Any) -> None:
        if path.startswith(f"{_AREA}.") and (message := _refusal(path)):
            raise ImportError(message, name=path)


def install(area: ModuleType, *modules: ModuleType) -> None:
    for module in (area, *modules):
        vars(module)["__getattr__"] = functools.partial(_attribute, module)
        vars(module).setdefault("__path__", [])  # Python asks the finders only about packages.
    for module in modules:
        files = FILES[module.__name__.removeprefix(f"{_AREA}.")].split()
        sys.modules.update({f"{module.__name__}.{file}": module for file in files})
    sys.meta_path.append(_ImportRefuser)
