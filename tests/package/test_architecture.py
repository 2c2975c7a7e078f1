"""The directions that imports and includes may take; see docs/architecture.md."""

import ast
import re

from tests.processes import ROOT

PACKAGE = ROOT / "tf_plugin"
AREAS = {"elementwise", "gradients", "image", "optimizers", "trees"}
MAY_USE = {
    "_compat": set(),
    "_native": {"_compat"},
    **{
        area: {"_checks", "_compat", "_files", "_native", "_text", "_wrapper_model"} | AREAS
        for area in AREAS
    },
}
PRIVATE = re.compile(r"tensorflow\.python|keras\.src|__internal__")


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
                if top == "tf_plugin" and below[:1] != [part]:
                    assert below, f"{path} imports the whole package"
                    assert below[0] in allowed, f"{path} imports {below[0]}"
                    assert not any(name.startswith("_") for name in below[1:]), f"{path}: {below}"


def test_private_tensorflow_and_keras_modules_stay_in_compat():
    users = {path.parent.name for path in PACKAGE.rglob("*.py") if PRIVATE.search(path.read_text())}
    assert users == {"_compat"}


def test_the_core_includes_only_itself_highway_and_the_standard_library():
    for area in (ROOT / "cc/core").iterdir():
        areas = {"simd", area.name, *(["image", "optimizers"] if area.name == "cuda" else [])}
        for path in [*area.glob("*.h"), *area.glob("*.cc")]:
            for name in re.findall(r'(?m)^#include ["<](.*/.*)[">]', path.read_text()):
                assert name.startswith(("hwy/", "sys/", *(f"cc/core/{x}/" for x in areas))), path
