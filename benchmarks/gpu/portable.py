"""Runs the exported portable forms through JAX, whose compiler is XLA as TensorFlow's is."""

import functools
import lzma
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import backend

from benchmarks.gpu import timing, workloads

jax.config.update("jax_enable_x64", True)


@functools.cache
def compiled(name: str) -> Any:
    text = lzma.decompress(workloads.exported_path(name).read_bytes()).decode()
    options = backend.get_compile_options(num_replicas=1, num_partitions=1)
    return backend.get_backend().compile_and_load(text, jax.devices()[:1], options)


class Program:
    def __init__(self, name: str, input_sets: Sequence[Sequence[Any]]) -> None:
        self._compiled = compiled(name)
        self._input_sets = [[jax.device_put(x.cpu().numpy()) for x in each] for each in input_sets]

    def results(self) -> list[Any]:
        """For the first set of inputs."""
        return [np.asarray(x) for x in self._compiled.execute(self._input_sets[0])]

    def contender(self) -> timing.Contender:
        def run(passes: int) -> None:
            for i in range(passes * timing.INPUT_SETS):
                results = self._compiled.execute(self._input_sets[i % len(self._input_sets)])
            results[0].block_until_ready()

        memory = self._compiled.get_compiled_memory_stats()
        megabytes = (memory.output_size_in_bytes + memory.temp_size_in_bytes) / 1e6
        return timing.Contender("The portable form under XLA, through JAX", run, megabytes)
