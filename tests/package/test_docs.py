"""The Python in the README and the docs runs, page by page, and their links lead somewhere."""

import re

import pytest

from tests.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = {page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.S) for page in PAGES}
assert CODE["README.md"]


@pytest.mark.parametrize("page", [page for page, blocks in CODE.items() if blocks])
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.setenv("MPLBACKEND", "agg")
    script = tmp_path / "page.py"  # A real file, so that AutoGraph can read the source.
    script.write_text("\n".join(CODE[page]))
    exec(compile(script.read_text(), script, "exec"), {"__name__": "page"})


def test_links():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\(([^):#]+)[#)]", page.read_text())
    ]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []
