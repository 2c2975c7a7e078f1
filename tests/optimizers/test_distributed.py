import json
import socket
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest

from tests.optimizers import distributed, models
from tests.processes import run_python
from tf_plugin.optimizers import PosteriorSamples


@pytest.mark.slow
def test_two_workers_are_identical_and_match_one_device(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{free.getsockname()[1]}" for free in (a, b)]}

    def work(rank):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": rank}})
        run_python("-m", distributed.__name__, tmp_path, config)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, range(2)))
    plain = models.fit(
        models.linear_model(keras.optimizers.AdamW(0.1, 0.5), run_eagerly=True), distributed.STEPS
    )
    for name in ("fused-0", "fused-1", "accelerated-0", "accelerated-1"):
        with np.load(tmp_path / f"{name}.npz") as archive:
            for actual, expected in zip(archive.values(), plain.get_weights(), strict=True):
                np.testing.assert_allclose(actual, expected, atol=1e-5)
    for index, (sampler, (make, x)) in enumerate(distributed.CASES):
        keras.utils.set_random_seed(0)
        model = models.fit(
            make(sampler(**distributed.SETTINGS), run_eagerly=True), distributed.STEPS, x=x
        )
        stored = PosteriorSamples.load(tmp_path / f"samples-{index}", model).get_weights(-1)
        for rank in range(2):
            with np.load(tmp_path / f"{index}-{rank}.npz") as archive:
                for own, shared in zip(archive.values(), stored, strict=True):
                    np.testing.assert_array_equal(own, shared)
        for actual, expected in zip(stored, model.get_weights(), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-5)
