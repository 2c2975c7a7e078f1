"""Runs Python in a new process."""

import gc
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
_SECONDS = 900
_READ_LATER = "TF_PLUGIN_", "TF_NUM_", "TF_XLA_"

# Importing these takes longer than most children's work, so one process does it and is forked.
forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload(["tests.conftest", "tensorflow", "keras", __name__])


def run_python(*arguments, cwd=ROOT, succeeds=True, fresh=False, **environment):
    """`fresh` starts a whole new interpreter, as does a variable that an import may read."""
    arguments, variables = list(map(str, arguments)), {**os.environ, **environment}
    if fresh or not all(name.startswith(_READ_LATER) for name in environment):
        options = {"capture_output": True, "text": True, "timeout": _SECONDS}
        result = subprocess.run([sys.executable, *arguments], cwd=cwd, env=variables, **options)
    else:
        result = _forked(arguments, cwd, variables)
    assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
    return result


def _forked(arguments, cwd, variables):
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdout", "stderr")]
        child = forks.Process(target=_as_python, args=(arguments, cwd, variables, streams))
        child.start()
        child.join(_SECONDS)
        child.kill()
        child.join()
        texts = [path.read_text() for path in streams]
    return subprocess.CompletedProcess(arguments, child.exitcode, *texts)


def _as_python(arguments, cwd, variables, streams):
    gc.freeze()
    for descriptor, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(cwd)
    sys.path.insert(0, str(cwd))
    first, *rest = arguments
    if first == "-m":
        sys.argv = rest
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif first == "-c":
        sys.argv = [first, *rest[1:]]
        exec(rest[0], {"__name__": "__main__"})
    else:
        sys.argv = arguments
        runpy.run_path(first, run_name="__main__")
