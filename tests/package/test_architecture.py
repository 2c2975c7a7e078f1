"""The directions that imports and includes may take; see docs/architecture.md."""

import ast
import re

from tests.processes import ROOT

PACKAGE = ROOT / "tf_plugin"
AREAS = {"bayes", "elementwise", "extend", "gradients", "image", "nn", "optimizers", "trees"}
AREAS |= {"addons"}
HELPERS = {"_checks", "_files", "_text"}
# Each shared package may use the helpers and the packages before it.
SHARED = ["_tf", "_native", "_posterior", "_regions"]
MAY_USE = {
    **{part: HELPERS | set(SHARED[:place]) for place, part in enumerate(SHARED)},
    **{area: HELPERS | set(SHARED) | AREAS for area in AREAS},
}
# `accelerate` fuses the step of an optimizer that it must not replace, and speeds up chains.
BRIDGES = {
    ("nn", "optimizers", "_fusion", "_in_place"),
    ("bayes", "nn", "_accelerate", "accelerate"),
}
# `addons` publishes ops and rules that live beside their kin.
LENT = {("addons", "nn", "_ops"), ("addons", "optimizers", "_rules")}
CORE_MAY_USE = {
    "runtime": [],
    "optimizers": ["elementwise", "random", "simd"],
    "nn": ["random", "simd"],
    "cuda": ["image", "optimizers", "random"],
}
PRIVATE = re.compile(r'(from |import |: ")(tensorflow\.(python|core)|keras\.src)|__internal__')


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_python_imports_point_one_way():
    for part, allowed in MAY_USE.items():
        paths = list((PACKAGE / part).rglob("*.py"))
        assert paths
        for path in paths:
            for top, *below in (name.split(".") for name in imported_names(path)):
                is_allowed = (part, *below) in BRIDGES or (part, *below[:2]) in LENT
                if top == "tf_plugin" and below[:1] != [part] and not is_allowed:
                    assert below, f"{path} imports the whole package"
                    assert below[0] in allowed, f"{path} imports {below[0]}"
                    assert not any(name.startswith("_") for name in below[1:]), f"{path}: {below}"


def test_the_parts_of_trees_import_one_way():
    uses = {"_data": [], "_formats": ["_data"], "_layers": ["_data"]}
    for part, allowed in uses.items():
        paths = (PACKAGE / "trees" / part).glob("*.py")
        names = [name.split(".") for path in paths for name in imported_names(path)]
        assert {name[2] for name in names if name[1:2] == ["trees"]} == {part, *allowed}


def test_private_tensorflow_and_keras_modules_are_named_in_one_file():
    users = {path.name for path in PACKAGE.rglob("*.py") if PRIVATE.search(path.read_text())}
    assert users == {"private.py"}


def test_the_core_includes_only_itself_highway_and_the_standard_library():
    for area in (ROOT / "cc/core").iterdir():
        areas = {"runtime", area.name, *CORE_MAY_USE.get(area.name, ["simd"])}
        for path in [*area.glob("*.h"), *area.glob("*.cc")]:
            for name in re.findall(r'(?m)^#include ["<](.*/.*)[">]', path.read_text()):
                assert name.startswith(("hwy/", "sys/", *(f"cc/core/{x}/" for x in areas))), path
