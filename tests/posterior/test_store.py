"""Posterior samples on disk."""

import json
import os

import keras
import numpy as np
import pytest

from tests.optimizers.models import X, fit, linear_model
from tests.processes import run_python
from tf_plugin.optimizers import SGLD, PosteriorSamples


def chain(samples, steps, seed=0, layer_options=None):
    model = linear_model(SGLD(0.1, data_size=16, seed=seed), layer_options)
    return fit(model, steps, callbacks=[samples])


@pytest.fixture
def stored(tmp_path):
    chain(PosteriorSamples(0, 1, directory=tmp_path), 3)
    return tmp_path


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
@pytest.mark.slow
def test_stored_samples_predict_as_those_in_memory_do(dtype, tmp_path):
    directory, in_memory = tmp_path / "new" / "chain", PosteriorSamples(2, 2, 3)
    chain(in_memory, 11, layer_options={"dtype": dtype})
    chain(PosteriorSamples(2, 2, 3, str(directory)), 11, layer_options={"dtype": dtype})
    names = ["posterior.json", *(f"sample-{step:012}.npz" for step in (6, 8, 10))]
    assert sorted(os.listdir(directory)) == names
    loaded = PosteriorSamples.load(directory, linear_model("sgd", {"dtype": dtype}))
    np.testing.assert_array_equal(loaded.predict(X), in_memory.predict(X))


def test_reads_version_1_as_the_docs_define_it(tmp_path):
    weights = [
        {"name": "kernel", "shape": [3, 1], "dtype": "float32"},
        {"name": "bias", "shape": [1], "dtype": "float32"},
    ]
    manifest = {
        "format": "tf_plugin posterior samples", "version": 1, "burn_in": 0, "thin": 5,
        "weights": weights, "chain": 7, "non_finite_step": None,
    }  # fmt: skip
    (tmp_path / "posterior.json").write_text(json.dumps(manifest))
    for step in (5, 10):
        np.savez(tmp_path / f"sample-{step:012}.npz", np.zeros((3, 1), "f"), np.float32([step]))
    prediction = PosteriorSamples.load(tmp_path, linear_model("sgd")).predict(X[:1])
    assert (prediction.mean.item(), prediction.stddev.item()) == (7.5, 2.5)


@pytest.mark.slow
def test_a_run_killed_while_writing_loses_no_finished_sample_and_resumes(tmp_path):
    script = f"""
import os, signal, keras, numpy as np
from tests.posterior.test_store import *

def savez(file, write=np.savez, **arrays):
    if len(samples) == 2:
        file.write(b"PK")
        file.flush()
        os.kill(os.getpid(), signal.SIGKILL)
    write(file, **arrays)

np.savez = savez
samples = PosteriorSamples(0, 2, directory="{tmp_path}/samples")
backup = keras.callbacks.BackupAndRestore("{tmp_path}/backup")
fit(linear_model(SGLD(0.1, data_size=16, seed=0)), 5, 8, callbacks=[samples, backup])
"""
    assert run_python("-c", script, succeeds=False).returncode == -9
    samples = PosteriorSamples(0, 2, directory=tmp_path / "samples")
    assert samples.steps == [2, 4]
    backup = keras.callbacks.BackupAndRestore(tmp_path / "backup")
    fit(linear_model(SGLD(0.1, data_size=16)), 5, 8, callbacks=[samples, backup])
    unbroken = PosteriorSamples(0, 2)
    fit(linear_model(SGLD(0.1, data_size=16, seed=0)), 5, 8, callbacks=[unbroken])
    assert samples.steps == unbroken.steps
    np.testing.assert_array_equal(samples.predict(X), unbroken.predict(X))


def test_a_failed_write_leaves_no_file(stored, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    before = sorted(os.listdir(stored))
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"), pytest.warns(UserWarning, match="step 0"):
        chain(PosteriorSamples(0, 1, 1, stored), 4)
    assert sorted(os.listdir(stored)) == before


def test_a_replay_keeps_the_samples_and_another_chain_is_refused(stored):
    samples = PosteriorSamples(0, 1, directory=stored)
    with pytest.raises(ValueError, match="another seed"):
        chain(samples, 5, seed=1)
    with pytest.warns(UserWarning, match="up to step 3, and this run starts at step 0"):
        chain(samples, 5)
    assert samples.steps == [1, 2, 3, 4, 5]


def test_a_failure_is_remembered(tmp_path):
    model = linear_model(SGLD(1e30, data_size=16, seed=0))
    with pytest.warns(RuntimeWarning, match="step 2"):
        fit(model, 3, callbacks=[PosteriorSamples(0, 1, directory=tmp_path)])
    assert PosteriorSamples.load(tmp_path, model).non_finite_step == 2


def test_the_model_must_fit_the_samples(stored):
    with pytest.raises(ValueError, match="2 weights, and the model has 1"):
        PosteriorSamples.load(stored, linear_model("sgd", {"use_bias": False}))
    with pytest.raises(ValueError, match=r"\(3, 1\).* the model has .*\(4, 1\)"):
        PosteriorSamples.load(stored, keras.Sequential([keras.Input([4]), keras.layers.Dense(1)]))
    with pytest.raises(ValueError, match="no model"):
        PosteriorSamples(0, 1, directory=stored).predict(X)
    with pytest.raises(FileNotFoundError, match="no posterior samples"):
        PosteriorSamples.load(stored / "absent", linear_model("sgd"))
    with pytest.raises(ValueError, match="mounted file system"):
        PosteriorSamples(0, 1, directory="gs://bucket/chain")
    with pytest.raises(NotADirectoryError):
        PosteriorSamples(0, 1, directory=stored / "posterior.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2.*Upgrade"),
        (lambda text: text[:40], "does not describe"),
        (lambda text: "[]", "does not describe"),
        (None, "no posterior.json"),
    ],
)
def test_a_bad_manifest_is_explained(stored, change, message):
    path = stored / "posterior.json"
    path.write_text(change(path.read_text())) if change else path.unlink()
    with pytest.raises(ValueError, match=message):
        PosteriorSamples(0, 1, directory=stored)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:200]),
        lambda path: np.savez(path, np.zeros((3, 1))),
        lambda path: np.savez(path, np.zeros((1, 3)), np.zeros(1)),
        lambda path: np.savez(path, np.full((3, 1), None), np.zeros(1)),  # Needs pickle.
    ],
)
def test_a_damaged_sample_is_named(stored, damage):
    damage(stored / "sample-000000000002.npz")
    model = linear_model("sgd")
    with pytest.raises(ValueError, match=r"sample-000000000002\.npz is damaged"):
        PosteriorSamples.load(stored, model).predict(X)
    assert not model.get_weights()[0].any()
