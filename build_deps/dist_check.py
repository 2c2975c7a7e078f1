"""Installs the package into new environments outside the checkout, and tries it in each."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PYTHONS = "3.10", "3.11", "3.12", "3.13"
BUILD_TOOLS = "scikit-build-core>=1.2", "pybind11>=3", "cmake", "ninja"
SHIPPED = (
    "_native/libtf_plugin_ops.so",
    "_native/libtf_plugin_xla.so",
    "elementwise/include/tf_plugin_backend.h",
    "extend/include/dlpack/dlpack.h",
    "py.typed",
)


class Combination(NamedTuple):
    source: str
    distribution: str
    minor: str
    python: int  # An index into the Pythons to hand, oldest first.


# Between them they have each source, each distribution with each minor, and both ends of Python.
COMBINATIONS = [
    Combination("wheel", "tensorflow-cpu", "2.22", -1),
    Combination("sdist", "tensorflow-cpu", "2.21", 0),
    Combination("git", "tensorflow", "2.22", 0),
    Combination("wheel", "tensorflow", "2.21", -1),
]


def run(*command: object, cwd: Path) -> str:
    words = list(map(str, command))
    path = f"{Path(words[0]).parent}{os.pathsep}{os.environ['PATH']}"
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


def build_wheel(python: Path | str, folder: Path, *options: str) -> Path:
    run(
        python,
        "-m",
        "pip",
        "wheel",
        "--no-build-isolation",
        "--no-deps",
        *options,
        ROOT,
        cwd=folder,
    )
    (wheel,) = folder.glob("*.whl")
    check_wheel(wheel, ROOT, folder, Path(python).parents[1])
    return wheel


def new_environment(base: str, folder: Path) -> Path:
    run(base, "-m", "venv", folder / "env", cwd=folder)
    return folder / "env/bin/python"


def check_own_ops(python: Path, folder: Path) -> None:
    """`load` and `new` need files that are not modules, and that a wheel could leave out."""
    script = "import sys, tf_plugin; print(tf_plugin.extend.load(sys.argv[1]).zero_out([5, 4]))"
    if "[5. 0.]" not in run(python, "-c", script, ROOT / "examples/zero_out.cc", cwd=folder):
        sys.exit("The op of zero_out.cc gave a wrong result")
    run(python.with_name("tf-plugin"), "new", "my-ops", cwd=folder)
    run(python, "-m", "pip", "install", ".", "pytest", cwd=folder / "my-ops")
    run(python, "-m", "pytest", cwd=folder / "my-ops")


def check_installed(python: Path, folder: Path, expected: str | None = None) -> None:
    listed = json.loads(run(python, "-m", "pip", "list", "--format=json", cwd=folder))
    names = [(entry["name"].replace("_", "-"), entry["version"]) for entry in listed]
    found = [
        f"{name}=={version}" for name, version in names if name in ("tensorflow", "tensorflow-cpu")
    ]
    if len(found) != 1 or not found[0].startswith(expected or ""):
        sys.exit(
            f"Expected one TensorFlow, {expected or 'of any kind'}; the environment has {found}"
        )
    minor = ".".join(found[0].partition("==")[2].split(".")[:2])
    if not (version := dict(names)["tf-plugin"]).endswith(f"+tf{minor}"):
        sys.exit(f"The version {version} does not name TensorFlow {minor}")
    run(python.with_name("tf-plugin"), "demo", "--epochs=3", cwd=folder)
    if not (folder / "uncertainty.png").stat().st_size:
        sys.exit("The demo drew nothing")
    check_own_ops(python, folder)
    print(f"  ok with {found[0]} on {run(python, '-V', cwd=folder).strip()}", flush=True)


def check(combination: Combination, folder: Path) -> None:
    source, distribution, minor, index = combination
    python = new_environment(pythons_to_hand()[index], folder)
    install = python, "-m", "pip", "install"
    run(*install, f"{distribution}=={minor}.*", *BUILD_TOOLS, cwd=folder)
    if source == "wheel":
        url = build_wheel(python, folder).as_uri()
    elif source == "sdist":
        hook = f"from scikit_build_core.build import build_sdist; build_sdist({str(folder)!r})"
        run(python, "-c", hook, cwd=ROOT)
        url = next(folder.glob("*.tar.gz")).as_uri()
    else:
        url = f"git+{ROOT.as_uri()}"
    # The newest `tensorflow` is what an isolated build takes, as in a plain `pip install`.
    isolated = (distribution, minor) == ("tensorflow", "2.22")
    # In two steps, since older pips refuse "name[extra] @ git+file:///...".
    run(*install, *["--no-build-isolation"] * (not isolated), url, cwd=folder)
    run(*install, "tf_plugin[demo]", cwd=folder)
    check_installed(python, folder, f"{distribution}=={minor}.")


def check_this_build(folder: Path) -> None:
    """Reuses the objects that `make install` compiled. The wheel brings its own TensorFlow."""
    wheel = build_wheel(sys.executable, folder, f"--config-settings=build-dir={sys.prefix}/build")
    python = new_environment(sys.executable, folder)
    run(python, "-m", "pip", "install", "--no-compile", f"{wheel}[demo]", cwd=folder)
    check_installed(python, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only a wheel of the current build")
    for combination in [None] if parser.parse_args().quick else COMBINATIONS:
        print(combination or "A wheel of the current build", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            if combination:
                check(combination, Path(folder))
            else:
                check_this_build(Path(folder))


if __name__ == "__main__":
    main()
