"""The Python in the README and the docs runs, page by page, and their links lead somewhere."""

import re

import numpy as np
import pytest
from sklearn import datasets

from tests.processes import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = {page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.S) for page in PAGES}


@pytest.mark.parametrize("page", [page for page, blocks in CODE.items() if blocks])
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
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


def test_the_registration_example_finds_the_true_view(tmp_path):
    output = run_python(ROOT / "examples/register_photos.py", cwd=tmp_path).stdout
    assert float(re.search(r"largest error at a corner: ([\d.]+)", output)[1]) < 1
    assert (tmp_path / "registration.png").exists()


def test_the_mnist_example_learns(tmp_path):
    images, labels = datasets.load_digits(return_X_y=True)
    images = np.pad(np.kron(images.reshape(-1, 8, 8) * 15, np.ones((3, 3))), [(0, 0), (2, 2), (2, 2)])
    split = {"x_train": images[:1000], "y_train": labels[:1000]}
    np.savez(tmp_path / "digits.npz", **split, x_test=images[1000:], y_test=labels[1000:])
    example = ROOT / "examples/mnist_li2016.py", tmp_path / "digits.npz"
    output = run_python(*example, "psgld-cold", "--epochs=40").stdout
    assert float(re.search(r"psgld-cold +([\d.]+)%", output)[1]) < 10
