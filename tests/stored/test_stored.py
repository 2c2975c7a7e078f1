"""What users stored with a release opens whole, and gives the values that it gave then."""

import json
import shutil
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from packaging.version import Version

from tests.stored import write
from tf_plugin import bayes, optimizers, raw_ops

FOLDERS = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.npz"))
assert FOLDERS
pytestmark = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def check(folder, name, actual, part=slice(None), atol=1e-6):
    with np.load(folder / "expected.npz") as expected:
        np.testing.assert_allclose(
            np.asarray(actual)[part], expected[name][part], 1e-5, atol, err_msg=name
        )


def skip_if_from_a_later_keras(path):
    metadata = json.loads(zipfile.Path(path, "metadata.json").read_text())
    if Version(keras.__version__).release[:2] < Version(metadata["keras_version"]).release[:2]:
        pytest.skip("Keras cannot read its own layers as a later Keras wrote them")


def test_keras_file(folder):
    skip_if_from_a_later_keras(folder / "model.keras")
    model = keras.saving.load_model(folder / "model.keras")
    check(folder, "keras", model(write.INPUTS))
    check(folder, "keras state", np.concatenate([np.ravel(v) for v in model.optimizer.variables]))


def since_added(path):
    if not path.exists() and path.parent != FOLDERS[-1]:
        pytest.skip("that release could not write it")
    return path


def test_a_fused_optimizer_carries_on(folder):
    path = since_added(folder / "fused.keras")
    skip_if_from_a_later_keras(path)
    model = keras.saving.load_model(path)
    check(folder, "fused", write.after_a_step(model, write.LINE, write.LINE[:, :1]))
    assert "over memory" in model.optimizer.explain()


def test_a_model_of_addons_carries_on(folder):
    path = since_added(folder / "addons.keras")
    skip_if_from_a_later_keras(path)
    model = keras.saving.load_model(path)
    weights = write.after_a_step(model, write.PHOTOS, write.TARGETS)
    # The normalisation cancels the convolution's gradients, and Adam magnifies their rounding.
    check(folder, "addons", weights, slice(6), atol=0.1)
    check(folder, "addons", weights, slice(6, None))


def test_a_run_of_bayes(folder):
    posterior = bayes.Posterior.load(since_added(folder / "bayes"), write.line())
    check(folder, "bayes", posterior.predict(write.LINE))


@pytest.mark.filterwarnings("ignore::tf_plugin.bayes.ConvergenceWarning")
def test_the_call_that_made_a_weighted_run_opens_it(folder, tmp_path):
    if Version(folder.name) < Version("0.3"):
        pytest.skip("that release could not write it")
    check(
        folder,
        "weighted",
        write.weighted_run(shutil.copytree(folder / "weighted", tmp_path / "run")),
    )


def test_a_model_of_text(folder):
    loaded = tf.saved_model.load(since_added(folder / "text"))
    check(folder, "text", loaded.serve(tf.constant(write.TEXTS)))


def test_further_attributes(folder):
    check(folder, "attributes", tf.saved_model.load(since_added(folder / "attributes")).run())


def test_own_ops(folder):
    path = since_added(folder / "own_ops.keras")
    skip_if_from_a_later_keras(path)
    check(folder, "own ops", write.value_and_slope(keras.saving.load_model(path)))


def test_image_model(folder):
    path = since_added(folder / "images.keras")
    skip_if_from_a_later_keras(path)
    check(folder, "images", keras.saving.load_model(path)(write.IMAGE_INPUTS))


def test_chains_carry_on_from_a_checkpoint(folder):
    models = write.chains()
    write.checkpoint_of(models).read(folder / "checkpoint").assert_existing_objects_matched()
    check(
        folder, "checkpoint", [write.after_a_step(m, write.LINE, write.LINE[:, :1]) for m in models]
    )


def test_posterior_samples(folder):
    samples = optimizers.PosteriorSamples.load(folder / "posterior", write.line())
    assert len(samples) == 2
    check(folder, "posterior", samples.predict(write.LINE).mean)


def test_saved_model(folder):
    loaded = tf.saved_model.load(folder / "saved_model")
    assert folder != FOLDERS[-1] or set(loaded.calls) == set(raw_ops.__all__)
    for name, function in loaded.calls.items():
        check(folder, name, np.concatenate([np.ravel(result) for result in function()]))
