"""Installs the package into new environments outside the checkout, and tries it in each.

`make wheel` must have filled dist/.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from build_deps.probe import SMALL, SUPPORTED_MINORS

ROOT = Path(__file__).resolve().parents[1]
DIST = ROOT / "dist"
PYTHONS = "3.10", "3.11", "3.12", "3.13"
SHIPPED = (
    *(f"_native/tf{x}/libtf_plugin_{y}.so" for x in SUPPORTED_MINORS for y in ("ops", "xla")),
    "elementwise/include/tf_plugin_backend.h",
    "extend/include/dlpack/dlpack.h",
    "extend/saved_op.c",
    "py.typed",
)


class Combination(NamedTuple):
    source: str
    tensorflow: str | None  # What the environment has beforehand.
    python: int | None = None  # An index into the Pythons to hand, oldest first; else this one.


COMBINATIONS = [
    Combination("wheel", f"{SMALL}==2.21"),  # The tests themselves run on the newest minor.
    Combination("wheel", f"{SMALL}==2.22"),
    Combination("wheel", "tensorflow==2.21"),
    Combination("wheel", "tensorflow==2.22"),
    Combination("sdist", f"{SMALL}==2.21", 0),
    Combination("git", f"{SMALL}==2.22", -1),
    Combination("clone", None),
]


def run(*command: object, cwd: Path, compiler: bool = True) -> str:
    words = list(map(str, command))
    path = os.pathsep.join([str(Path(words[0]).parent), *[os.environ["PATH"]] * compiler])
    environment = {**os.environ, "PATH": path, "TF_PLUGIN_CACHE": str(cwd / "cache")}
    done = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"Failed: {' '.join(words)}\n{done.stdout}{done.stderr}")
    return done.stdout


def pythons_to_hand() -> list[str]:
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    found = []
    for version in PYTHONS:
        name = f"python{version}"
        candidates = [*map(str, pyenv.glob(f"{version}.*/bin/{name}")), shutil.which(name)]
        working = (
            x
            for x in candidates
            if x and not subprocess.run([x, "-V"], capture_output=True).returncode
        )
        found += [next(working, "")]
    return [python for python in found if python] or [sys.executable]


def check_wheel(wheel: Path, *private_paths: Path | str) -> None:
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        if missing := [name for name in SHIPPED if f"tf_plugin/{name}" not in names]:
            sys.exit(f"{wheel.name} lacks {missing}")
        for name in names:
            for path in private_paths:
                if str(path).encode() in archive.read(name):
                    sys.exit(f"{name} in {wheel.name} holds the build path {path}")


def check_own_ops(python: Path, folder: Path) -> None:
    """`load` and `new` need files that are not modules, and that a wheel could leave out."""
    script = "import sys, tf_plugin; print(tf_plugin.extend.load(sys.argv[1]).zero_out([5, 4]))"
    if "[5. 0.]" not in run(python, "-c", script, ROOT / "examples/zero_out.cc", cwd=folder):
        sys.exit("The op of zero_out.cc gave a wrong result")
    run(python.with_name("tf-plugin"), "new", "my-ops", cwd=folder)
    run(python, "-m", "pip", "install", ".", "pytest", cwd=folder / "my-ops")
    run(python, "-m", "pytest", cwd=folder / "my-ops")


def tensorflows_of(python: Path, folder: Path) -> list[str]:
    listed = json.loads(run(python, "-m", "pip", "list", "--format=json", cwd=folder))
    found = [(entry["name"].replace("_", "-"), entry["version"]) for entry in listed]
    return [f"{x}=={version}" for x, version in found if x in ("tensorflow", "tensorflow-cpu")]


def check(combination: Combination, folder: Path) -> None:
    source, tensorflow, index = combination
    base = sys.executable if index is None else pythons_to_hand()[index]
    run(base, "-m", "venv", folder / "env", cwd=folder)
    python = folder / "env/bin/python"
    install = python, "-m", "pip", "install", "--no-compile"
    if tensorflow:
        run(*install, f"{tensorflow}.*", cwd=folder)
    before = tensorflows_of(python, folder)

    by_name = "--find-links", DIST, f"tf_plugin[demo]=={metadata.version('tf_plugin')}"
    compiler = source != "wheel"
    if source in ("git", "clone"):
        # In two steps, since older pips refuse "name[extra] @ git+file:///...".
        run(*install, f"git+{ROOT.as_uri()}" if source == "git" else ROOT, cwd=folder)
    # An earlier build of the same version must not come from pip's cache.
    kind = ["--no-binary=tf_plugin", "--no-cache-dir"] if source == "sdist" else []
    run(*install, *kind, *by_name, cwd=folder, compiler=compiler)

    after = tensorflows_of(python, folder)
    if len(after) != 1 or before not in ([], after):
        sys.exit(f"The environment had {before}, and now has {after}")
    run(python.with_name("tf-plugin"), "demo", "--epochs=3", cwd=folder, compiler=compiler)
    if not (folder / "uncertainty.png").stat().st_size:
        sys.exit("The demo drew nothing")
    check_own_ops(python, folder)
    print(f"  ok with {after[0]} on {run(python, '-V', cwd=folder).strip()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the wheel, in one environment")
    combinations = COMBINATIONS[:1] if parser.parse_args().quick else COMBINATIONS
    (wheel,) = DIST.glob("tf_plugin-*.whl")
    check_wheel(wheel, ROOT, sys.prefix)
    for combination in combinations:
        print(combination, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            check(combination, Path(folder))


if __name__ == "__main__":
    main()
