import functools
import itertools
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from matplotlib import image as pictures

import tf_plugin
from tests.processes import run_python
from tf_plugin._cli import main
from tf_plugin._cli.demo import curve, scores, training
from tf_plugin._cli.info import forms
from tf_plugin._native import libraries

PIXELS, LABELS = np.zeros((3, 8, 8), np.uint8), np.arange(3)
ARRAYS = {"x_train": PIXELS, "y_train": LABELS, "x_test": PIXELS, "y_test": LABELS}


@pytest.mark.slow
def test_info():
    lowest = libraries.supported_instruction_sets[0]
    environment = {"TF_PLUGIN_SIMD": "baseline", "TF_NUM_INTRAOP_THREADS": "3"}
    output = run_python("-m", "tf_plugin", "info", **environment).stdout
    assert re.search(
        rf"TensorFlow +{tf.__version__}.*instruction set +{lowest} .*threads +3\n", output, re.S
    )


@pytest.mark.slow
def test_info_lists_and_checks_the_forms(capsys, monkeypatch):
    # The contract runs every op in every form, so the probes take the forms in turn.
    forms_of, turns = forms._forms_of, itertools.count()

    def one_form(probe):
        every = list(forms_of(probe))
        return every if probe.name == "SGLD" else [every[next(turns) % len(every)]]

    monkeypatch.setattr(forms, "_forms_of", one_form)
    assert main(["info", "--check"]) == 0
    output = capsys.readouterr().out
    assert re.search(r"ProjectiveWarp +CPU kernel +CPU kernel\n", output)
    assert re.search(r"Tree-LSTM +\w.* on CPU:0.* ok", output)
    assert re.findall(r"\nSGLD +(.*?) +ok", output) == [
        "CPU kernel on CPU:0 under XLA",
        "portable on CPU:0",
        "portable on CPU:0 under XLA",
    ]


@pytest.mark.slow(first=True)
def test_the_demo_learns_and_draws_without_tensorflows_messages(tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    command = Path(sys.executable).with_name("tf-plugin")
    result = run_python(command, "demo", "--epochs", "10", cwd=tmp_path, fresh=True)
    for name in ("pSGLD average", "RMSprop"):
        assert float(re.search(rf"{name} +([\d.]+)% +[\d.]+ +[\d.]+%", result.stdout)[1]) < 20
    # Matplotlib speaks once on a new machine.
    assert [line for line in result.stderr.splitlines() if "font cache" not in line] == []
    assert [path.name for path in tmp_path.iterdir()] == ["uncertainty.png"]
    assert pictures.imread(tmp_path / "uncertainty.png")[..., :3].std() > 0.1


@pytest.mark.slow
def test_the_demo_takes_a_data_file_however_small(tmp_path, capsys, monkeypatch):
    # The curve does not depend on the file, and the test above fits it.
    monkeypatch.setattr(curve, "fit", lambda seed: curve.Curve(*[np.arange(3.0)] * 7))
    one_chain = functools.partial(training.sample_posterior, chains=1)
    monkeypatch.setattr(training, "sample_posterior", one_chain)
    np.savez(tmp_path / "tiny.npz", **ARRAYS)
    assert main(["demo", f"--data={tmp_path}/tiny.npz", f"--output={tmp_path}/out.png"]) == 0
    assert "tiny.npz: 3 to train on" in capsys.readouterr().out
    assert (tmp_path / "out.png").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x_test": None}, "no array x_test"),
        ({"x_train": PIXELS / 255}, "x_train must be uint8"),
        ({"x_train": PIXELS.reshape(3, 64)}, "x_train must be uint8"),
        ({"y_test": LABELS + 8}, "y_test must hold a digit"),
        ({"x_test": np.zeros((3, 9, 9), np.uint8)}, "differ in image size"),
    ],
)
def test_the_demo_explains_wrong_arrays(changes, message, tmp_path, capsys):
    arrays = {name: value for name, value in {**ARRAYS, **changes}.items() if value is not None}
    np.savez(tmp_path / "bad.npz", **arrays)
    assert main(["demo", f"--data={tmp_path}/bad.npz"]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--data=absent.npz", "no such file"),
        (f"--data={__file__}", "not an .npz file"),
        ("--output=absent/out.png", "--output must be"),
        ("--epochs=0", "--epochs must be"),
        ("--seed=-1", "--seed must be"),
    ],
)
def test_the_demo_explains_wrong_options(option, message, capsys):
    assert main(["demo", option]) == 1
    assert message in capsys.readouterr().err


def test_the_demo_says_what_to_install(monkeypatch, capsys):
    monkeypatch.delattr(tf_plugin._cli, "demo")
    for name in [name for name in sys.modules if name.startswith("tf_plugin._cli.demo")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "sklearn", None)
    assert main(["demo"]) == 1
    assert "pip install matplotlib scikit-learn" in capsys.readouterr().err


def test_scores():
    probabilities = np.zeros((4, 10))
    probabilities[:, :2] = [[0.95, 0.05], [0.95, 0.05], [0.35, 0.65], [0.35, 0.65]]
    result = scores.score(probabilities, np.array([0, 0, 0, 1]))
    assert result.error == 0.25
    assert result.log_loss == pytest.approx(-np.log([0.95, 0.95, 0.35, 0.65]).mean())
    assert result.calibration == pytest.approx((0.05 + 0.15) / 2)
