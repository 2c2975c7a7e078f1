"""Only one source here includes TensorFlow's headers, since each takes many seconds."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tensorflow as tf

from tf_plugin.extend import BuildError, load

pytestmark = pytest.mark.slow

OLD_STYLE = Path(__file__).with_name("old_style.cc")


def written(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def factor(folder, value):
    return written(folder / f"factor {value}.c", f"float Factor(void) {{ return {value}; }}")


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    return load([OLD_STYLE, factor(tmp_path_factory.mktemp("sources"), 3)])


def test_a_source_for_an_older_release_runs(ops):
    assert ops.old_scale([1.0, 2.0]).numpy().tolist() == [3, 6]
    assert tf.function(ops.old_scale).get_concrete_function(tf.TensorSpec([5])).output_shapes == [5]
    with pytest.raises(tf.errors.InvalidArgumentError, match="x has rank 0"):
        ops.old_scale(1.0)


def test_the_same_code_gives_the_same_module(ops, tmp_path):
    assert load([OLD_STYLE, factor(tmp_path, 3)]) is ops


def test_a_registered_name_is_refused_and_the_first_op_still_runs(ops, tmp_path):
    with pytest.raises(BuildError, match=r"OldScale of .* is already registered"):
        load([OLD_STYLE, factor(tmp_path, 4)])
    assert tf.function(ops.old_scale)([1.0]).numpy().tolist() == [3]


def test_an_undefined_symbol_is_named(tmp_path):
    source = written(tmp_path / "a.cc", "namespace n { int absent(int); } int x = n::absent(1);")
    with pytest.raises(BuildError, match=r"undefined symbol: n::absent\(int\)"):
        load(source)


def test_a_library_that_aborts_as_it_loads_does_not_end_the_process(tmp_path):
    source = written(tmp_path / "a.cc", "#include <cstdlib>\nint x = (std::abort(), 0);")
    with pytest.raises(BuildError, match="signal 6"):
        load(source)


def test_two_builds_at_once_compile_once_with_spaces_in_every_path(tmp_path, monkeypatch):
    """Only a file lock orders them, so threads stand for processes."""
    folder = tmp_path / "my $ops; here"
    written(folder / "the header.h", "#define VALUE 1")
    source = written(tmp_path / "a b.cc", '#include "the header.h"\nint value = VALUE;')
    log, compiler = tmp_path / "log", tmp_path / "slow compiler"
    text = f'#!/bin/sh\ncase "$*" in *" -c "*) echo ran >>"{log}"; sleep 1;; esac\n'
    written(compiler, f'{text}exec {shutil.which("c++")} "$@"').chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setenv("TF_PLUGIN_CACHE", str(folder / "a cache"))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: load(source, include_dirs=[folder]), range(2))
    assert first is second
    assert log.read_text().split() == ["ran"]
