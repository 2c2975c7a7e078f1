"""Each example runs, on small data."""

import re
import runpy
import shutil
import sysconfig
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from matplotlib import image as pictures
from sklearn import datasets

from tests.processes import ROOT, run_python

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example in this process, which spares an import of TensorFlow."""

    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    yield run
    keras.backend.clear_session()
    tf.random.set_seed(None)


def test_the_bias_example_shows_that_a_frozen_preconditioner_samples_a_standard_normal():
    variance = runpy.run_path(str(ROOT / "examples/psgld_bias.py"))["variance"]
    assert variance(0.005, None) == pytest.approx(1, abs=0.05)


def test_the_registration_example_finds_the_true_view(run, tmp_path):
    output = run("register_photos.py", "--steps=60")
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


def test_the_mnist_example_learns(run, digits):
    output = run("mnist_li2016.py", digits, "psgld-cold", "--epochs=40")
    assert float(re.search(r"psgld-cold +([\d.]+)%", output)[1]) < 10


def test_the_binary_example_learns_only_with_the_override_and_resumes(digits, tmp_path):
    output = run_python(ROOT / "examples/binary_mnist.py", digits, cwd=tmp_path).stdout
    assert "without the override: first none, second none" in output
    assert float(re.search(r"after 60 steps: ([\d.]+)%", output)[1]) > 85


def test_the_sentiment_example_learns(run, tmp_path):
    text = "(4 (2 a) (4 (4 fine) (2 film)))\n(0 (0 (2 a) (0 dull)) (2 film))\n" * 100
    for name in ("train", "dev", "test"):
        (tmp_path / f"{name}.txt").write_text(text)
    output = run("sst_sentiment.py", tmp_path, "--epochs=2")
    assert "test root accuracy: 100.0%" in output
    assert "served from raw text, root accuracy: 100.0%" in output


def test_the_standard_library_example_beats_guessing(run, tmp_path, monkeypatch):
    library = Path(sysconfig.get_path("stdlib"))
    for package in ("email", "logging", "urllib"):  # The others are then empty.
        shutil.copytree(library / package, tmp_path / "library" / package)
    paths = sysconfig.get_paths() | {"stdlib": str(tmp_path / "library")}
    monkeypatch.setattr(sysconfig, "get_paths", lambda *_: paths)
    output = run("stdlib_functions.py", "--epochs=2")
    guessing = float(re.search(r"commonest package: ([\d.]+)%", output)[1])
    for score in ("held-out accuracy", "without edge labels"):
        assert float(re.search(rf"{score}: ([\d.]+)%", output)[1]) > guessing + 10
    trained = re.search(r"from labels, tokens, edges: ([\d.]+%)", output)[1]
    assert f"served on lines of JSON: {trained}" in output


def test_the_guided_example_draws(run, tmp_path):
    run("guided_backprop.py", "--steps=3")
    assert pictures.imread(tmp_path / "guided_backprop.png")[..., :3].std() > 0.1
