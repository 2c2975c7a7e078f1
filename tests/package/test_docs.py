"""The Python in the README and the docs runs, page by page. `make docs` checks their links."""

import doctest
import re

import pytest

from tests.processes import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
# A block of code, and the block of text right after it, which is what it prints.
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n+```text\n(.*?)```)?", re.S)
EXAMPLES = {page.name: EXAMPLE.findall(page.read_text()) for page in PAGES}
assert EXAMPLES["README.md"]
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.mark.parametrize("page", [page for page, examples in EXAMPLES.items() if examples])
@pytest.mark.slow
def test_code_runs_and_prints_what_the_page_says(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {"__name__": "page"}
    for number, (code, expected) in enumerate(EXAMPLES[page]):
        assert not re.search(r"print\(.*  # ", code), "Show the output in a text block instead"
        script = tmp_path / f"block_{number}.py"  # A file, so that AutoGraph can read the source.
        script.write_text(code)
        exec(compile(code, script, "exec"), names)
        printed = capsys.readouterr().out
        assert not expected or doctest.OutputChecker().check_output(expected, printed, LOOSELY), (
            f"{code}\nprinted\n{printed}"
        )
