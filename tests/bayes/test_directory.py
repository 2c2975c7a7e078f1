import json
import random
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

from tests.bayes.problems import briefly, linear
from tests.stored import write
from tf_plugin import bayes
from tf_plugin.bayes._sampling import _directory, _run

X = np.random.default_rng(0).normal(size=(50, 3))
Y = X.sum(axis=1)


def network(width):
    random.seed(0)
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


@pytest.mark.filterwarnings("ignore::tf_plugin.bayes.ConvergenceWarning")
def test_more_steps_give_the_draws_of_a_longer_run_wherever_it_is_kept(tmp_path, monkeypatch):
    def run(**options):
        return briefly(network(2), X, Y, **options)

    expected, posterior = run(steps=90, draws=9), run()
    posterior.save(tmp_path / "saved")
    shutil.copytree(tmp_path / "saved", tmp_path / "resumed")
    with monkeypatch.context() as patch:
        patch.setattr(keras.utils.Progbar, "update", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            posterior.sample_more(25)
    assert posterior.sample_more(25) is posterior
    posterior.save(tmp_path / "saved")
    run(directory=tmp_path / "resumed").sample_more(30)
    bayes.Posterior.load(tmp_path / "resumed", network(2)).save(tmp_path / "copy")
    loaded = [bayes.Posterior.load(path, network(2)) for path in tmp_path.iterdir()]
    for each in (posterior, *loaded):
        np.testing.assert_equal(each.weight_draws(), expected.weight_draws())
        np.testing.assert_equal(each.noise_draws(), expected.noise_draws())
    with pytest.raises(ValueError, match="calling `sample` again"):
        loaded[0].sample_more(10)
    with pytest.raises(ValueError, match="differs in its draws"):
        expected.save(tmp_path / "saved")
    # The draws are held once.
    assert all(x.base is not None for x in posterior._draws.weights)


@pytest.mark.filterwarnings("ignore::tf_plugin.bayes.ConvergenceWarning")
def test_a_released_run_goes_on_with_its_own_prior(tmp_path):
    shutil.copytree(Path(write.__file__).with_name("0.2.0") / "bayes", tmp_path / "run")
    stored = bayes.Posterior.load(tmp_path / "run", write.line()).weight_draws()
    shutil.copytree(tmp_path / "run", tmp_path / "given")
    data, found = (write.LINE, write.LINE[:, :1] ** 2), []
    for name, prior in [("run", {}), ("given", {"prior_stddev": 1})]:
        options = {"chains": 2, "verbose": False, "jit_compile": False, **prior}
        posterior = bayes.sample(write.line(), *data, directory=tmp_path / name, **options)
        found.append(posterior.sample_more(10).weight_draws())
    np.testing.assert_equal(*found)
    np.testing.assert_equal([x[:, :-2] for x in found[0]], stored)


def test_a_likelihood_function_is_known_by_its_values(tmp_path):
    def huber(delta):
        return lambda y, output: -keras.losses.huber(y, output, delta)

    def run(delta):
        return briefly(linear(3), X, Y, huber(delta), directory=tmp_path)

    expected = run(20).weight_draws()
    loaded = bayes.Posterior.load(tmp_path, linear(3), huber(20))
    np.testing.assert_equal(loaded.weight_draws(), expected)
    with pytest.raises(ValueError, match="differs in its likelihood function"):
        run(30)
    for other in (huber(30), "gaussian"):
        with pytest.raises(ValueError, match="differs in its likelihood"):
            bayes.Posterior.load(tmp_path, linear(3), other)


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
    (tmp_path / "bayes.json").write_text(json.dumps({"version": 1}))
    with pytest.raises(ValueError, match=r"bayes\.json is damaged"):
        bayes.Posterior.load(tmp_path, linear(3))
    (tmp_path / "bayes.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(ValueError, match="later tf_plugin"):
        bayes.Posterior.load(tmp_path, linear(3))
    with pytest.raises(FileNotFoundError, match="holds no run"):
        bayes.Posterior.load(tmp_path / "other", linear(3))
