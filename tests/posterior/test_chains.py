"""A directory holds one chain, and its manifest tells the truth."""

import functools
import json
import os
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

from tests.optimizers import models
from tests.optimizers.models import X, Y, fit
from tests.processes import forks
from tests.stored import write
from tf_plugin import elementwise
from tf_plugin.optimizers import PSGLD, SGHMC, SGLD, PosteriorSamples

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
# So few steps take less time than a trace.
linear_model = functools.partial(models.linear_model, run_eagerly=True)


def sgld(rate=0.1, **options):
    return SGLD(rate, **{"data_size": 16, "seed": 0, **options})


def run(model, steps, directory, thin=1, max_samples=None):
    samples = PosteriorSamples(0, thin, max_samples, directory)
    fit(model, steps, builds=False, callbacks=[samples])
    return samples


def step(model, samples):
    model.train_on_batch(X, Y)
    samples.observe(model, model.optimizer)


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def manifest(directory):
    return json.loads((directory / "posterior.json").read_text())


def compete(seed, directory, barrier, answers):
    model, samples = linear_model(sgld(seed=seed)), PosteriorSamples(1, 1, directory=directory)
    model.train_on_batch(X, Y)
    barrier.wait()
    answer = "accepted"
    try:
        samples.observe(model, model.optimizer)
    except ValueError as error:
        answer = str(error)
    barrier.wait()  # The winner holds the directory until both have asked.
    if answer == "accepted":
        step(model, samples)
    answers.put((seed, answer))


@pytest.mark.slow
def test_of_two_processes_on_an_empty_directory_one_is_refused(tmp_path):
    shared = tmp_path, forks.Barrier(2, timeout=300), (queue := forks.Queue())
    children = [forks.Process(target=compete, args=(seed, *shared)) for seed in (0, 1)]
    for child in children:
        child.start()
    answers = dict(queue.get(timeout=300) for _ in children)
    for child in children:
        child.join()
    (winner,) = (seed for seed, answer in answers.items() if answer == "accepted")
    assert "another seed" in answers[1 - winner]
    assert manifest(tmp_path)["chain"] == winner
    assert PosteriorSamples(0, 1, directory=tmp_path).steps == [2]


def test_a_directory_without_samples_is_free_once_its_run_is_gone(tmp_path):
    first, second = (PosteriorSamples(burn_in, 1, directory=tmp_path) for burn_in in (9, 0))
    step(linear_model(sgld()), first)
    with pytest.raises(ValueError, match="another seed"):
        fit(linear_model(sgld(seed=1)), 1, callbacks=[second])
    del first
    fit(linear_model(sgld(seed=1)), 1, callbacks=[second])
    assert (second.steps, manifest(tmp_path)["chain"]) == ([1], 1)


def test_a_run_stops_if_its_directory_was_taken_over(tmp_path):
    model = linear_model(sgld())
    samples = run(model, 1, tmp_path / "chain")
    shutil.rmtree(tmp_path / "chain")
    other = run(linear_model(sgld(seed=1)), 1, tmp_path / "chain")
    with pytest.raises(ValueError, match="taken by another chain"):
        step(model, samples)
    assert other.steps == PosteriorSamples(0, 1, directory=tmp_path / "chain").steps == [1]


def started_elsewhere():
    model = linear_model(sgld())
    model.set_weights([np.ones((3, 1)), np.ones(1)])
    return model


OTHERS = {
    "optimizer: SGLD, not PSGLD": lambda: linear_model(PSGLD(0.1, data_size=16, seed=0)),
    "optimizer: SGLD, not SGHMC": lambda: fit(linear_model(SGHMC(0.1, data_size=16, seed=0)), 3),
    "temperature: 1.0, not 0.5": lambda: linear_model(sgld(temperature=0.5)),
    "data_size": lambda: linear_model(sgld(data_size=32)),
    "prior_stddev": lambda: linear_model(sgld(prior_stddev=1)),
    "another seed": lambda: linear_model("adam"),
    "another model.*linear.*tanh": lambda: linear_model(sgld(), {"activation": "tanh"}),
    "other weights": started_elsewhere,
    "another learning rate": lambda: linear_model(sgld(0.01)),
}


@pytest.mark.parametrize("cause", OTHERS)
def test_another_chain_is_refused_and_changes_nothing(cause, tmp_path):
    samples = run(linear_model(sgld()), 3, tmp_path)
    before, prediction = contents(tmp_path), samples.predict(X)
    with pytest.raises(ValueError, match=cause):
        run(OTHERS[cause](), 5, tmp_path, thin=2, max_samples=1)
    with pytest.raises(ValueError, match=cause):
        step(OTHERS[cause](), samples)
    assert contents(tmp_path) == before
    np.testing.assert_array_equal(samples.predict(X), prediction)


def test_a_restored_chain_resumes_whatever_its_step_size_and_wrappers(tmp_path):
    model = linear_model(PSGLD(0.1, data_size=16), {"activation": "tanh"})
    run(model, 2, tmp_path / "chain")
    model.save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    model.optimizer.learning_rate = 0.01
    assert run(model, 1, tmp_path / "chain").steps == [1, 2, 3]
    fused = elementwise.fuse(model)
    fused.compile(keras.optimizers.LossScaleOptimizer(model.optimizer, 2.0), "mse")
    assert run(fused, 1, tmp_path / "chain").steps == [1, 2, 3, 4]


def test_a_released_chain_resumes(tmp_path):
    released = Path(write.__file__).with_name("0.1.0")
    shutil.copytree(released / "posterior", tmp_path, dirs_exist_ok=True)
    models = write.chains()
    write.checkpoint_of(models).read(released / "checkpoint").assert_existing_objects_matched()
    samples = PosteriorSamples(0, 1, directory=tmp_path)
    models[0].fit(write.LINE, write.LINE[:, :1], epochs=5, verbose=0, callbacks=[samples])
    assert samples.steps == [3, 4, 5, 6]
    name = "sample-000000000004.npz"
    assert contents(tmp_path)[name] == contents(released / "posterior")[name]


def test_a_new_thin_is_recorded_beside_the_old(tmp_path):
    model = linear_model(sgld())
    for thin, steps in [(2, 4), (2, 2), (3, 6), (5, 3)]:
        samples = run(model, steps, tmp_path, thin)
    assert samples.steps == [2, 4, 6, 9, 12, 15]
    assert manifest(tmp_path)["thin"] == 5
    assert manifest(tmp_path)["earlier"] == [
        {"burn_in": 0, "thin": 2, "last_step": 6},
        {"burn_in": 0, "thin": 3, "last_step": 12},
    ]


@pytest.fixture
def blown_up(tmp_path):
    """Sound for two steps, and saved then. The third is huge, and the fourth is not finite."""
    model = linear_model(sgld())
    run(model, 2, tmp_path / "chain")
    model.save(tmp_path / "sound.keras")
    model.optimizer.learning_rate = 1e30
    with pytest.warns(RuntimeWarning, match="not finite at step 4"):
        assert run(model, 3, tmp_path / "chain").steps == [1, 2, 3]
    return model


def test_after_a_blow_up_another_start_is_refused(blown_up, tmp_path):
    before = contents(tmp_path / "chain")
    blown_up.set_weights([np.zeros((3, 1)), np.zeros(1)])
    for model in (linear_model(sgld()), blown_up):
        with pytest.raises(ValueError, match="not finite at step 4"):
            run(model, 5, tmp_path / "chain")
    assert contents(tmp_path / "chain") == before


def test_after_a_blow_up_a_checkpoint_resumes_without_the_diverging_samples(blown_up, tmp_path):
    with pytest.warns(RuntimeWarning, match="1 later samples.*set aside"):
        samples = run(keras.saving.load_model(tmp_path / "sound.keras"), 3, tmp_path / "chain")
    unbroken = run(linear_model(sgld()), 5, None)
    np.testing.assert_array_equal(samples.predict(X), unbroken.predict(X))
    assert (tmp_path / "chain/diverged-sample-000000000003.npz").exists()


@pytest.mark.parametrize("moment", ["before the rename", "after the rename", "before a removal"])
def test_interrupts_leave_the_latest_samples(moment, tmp_path, monkeypatch):
    model = linear_model(sgld())
    samples = run(model, 5, tmp_path, max_samples=5)
    name = "unlink" if moment == "before a removal" else "replace"
    original, armed = getattr(Path, name), []

    def interrupted(path, *others, **options):
        if not (armed and [path, *others][-1].name.startswith("sample-")):
            return original(path, *others, **options)
        armed.clear()
        if moment == "after the rename":
            original(path, *others, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, name, interrupted)
    for _ in range(4):
        armed.append(True)
        with pytest.raises(KeyboardInterrupt):
            fit(model, 1, callbacks=[samples])
    expected = [1, 2, 3, 4, 5] if moment == "before the rename" else [5, 6, 7, 8, 9]
    assert samples.steps == PosteriorSamples.load(tmp_path, model).steps == expected
    assert len(os.listdir(tmp_path)) == 6


def test_samples_that_a_kill_left_behind_are_ignored_and_then_removed(tmp_path):
    model = linear_model(sgld())
    run(model, 4, tmp_path, max_samples=2)
    shutil.copy(tmp_path / "sample-000000000003.npz", tmp_path / "sample-000000000002.npz")
    loaded = PosteriorSamples.load(tmp_path, model)
    loaded.predict(X)
    assert (loaded.steps, len(os.listdir(tmp_path))) == ([3, 4], 4)
    assert run(model, 1, tmp_path).steps == [3, 4, 5]
    assert len(os.listdir(tmp_path)) == 4
