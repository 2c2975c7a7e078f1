"""Runs each contender in a process of its own, since oneDNN is chosen when TensorFlow loads."""

import ctypes
import importlib
import multiprocessing
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks import memory
from benchmarks.steps.workloads import FROM_HUBS, WORKLOADS

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


class Job(NamedTuple):
    model: str
    batch: int
    trains: bool
    way: str  # "plain", "accelerated", "xla", "eager" or "compiled".


def _keras_step(job: Job, x: Any, y: Any) -> Callable[[], float]:
    import keras
    import tensorflow as tf

    import tf_plugin
    from benchmarks.steps import keras_models

    keras.utils.set_random_seed(0)
    model = tf_plugin.accelerate(getattr(keras_models, job.model)(), job.way == "accelerated")
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adamw", loss, jit_compile=job.way == "xla")
    model._symbolic_build(data_batch=(x, y))
    data = tf.constant(x), tf.constant(y)
    if job.trains:
        step = tf.function(model.train_step, jit_compile=model.jit_compile)
        return lambda: float(step(data)["loss"].numpy())
    predict = tf.function(model.predict_step, jit_compile=model.jit_compile)
    return lambda: float(predict(data[:1]).numpy().flat[0])


def _torch_step(job: Job, x: Any, y: Any) -> Callable[[], float]:
    import torch

    from benchmarks.steps import torch_models

    # PyTorch's speed depends on whether malloc happens to keep its pages. This makes sure it does.
    malloc = ctypes.CDLL(None)
    malloc.mallopt(_M_MMAP_MAX, 0)
    malloc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    model, x, y = getattr(torch_models, job.model)(), torch.from_numpy(x), torch.from_numpy(y)
    if x.ndim == 4:
        x, model = x.permute(0, 3, 1, 2), model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def forward() -> Any:
        return torch.nn.functional.cross_entropy(model(x).flatten(0, -2), y.flatten())

    loss = torch.compile(forward) if job.way == "compiled" else forward

    def step() -> float:
        optimizer.zero_grad()
        (value := loss()).backward()
        optimizer.step()
        return value.item()

    return step


def _work(job: Job, pipe: Any) -> None:
    """Answers with the first step's result and time, and then takes requests."""
    data = (WORKLOADS | FROM_HUBS)[job.model].data(job.batch)
    before = memory.status_megabytes("VmRSS")
    step = (_torch_step if job.way in ("eager", "compiled") else _keras_step)(job, *data)
    start = time.perf_counter()
    pipe.send((step(), time.perf_counter() - start))
    while (request := pipe.recv()) != "stop":
        if request == "memory":
            pipe.send(memory.status_megabytes("VmHWM") - before)
        elif request == "memory of a step":
            pipe.send(memory.peak_extra_megabytes(step))
        else:
            pipe.send(step())


def _serve(library: str, environment: dict[str, str], jobs: Any) -> None:
    os.environ.update(environment, TF_CPP_MIN_LOG_LEVEL="2")
    importlib.import_module(library)
    while True:
        job, pipe = jobs.recv()
        multiprocessing.get_context("fork").Process(target=_work, args=(job, pipe)).start()
        pipe.close()


class Server:
    """Imports a library once, and forks a process for each job."""

    def __init__(self, library: str, **environment: str) -> None:
        self._jobs, theirs = multiprocessing.Pipe()
        context = multiprocessing.get_context("spawn")
        self.process = context.Process(target=_serve, args=(library, environment, theirs))
        self.process.start()

    def start(self, job: Job) -> "Contender":
        ours, theirs = multiprocessing.Pipe()
        self._jobs.send((job, theirs))
        theirs.close()
        return Contender(ours, *ours.recv())


class Contender(NamedTuple):
    pipe: Any
    first_result: float
    first_seconds: float

    def ask(self, request: str = "step") -> float:
        self.pipe.send(request)
        return self.pipe.recv()
