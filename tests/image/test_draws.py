"""RandomWarp follows Keras's sequence of seeds, and takes none of them twice."""

import functools
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_plugin import image

INPUTS = {"images": tf.zeros([1, 2, 2, 1]), "keypoints": tf.zeros([1, 1, 2])}


def warp():
    return image.RandomWarp(shift=0.5, seed=3)


def shift_of(layer):
    return layer(INPUTS)["keypoints"][0, 0]


def shift_from(seeds):
    return -keras.random.uniform((10, 1), -1, 1, seed=seeds)[8:, 0]


@functools.cache
def keras_draws():
    seeds = keras.random.SeedGenerator(3)
    draws = tf.data.Dataset.range(2000).map(lambda _: shift_from(seeds))
    return draws.batch(2000).get_single_element().numpy()


def expected(count):
    return keras_draws()[:count]


def assert_same_draws(shifts):
    np.testing.assert_allclose(np.sort(shifts, 0), np.sort(expected(len(shifts)), 0), atol=1e-6)


def test_calls_in_turn_follow_the_seed_however_they_run():
    layer = warp()

    def twice():
        return [shift_of(layer), shift_of(layer)]

    calls = twice, tf.function(twice), tf.function(twice, jit_compile=True), twice
    np.testing.assert_allclose(np.concatenate([call() for call in calls]), expected(8), atol=1e-6)


def test_a_parallel_map_repeats_no_draw():
    layer = warp()
    shifts = tf.data.Dataset.range(2000).map(lambda _: shift_of(layer), num_parallel_calls=16)
    options = tf.data.Options()
    options.threading.private_threadpool_size = 8
    assert_same_draws(next(iter(shifts.batch(2000).with_options(options))))


def test_threads_repeat_no_draw():
    layer = warp()
    traced = tf.function(lambda: shift_of(layer)).get_concrete_function()
    with ThreadPoolExecutor(8) as pool:
        assert_same_draws(list(pool.map(lambda _: traced(), range(1000))))


def test_a_stateless_call_returns_the_state_and_leaves_the_layers():
    layer = warp()
    shift_of(layer)
    state = [variable.numpy() for variable in layer.non_trainable_variables]
    for shift in expected(3)[1:]:
        result, state = layer.stateless_call([], state, INPUTS)
        np.testing.assert_allclose(result["keypoints"][0, 0], shift, atol=1e-6)
    np.testing.assert_allclose(shift_of(layer), expected(2)[1], atol=1e-6)


@pytest.mark.parametrize("written_by", ["the layer", "Keras's generator"])
def test_a_checkpoint_of_the_variables_resumes_the_sequence(written_by, tmp_path):
    layer, seeds, resumed = warp(), keras.random.SeedGenerator(3), image.RandomWarp(shift=0.5)
    for _ in range(2):
        shift_of(layer), seeds.next()
    variables = layer.variables if written_by == "the layer" else [seeds.state]
    path = tf.train.Checkpoint(variables=variables).write(tmp_path / "checkpoint")
    tf.train.Checkpoint(variables=resumed.variables).read(path).assert_consumed()
    np.testing.assert_allclose(shift_of(resumed), expected(3)[2], atol=1e-6)


def test_an_exported_layer_goes_on_drawing(tmp_path):
    layer, archive = warp(), keras.export.ExportArchive()
    shift_of(layer)
    archive.track(layer)
    spec = tf.nest.map_structure(tf.TensorSpec.from_tensor, INPUTS)
    archive.add_endpoint("draw", lambda inputs: layer(inputs, training=True), [spec])
    archive.write_out(tmp_path, verbose=False)
    loaded = tf.saved_model.load(tmp_path)
    shifts = [shift_of(loaded.draw) for _ in range(2)]
    np.testing.assert_allclose(shifts, expected(3)[1:], atol=1e-6)
