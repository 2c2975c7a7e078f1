"""Each example runs, on small data."""

import re

import numpy as np
import pytest
from matplotlib import image as pictures
from sklearn import datasets

from tests.processes import ROOT, run_python


def test_the_registration_example_finds_the_true_view(tmp_path):
    output = run_python(ROOT / "examples/register_photos.py", cwd=tmp_path).stdout
    assert float(re.search(r"largest error at a corner: ([\d.]+)", output)[1]) < 1
    assert (tmp_path / "registration.png").exists()


@pytest.fixture
def digits(tmp_path):
    """scikit-learn's digits, in the layout of mnist.npz."""
    images, labels = datasets.load_digits(return_X_y=True)
    images = np.pad(
        np.kron(images.reshape(-1, 8, 8) * 15, np.ones((3, 3))), [(0, 0), (2, 2), (2, 2)]
    )
    split = {"x_train": images[:1000], "y_train": labels[:1000]}
    np.savez(tmp_path / "digits.npz", **split, x_test=images[1000:], y_test=labels[1000:])
    return tmp_path / "digits.npz"


def test_the_mnist_example_learns(digits):
    example = ROOT / "examples/mnist_li2016.py", digits
    output = run_python(*example, "psgld-cold", "--epochs=40").stdout
    assert float(re.search(r"psgld-cold +([\d.]+)%", output)[1]) < 10


def test_the_binary_example_learns_only_with_the_override_and_resumes(digits, tmp_path):
    output = run_python(ROOT / "examples/binary_mnist.py", digits, cwd=tmp_path).stdout
    assert "without the override: first none, second none" in output
    assert float(re.search(r"after 60 steps: ([\d.]+)%", output)[1]) > 85


def test_the_sentiment_example_learns(tmp_path):
    text = "(4 (2 a) (4 (4 fine) (2 film)))\n(0 (0 (2 a) (0 dull)) (2 film))\n" * 100
    for name in ("train", "dev", "test"):
        (tmp_path / f"{name}.txt").write_text(text)
    output = run_python(ROOT / "examples/sst_sentiment.py", tmp_path, "--epochs=2").stdout
    assert "test root accuracy: 100.0%" in output


def test_the_standard_library_example_beats_guessing():
    output = run_python(ROOT / "examples/stdlib_functions.py", "--epochs=1").stdout
    assert float(re.search(r"held-out accuracy: ([\d.]+)%", output)[1]) > 50


def test_the_guided_example_draws(tmp_path):
    run_python(ROOT / "examples/guided_backprop.py", "--steps=30", cwd=tmp_path)
    assert pictures.imread(tmp_path / "guided_backprop.png")[..., :3].std() > 0.1
