"""The compiler and the cache, which `c_op` and `load` share."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.extend.test_load import written
from tf_plugin.elementwise import Backend, BackendError
from tf_plugin.extend import BuildError, _build, _cache, c_op, include_dir, load

FILL = "void f(const float* x, float* out, long n) { while (n--) out[n] = VALUE; }"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_PLUGIN_CACHE", str(tmp_path / "the cache"))


@pytest.fixture
def compilations(monkeypatch):
    commands, run = [], _build._run

    def counting(task, *command):
        commands.extend([command] * ("-c" in command))
        return run(task, *command)

    monkeypatch.setattr(_build, "_run", counting)
    return commands


def value_of(source, **options):
    return float(c_op("in_c>value", source, "f(x, out, n)", **options)(0.0))


def built(library, text, *flags):
    source = written(library.with_suffix(".c"), text)
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, *flags], check=True)
    return library


def test_the_cache_follows_sources_headers_and_flags(tmp_path, compilations):
    first, second = tmp_path / "first #1", tmp_path / "$econd; `folder`"
    first.mkdir()
    source = written(tmp_path / "my op.c", f'#include "outer.h"\n{FILL}')
    written(second / "outer.h", "#include <the value.h>")

    def run(*flags):
        compilations.clear()
        return value_of(source, include_dirs=[first, second], flags=flags), len(compilations)

    written(second / "the value.h", "#define VALUE 1")
    assert [run(), run()] == [(1, 1), (1, 0)]
    written(second / "the value.h", "#define VALUE 2")
    assert [run(), run()] == [(2, 1), (2, 0)]
    written(first / "the value.h", "#define VALUE 3")  # It hides the other.
    assert [run(), run()] == [(3, 1), (3, 0)]
    written(source, FILL)
    assert [run("-DVALUE=4"), run("-DVALUE=5"), run("-DVALUE=4")] == [(4, 1), (5, 1), (4, 0)]


def test_the_cache_follows_tensorflows_version(tmp_path, compilations, monkeypatch):
    source = written(tmp_path / "empty.cc", "")
    monkeypatch.setattr("tf_plugin.extend._load._op_names", lambda *_: [])
    for version, count in [("2.98.0", 1), ("2.98.0", 1), ("2.99.0", 2)]:
        monkeypatch.setattr(tf.version, "VERSION", version)
        load(source)
        assert len(compilations) == count


def test_a_source_that_is_saved_during_the_build_is_built_again(tmp_path, monkeypatch):
    source, run = written(tmp_path / "a.c", FILL.replace("VALUE", "1")), _build._run

    def editing(task, *command):
        output = run(task, *command)
        if "-c" in command:
            written(source, FILL.replace("VALUE", "2"))
        return output

    with monkeypatch.context() as patch:
        patch.setattr(_build, "_run", editing)
        assert value_of(source) == 1
    assert value_of(source) == 2


def test_the_cache_follows_files_that_no_include_line_names(tmp_path):
    text = f'#if __has_include("two.h")\n#define VALUE 2\n#endif\n{FILL}'
    source, flags = written(tmp_path / "a.c", text), ["-w", f"@{tmp_path}/flags"]
    for value in (0, 1):
        written(tmp_path / "flags", f"-DVALUE={value}")
        assert value_of(source, flags=flags) == value
    written(tmp_path / "two.h", "")
    assert value_of(source, flags=flags) == 2
    text = f'extern char c; asm(".data; c: .incbin \\"{tmp_path}/byte\\"; .text");\n{FILL}'
    for letter in "ab":
        written(tmp_path / "byte", letter)
        assert value_of(written(source, text), flags=["-DVALUE=c"]) == ord(letter)


@pytest.mark.parametrize("flags", [["b.o"], ["-L.", "-l:libb.a"], ["-Wl,-L,.,-lb"]], ids=str)
def test_the_cache_follows_whatever_the_linker_reads(flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = written(tmp_path / "a.c", f"float value(void);\n{FILL}")
    for value in (1, 2):
        written(tmp_path / "b.c", f"float value(void) {{ return {value}; }}")
        subprocess.run("cc -fPIC -c b.c && ar rcs libb.a b.o", shell=True, check=True)
        assert value_of(source, flags=["-DVALUE=value()", *flags]) == value


def test_an_edited_inline_variable_is_not_shared_with_the_earlier_build(tmp_path):
    for value in (1, 2):
        text = f'inline float VALUE = {value};\nextern "C" {FILL}'
        assert value_of(written(tmp_path / "a.cc", text)) == value


def test_a_library_that_has_changed_since_it_was_loaded_is_refused(tmp_path):
    path = tmp_path / "a.so"
    assert [value_of(built(path, FILL, "-DVALUE=1")) for _ in range(2)] == [1, 1]
    built(path, FILL, "-DVALUE=2")
    for library in (path, ctypes.CDLL(path)):
        with pytest.raises(ValueError, match=r"a\.so differs .* Restart Python"):
            value_of(library)
    with pytest.raises(BackendError, match=r"a\.so differs"):
        Backend.from_symbols("stale", path, {"neg(x)": "f(x, out, n)"})
    ctypes.CDLL(built(tmp_path / "b.so", FILL, "-DVALUE=3"))
    with pytest.raises(ValueError, match=r"b\.so differs"):
        value_of(built(tmp_path / "b.so", FILL, "-DVALUE=4"))


def test_so_is_a_library_that_it_links(tmp_path):
    source = written(tmp_path / "a.c", f"float value(void);\n{FILL}")

    def run(folder, value):
        built(tmp_path / folder / "libchanging.so", f"float value(void) {{ return {value}; }}")
        return value_of(source, flags=["-DVALUE=value()", f"-L{tmp_path / folder}", "-lchanging"])

    assert run("here", 1) == 1
    for folder in ("elsewhere", "here"):
        with pytest.raises(ValueError, match=rf"{folder}/libchanging\.so differs"):
            run(folder, 2)


def test_fast_math_does_not_reach_the_rest_of_the_process(tmp_path, monkeypatch):
    monkeypatch.setattr("tf_plugin.extend._load._op_names", lambda *_: [])
    source, flags = written(tmp_path / "a.c", FILL), ["-DVALUE=1", "-Ofast"]
    value_of(source, flags=flags)
    value_of(built(tmp_path / "b.so", FILL, *flags))
    load(source, flags=flags)
    assert (np.float32(2.0**-126) / np.float32(2)).view(np.int32) == 2**22


def test_where_the_cache_lies(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for ours, shared, expected in [
        ("~/mine", str(tmp_path), "mine"),
        ("", str(tmp_path / "all"), "all/tf_plugin"),
        ("", "relative", ".cache/tf_plugin"),
    ]:
        monkeypatch.setenv("TF_PLUGIN_CACHE", ours)
        monkeypatch.setenv("XDG_CACHE_HOME", shared)
        assert _cache.cache_folder() == tmp_path / expected


def test_our_dlpack_header_agrees_with_the_one_in_tensorflow(tmp_path):
    theirs = Path(tf.sysconfig.get_include(), "external/dlpack/include")
    if not theirs.exists():
        pytest.skip("this TensorFlow has no DLPack header")
    text = (theirs / "dlpack/dlpack.h").read_text()
    terms = re.findall(r"(?m)^(?: *|#define )(kDL\w+(?= =)|DLPACK_FLAG\w+)", text)
    terms += [f"sizeof({name})" for name in re.findall(r"(?m)^} (DL\w+);", text)]
    assert {"kDLCUDA", "sizeof(DLManagedTensor)"} < set(terms)
    text = f"#include <dlpack/dlpack.h>\nconst int terms[] = {{{', '.join(terms)}}};\n{FILL}"
    source, options = written(tmp_path / "a.c", text), {"flags": ["-DVALUE=terms[n]"]}
    ours, standard = (
        c_op("in_c>value", source, "f(x, out, n)", include_dirs=x, **options)(tf.zeros(len(terms)))
        for x in (include_dir(), theirs)
    )
    np.testing.assert_array_equal(ours, standard)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("a", ["-Lmy, libs", "-la"]),
        ("b", ["-L", "my, libs", "-l", "b"]),
        ("d", ["my, libs/libd.so"]),
    ],
)
def test_a_linked_library_is_found_when_the_op_is_loaded(name, flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other = written(tmp_path / "my, libs/value.c", "float value(void) { return 7; }")
    options = "-shared", f"-Wl,-soname,lib{name}.so", "-o", other.with_name(f"lib{name}.so")
    subprocess.run(["cc", "-fPIC", other, *options], check=True)
    source = written(tmp_path / "a.c", f"float value(void);\n{FILL}")
    assert value_of(source, flags=["-DVALUE=value()", *flags]) == 7


def test_c_and_cpp_together_and_as_windows_saves_them(tmp_path):
    (tmp_path / "a.c").write_bytes(b"\xef\xbb\xbf/* \xe9 */\r\nfloat one(void) { return 1; }\r\n")
    text = """#include <stdexcept>
    extern "C" float one();
    extern "C" void f(const float* x, float* out, long) {
      if (*x < 0) throw std::domain_error("negative");
      *out = one();
    }"""
    sources = [tmp_path / "a.c", written(tmp_path / "b.cpp", text)]
    op = c_op("in_c>value", sources, "f(x, out, n)", flags=["-std=c++20"])
    assert op(0.0) == 1
    with pytest.raises(tf.errors.InternalError, match="threw an exception: negative"):
        op(-1.0)


def test_a_library_needs_no_compiler(tmp_path, monkeypatch):
    source = written(tmp_path / "a.c", f"#include <dlpack/dlpack.h>\n{FILL}")
    options = (
        "-std=c99",
        "-pedantic",
        "-Werror",
        "-shared",
        "-fPIC",
        "-DVALUE=6",
        "-I",
        include_dir(),
    )
    subprocess.run(["cc", *options, source, "-o", tmp_path / "libf.so"], check=True)
    monkeypatch.setenv("CC", "absent")
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal([value_of(x) for x in ("libf.so", ctypes.CDLL("./libf.so"))], 6)


@pytest.mark.parametrize(
    ("make", "suffix", "variable"), [(value_of, "c", "CC"), (load, "cc", "CXX")]
)
def test_what_stops_a_build_is_named(make, suffix, variable, tmp_path, monkeypatch):
    source = tmp_path / f"a.{suffix}"
    with pytest.raises(FileNotFoundError, match="no source file"):
        make(source)
    written(source, "\nint broken = nowhere;")
    with pytest.raises(BuildError, match=rf"a\.{suffix}:2:.*nowhere"):
        make(source)
    with pytest.raises(FileNotFoundError, match="not a folder"):
        make(source, include_dirs=[tmp_path / "absent"])
    with pytest.raises(BuildError, match=r"(?s)Cannot link.*absent"):
        make(written(source, ""), flags=["-labsent"])
    with pytest.raises(TypeError, match="`flags` must be a list of strings"):
        make(source, flags=[3])
    with pytest.raises(TypeError, match="one argument in each string"):
        make(source, flags="-DA=1 -DB=2")
    with monkeypatch.context() as patch:
        patch.setenv("TF_PLUGIN_CACHE", str(source / "cache"))
        with pytest.raises(BuildError, match="Set TF_PLUGIN_CACHE"):
            make(source)
    monkeypatch.setenv(variable, "no-such-compiler")
    with pytest.raises(BuildError, match=f"no C.* compiler 'no-such-compiler'.*{variable}"):
        make(source)


def test_an_undefined_symbol_or_a_missing_library_is_named(tmp_path):
    source = written(tmp_path / "a.c", f"float absent(void);\n{FILL}")
    with pytest.raises(BuildError, match="undefined symbol: absent"):
        value_of(source, flags=["-DVALUE=absent()"])
    with pytest.raises(BuildError, match=r"libabsent\.so"):
        value_of("libabsent.so")
