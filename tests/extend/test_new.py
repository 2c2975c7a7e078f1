"""`tf-plugin new`."""

import runpy

import pytest

from tests.processes import run_python
from tf_plugin._cli import main

# One process does it all, since `setup.py` imports TensorFlow at each step.
BUILD_AND_TEST = """
import os, pathlib, shutil, sys, pytest
from setuptools import build_meta
projects, site = sys.argv[1:], os.path.abspath("site")
for project in projects:
    os.chdir(project)
    shutil.unpack_archive("dist/" + build_meta.build_sdist("dist"), "unpacked")
    os.chdir(*pathlib.Path("unpacked").iterdir())
    shutil.unpack_archive("dist/" + build_meta.build_wheel("dist"), site, "zip")
sys.path.insert(0, site)
os.environ.update(CC="none", CXX="none")
import in_cpp2
assert "tf_plugin" not in sys.modules
os.chdir("../../..")
sys.exit(pytest.main(["--import-mode=importlib", *(f"{x}/tests" for x in projects)]))
"""
IN_CPP = """
#include <vector>
extern "C" void gradient_in_c(const float*, const float*, float*, std::size_t);
extern "C" void softsign_gradient(const float* x, const float* up, float* out, std::size_t n) {
  gradient_in_c(std::vector<float>(x, x + n).data(), up, out, n);
}
"""


@pytest.mark.slow(first=True)
def test_each_project_builds_a_wheel_from_its_sdist_and_passes_its_tests(tmp_path):
    in_c, in_cpp = (tmp_path / "some place" / name for name in ("In-c", "In-cpp2"))
    assert main(["new", str(in_c)]) == main(["new", str(in_cpp), "--cpp"]) == 0
    # The C project's gradient moves to a C++ source, which needs the C++ library.
    source = in_c / "src/in_c/softsign.c"
    source.write_text(source.read_text().replace("softsign_gradient", "gradient_in_c"))
    source.with_name("more.cc").write_text(IN_CPP)
    assert "4 passed" in run_python("-c", BUILD_AND_TEST, in_c, in_cpp, cwd=tmp_path).stdout


def test_sources_that_would_share_an_object_file_are_refused(tmp_path, monkeypatch):
    assert main(["new", str(tmp_path / "ops")]) == 0
    (tmp_path / "ops/src/ops/softsign.cc").touch()
    monkeypatch.chdir(tmp_path / "ops")
    with pytest.raises(SystemExit, match=r"Rename one of .*softsign\.c'.*softsign\.cc'"):
        runpy.run_path("setup.py")


@pytest.mark.parametrize("name", ["2fast", "my ops", 'a"b', "ops-", "é", "class", "json", "keras"])
def test_a_name_that_would_not_import_is_refused(name, tmp_path, capsys):
    assert main(["new", str(tmp_path / name)]) == 2
    assert "name" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_only_an_empty_folder_is_filled(tmp_path, capsys):
    (tmp_path / "ops").mkdir()
    assert main(["new", str(tmp_path / "ops")]) == 0
    (tmp_path / "ops/setup.py").write_text("mine")
    assert main(["new", str(tmp_path / "ops")]) == 2
    assert "already exists" in capsys.readouterr().err
    assert (tmp_path / "ops/setup.py").read_text() == "mine"
    assert [path.name for path in tmp_path.iterdir()] == ["ops"]
