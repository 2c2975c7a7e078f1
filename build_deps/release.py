"""Builds the sdist, and one wheel for every supported TensorFlow, and checks both for an index."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from build_deps import probe

ROOT = Path(__file__).resolve().parents[1]


def run_module(*words: object, **variables: str) -> None:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, "-m", *map(str, words)]
    subprocess.run(command, cwd=ROOT, env={**os.environ, "PATH": path, **variables}, check=True)


def fetch(minor: str) -> str:
    """Unpacks that minor outside the environment, for its headers and libraries."""
    folder = Path(sys.prefix, f"tensorflow-{minor}")
    if not folder.exists():
        print(f"Fetching {probe.SMALL} {minor}.", flush=True)
        options = "--quiet", "--no-deps", "--no-compile", "--target", folder
        run_module("pip", "install", *options, f"{probe.SMALL}=={minor}.*")
    return str(folder)


def build(into: Path) -> None:
    own = probe.tensorflows()[0].minor
    others = os.pathsep.join(fetch(minor) for minor in probe.SUPPORTED_MINORS if minor != own)
    with tempfile.TemporaryDirectory() as scratch:
        # The objects of `make install` are in this folder, so the core is not compiled again.
        options = "--no-isolation", f"--config-setting=build-dir={sys.prefix}/build"
        variables = {probe.OTHERS_VARIABLE: others}
        run_module("build", "--sdist", "--wheel", *options, "--outdir", scratch, **variables)
        (plain,), (sdist,) = Path(scratch).glob("*.whl"), Path(scratch).glob("*.tar.gz")
        # An index takes only manylinux tags. TensorFlow's libraries come with TensorFlow.
        run_module("auditwheel", "repair", "--exclude=libtensorflow*", "-w", into, plain)
        shutil.copy(sdist, into)
    run_module("twine", "check", "--strict", *into.glob("tf_plugin-*"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    build(parser.parse_args().folder.absolute())
