"""A library that cannot be used is an ImportError that names the cure."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

from tests.processes import run_python
from tf_plugin._native import libraries, loader

REBUILD = "pip install --no-deps --force-reinstall"


def test_another_tensorflow_minor(monkeypatch):
    monkeypatch.setattr(tf, "__version__", "2.99.0")
    with pytest.raises(
        ImportError, match=rf"(?s)built for TensorFlow 2\.2\d.* but 2\.99\.0.*{REBUILD}"
    ):
        loader.load()


def test_libraries_never_built(monkeypatch):
    monkeypatch.setitem(sys.modules, "tf_plugin._native._core", None)
    with pytest.raises(ImportError, match=f"(?s)no usable compiled libraries.*{REBUILD}"):
        loader.load()


def test_a_damaged_library(monkeypatch, tmp_path):
    library = tmp_path.joinpath(*Path(libraries.kernels._name).parts[-2:])
    library.parent.mkdir()
    library.write_text("not a library")
    monkeypatch.setattr(sys.modules["tf_plugin._native._core"], "__file__", str(tmp_path / "core"))
    with pytest.raises(ImportError, match=f"(?s)Cannot load.*{REBUILD}"):
        loader.load()


@pytest.mark.slow
def test_an_unknown_instruction_set():
    result = run_python("-c", "import tf_plugin", succeeds=False, TF_PLUGIN_SIMD="sse9")
    assert (
        "ImportError: TF_PLUGIN_SIMD must be one of baseline, neon, avx2, avx512" in result.stderr
    )


@pytest.mark.parametrize("name", ["ops", "xla"])
def test_no_part_of_libstdcxx_is_taken_from_tensorflow(name):
    """`tensorflow-cpu` would lack it. What comes from libstdc++ itself has a version."""
    library = Path(libraries.kernels._name).with_name(f"libtf_plugin_{name}.so")
    symbols = subprocess.check_output(["nm", "-D", "--undefined-only", library], text=True).split()
    standard = [symbol for symbol in symbols if re.match("_Z(N|NK|TV|TI|TT)?N?S[tsaiod]", symbol)]
    assert standard
    assert [symbol for symbol in standard if "@" not in symbol] == []
