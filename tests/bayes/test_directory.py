import json

import keras
import numpy as np
import pytest

from tests.bayes.problems import briefly, linear
from tf_plugin import bayes
from tf_plugin.bayes import _directory, _run

X = np.random.default_rng(0).normal(size=(50, 3))
Y = X.sum(axis=1)


def network(width):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(width, "tanh"), keras.layers.Dense(1)]
    return keras.Sequential([keras.Input([3]), *layers])


@pytest.mark.parametrize(
    ("width", "stops"), [(2, [39]), pytest.param(12, [1, 20, 25], marks=pytest.mark.slow)]
)
def test_an_interrupted_run_resumes_to_the_same_draws(width, stops, tmp_path, monkeypatch):
    expected = briefly(network(width), X, Y, batch_size=16, warmup=450)
    write, remaining = _directory.Directory.write, [0]

    def interrupted(self, name, arrays):
        remaining[0] -= name == "state"
        if remaining[0] == -1:
            raise KeyboardInterrupt
        write(self, name, arrays)

    monkeypatch.setattr(_run, "_SAVE_SECONDS", -1)
    monkeypatch.setattr(_directory.Directory, "write", interrupted)
    for remaining[0] in stops:
        with pytest.raises(KeyboardInterrupt):
            briefly(network(width), X, Y, batch_size=16, warmup=450, directory=tmp_path)
    monkeypatch.undo()
    with pytest.raises(ValueError, match="unfinished"):
        bayes.Posterior.load(tmp_path, network(width))
    resumed = briefly(
        network(width), X, Y, batch_size=16, warmup=450, directory=tmp_path, seed=None
    )
    for posterior in (resumed, bayes.Posterior.load(tmp_path, network(width))):
        np.testing.assert_equal(posterior.weight_draws(), expected.weight_draws())
        np.testing.assert_equal(posterior.predict(X), expected.predict(X))
        assert posterior.summary() == expected.summary()


def test_another_run_is_refused_and_changes_nothing(tmp_path):
    briefly(linear(3), X, Y, directory=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for cause, y, options in [
        ("data", Y[::-1], {}),
        ("prior", Y, {"prior_stddev": 2}),
        (r"seed \(0, and not 1\)", Y, {"seed": 1}),
    ]:
        with pytest.raises(ValueError, match=f"differs in its {cause}"):
            briefly(linear(3), X, y, directory=tmp_path, **options)
    with _directory.Directory(tmp_path).claimed(), pytest.raises(ValueError, match="Another run"):
        briefly(linear(3), X, Y, directory=tmp_path)
    with pytest.raises(ValueError, match="differs in its weights"):
        bayes.Posterior.load(tmp_path, linear(4))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    (tmp_path / "results.npz").write_bytes(b"PK")
    with pytest.raises(ValueError, match=r"results\.npz is damaged"):
        bayes.Posterior.load(tmp_path, linear(3))
    (tmp_path / "bayes.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(ValueError, match="later tf_plugin"):
        bayes.Posterior.load(tmp_path, linear(3))
    with pytest.raises(FileNotFoundError, match="holds no run"):
        bayes.Posterior.load(tmp_path / "other", linear(3))
