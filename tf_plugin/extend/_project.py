"""Writes the project of `tf-plugin new`."""

import keyword
import re
import shutil
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import tensorflow as tf

from tf_plugin.extend._build import include_dir

_TEMPLATES = Path(__file__).with_name("templates")
_TAKEN = {"keras", "numpy", "pytest", "setuptools", "tensorflow", "tf_plugin"}


def write(folder: Path, cpp: bool) -> list[Path]:
    """Makes the folder, whose name is the project's, whole or not at all. Returns its files."""
    name = folder.name
    package = name.replace("-", "_").lower()
    if not re.fullmatch(r"[A-Za-z]([\w-]{0,62}[A-Za-z0-9])?", name, re.ASCII):
        raise ValueError(
            f"{name!r} cannot be a project's name. Use up to 64 letters, digits, - and _, "
            "starting with a letter, as in my-ops."
        )
    if keyword.iskeyword(package) or package in _TAKEN | sys.stdlib_module_names:
        raise ValueError(f"`import {package}` would not find the project. Choose another name.")
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise FileExistsError(f"{folder} already exists")
    distribution = (
        "tensorflow-cpu" if any(metadata.distributions(name="tensorflow-cpu")) else "tensorflow"
    )
    fields = {
        "NAME": name,
        "PACKAGE": package,
        "OP": package.title().replace("_", ""),
        "TENSORFLOW": f"{distribution}=={'.'.join(tf.__version__.split('.')[:2])}.*",
    }
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        made = Path(scratch, name)
        for root in (_TEMPLATES / "common", _TEMPLATES / ("cpp" if cpp else "c")):
            for template in root.rglob("*.in"):
                relative = str(template.relative_to(root).with_suffix(""))
                target = made / relative.replace("PACKAGE", package)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_text(
                    re.sub(r"@([A-Z]+)@", lambda x: fields[x[1]], template.read_text())
                )
        if not cpp:
            shutil.copytree(include_dir(), made / "include")
        made.replace(folder)
    return sorted(path for path in folder.rglob("*") if path.is_file())
