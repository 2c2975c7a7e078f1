"""`tf-plugin new`."""

import subprocess
import sys

import pytest

from tests.processes import run_python
from tf_plugin._cli import main


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--cpp"]], ids=["C", "C++"])
def test_the_project_installs_from_its_sdist_and_passes_its_tests(options, tmp_path):
    project, site = tmp_path / "some place" / "My-ops2", tmp_path / "site"
    assert main(["new", str(project), *options]) == 0
    run_python("-c", "from setuptools import build_meta as b; b.build_sdist('dist')", cwd=project)
    (sdist,) = (project / "dist").iterdir()
    # The test has no network, so pip takes what it needs from this environment.
    offline = "--no-build-isolation", "--no-index", "--no-deps", "--no-cache-dir"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "-t", site, sdist], check=True
    )
    result = run_python("-m", "pytest", cwd=project, PYTHONPATH=str(site), CC="none", CXX="none")
    assert "2 passed" in result.stdout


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
