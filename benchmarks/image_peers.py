"""Gives the peers that take one image at a time all of the cores that TensorFlow has.

Worker processes import this file, so it leaves TensorFlow out.
"""

import functools
import multiprocessing
import os
import time
import timeit
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

Run = Callable[[], Any]


def use_opencv_threads(count: int) -> None:
    if cv2.getNumThreads() != count:  # Setting it again would restart them.
        cv2.setNumThreads(count)


@functools.cache
def _thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(torch.get_num_threads())


def in_threads(work: Callable[[int], Any], count: int) -> dict[str, Run]:
    """Two ways to list `work(i)` for each i below `count`."""
    cores = torch.get_num_threads()  # The benchmarks set it, with TensorFlow's.
    shares = [share.tolist() for share in np.array_split(np.arange(count), cores)]

    def in_a_loop() -> list[Any]:
        use_opencv_threads(cores)
        return [work(i) for i in range(count)]

    def in_a_pool() -> list[Any]:
        use_opencv_threads(1)
        done = _thread_pool().map(lambda share: [work(i) for i in share], shares)
        return [result for share in done for result in share]

    return {"a loop, with its own threads": in_a_loop, "a pool of threads": in_a_pool}


def fastest(name: str, ways: Mapping[str, Run]) -> Run:
    """The trials also start every pool, before anything is timed."""
    trials = [[timeit.timeit(run, number=2) for run in ways.values()] for _ in range(7)]
    best = list(ways)[np.median(trials, axis=0).argmin()]
    print(f"{name} is fastest in {best}, for:")
    return ways[best]


def _processor_seconds() -> float:
    """Those of all threads, here and in the worker processes."""
    files = (Path(f"/proc/{child.pid}/stat") for child in multiprocessing.active_children())
    # The ticks in user and kernel mode are the 12th and 13th fields after the program's name.
    ticks = sum(int(x) for file in files for x in file.read_text().split(")")[-1].split()[11:13])
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")


def print_processor_times(
    ours: Run, peers: Mapping[str, Mapping[str, Run]], target: float | None = None
) -> None:
    """These do not reward filling more cores. Each peer counts with the cheapest of its ways."""

    def per_call(run: Run) -> float:
        run()
        calls, start, end = 0, _processor_seconds(), time.perf_counter() + 2
        while time.perf_counter() < end:
            run()
            calls += 1
        return (_processor_seconds() - start) / calls

    own = per_call(ours)
    others = {name: min(map(per_call, ways.values())) for name, ways in peers.items()}
    ratios = ", ".join(f"{name} {theirs / own:.2f}x" for name, theirs in others.items())
    if target is not None:
        ratios += (
            f", target {target}x: {'met' if min(others.values()) / own >= target else 'MISSED'}"
        )
    print(f"By processor time, tf_plugin takes {own * 1e3:.1f} ms; {ratios}, for:")


def import_albumentations() -> Any:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # It would ask the internet for its version.
    import albumentations

    return albumentations


class Albumentations(torch.utils.data.Dataset[dict[str, Any]]):
    """Crops, flips and rotates examples with their masks and any boxes, and may jitter colours."""

    def __init__(
        self,
        examples: Sequence[dict[str, Any]],
        crop: Sequence[Any],
        degrees: float,
        jitter: Mapping[str, float],
    ) -> None:
        albumentations = import_albumentations()
        self._examples = examples
        steps = [
            albumentations.RandomResizedCrop(*crop),
            albumentations.HorizontalFlip(),
            albumentations.Rotate(degrees, p=1),
        ]
        if jitter:
            steps.append(albumentations.ColorJitter(**jitter, p=1))
        has_boxes = "bboxes" in examples[0]
        boxes = albumentations.BboxParams("pascal_voc", ["labels"]) if has_boxes else None
        self._augment = albumentations.Compose(steps, boxes, seed=0)

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self._augment(**self._examples[index])

    def in_processes(self, batch_size: int) -> Run:
        """PyTorch's loader, whose workers stay alive and hand batches back in shared memory."""
        loader = torch.utils.data.DataLoader(
            self,
            batch_size,
            num_workers=torch.get_num_threads(),
            collate_fn=_collate,
            worker_init_fn=_start_worker,
            multiprocessing_context="spawn",  # A fork would copy TensorFlow's held locks.
            persistent_workers=True,
        )
        return lambda: list(loader)

    def in_a_loop(self, batch_size: int, threads: int) -> Run:
        """Threads cannot share a pipeline, which keeps the current draw in itself."""

        def run() -> list[tuple[Any, ...]]:
            use_opencv_threads(threads)
            starts = range(0, len(self), batch_size)
            return [_collate([self[i + j] for j in range(batch_size)]) for i in starts]

        return run


def _start_worker(_: int) -> None:
    cv2.setNumThreads(1)


def _collate(results: list[dict[str, Any]]) -> tuple[Any, ...]:
    images, masks, boxes = ([x.get(key) for x in results] for key in ("image", "mask", "bboxes"))
    return torch.utils.data.default_collate(images), torch.utils.data.default_collate(masks), boxes
