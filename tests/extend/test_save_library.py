"""What `save_library` refuses. tests/package/test_serving.py runs the libraries that it writes."""

import subprocess

import pytest

from tf_plugin import gradients
from tf_plugin.extend import BuildError, c_op

SCALE = "void f(const float* x, float* out, long n) {{ while (n--) out[n] = {} * x[n]; }}"


def test_a_failure_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    source, folder = tmp_path / "f.c", tmp_path / "saved"
    source.write_text(SCALE.format(2))
    op = c_op("unsaved>source", source, "f(x, out, n)")
    folder.mkdir()
    (path := folder / "op.so").write_text("old")
    with pytest.raises(FileNotFoundError, match=r"absent/op\.so"):
        op.save_library(folder / "absent/op.so")
    source.write_text(SCALE.format(3))
    with pytest.raises(ValueError, match="has changed since the op was defined"):
        op.save_library(path)
    monkeypatch.setenv("CC", "absent")
    with pytest.raises(BuildError, match="no C compiler"):
        op.save_library(path)
    assert [each.read_text() for each in folder.iterdir()] == ["old"]


def test_a_library_that_has_changed_or_gone_is_refused(tmp_path):
    library = tmp_path / "libf.so"

    def build(factor):
        command = "cc", "-shared", "-fPIC", "-xc", "-", "-o", library
        subprocess.run(command, input=SCALE.format(factor), text=True, check=True)

    build(2)
    op = c_op("unsaved>library", library, "f(x, out, n)")
    library.unlink()
    with pytest.raises(FileNotFoundError, match=r"libf\.so"):
        op.save_library(tmp_path / "op.so")
    build(3)
    with pytest.raises(ValueError, match="differs from the library"):
        op.save_library(tmp_path / "op.so")


def test_an_op_in_python_has_no_library(tmp_path):
    with pytest.raises(TypeError, match="only a `c_op` has a library"):
        gradients.binary_threshold.save_library(tmp_path / "op.so")
