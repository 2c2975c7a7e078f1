"""Times work on the GPU, with the contenders taking turns."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Sequence

import torch

# A contender goes through this many sets of inputs, which together do not fit in the cache.
INPUT_SETS = 4
_ROUNDS, _PASSES = 9, 5


@dataclasses.dataclass(frozen=True)
class Contender:
    name: str
    run: Callable[[int], None]  # Makes that many passes over the input sets, and waits for them.
    megabytes: float | None = None  # The most that one call allocates.
    target: float | None = None  # The least acceptable ratio of its time to ours.


def replayed(name: str, call: Callable[[int], object], target: float | None = None) -> Contender:
    """Records `call(input_set)` in a CUDA graph, so that neither side pays for Python."""
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(2):
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            call(0)
    megabytes = (torch.cuda.max_memory_allocated() - before) / 1e6
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        for input_set in range(INPUT_SETS):
            call(input_set)

    def run(passes: int) -> None:
        for _ in range(passes):
            graph.replay()
        torch.cuda.synchronize()

    return Contender(name, run, megabytes, target)


def seconds_per_call(contender: Contender) -> float:
    contender.run(1)
    start = time.perf_counter()
    contender.run(_PASSES)
    return (time.perf_counter() - start) / (_PASSES * INPUT_SETS)


def report(name: str, contenders: Sequence[Contender]) -> int:
    """Prints each one's time over that of the first, and returns how many targets were missed."""
    turns = [[seconds_per_call(each) for each in contenders] for _ in range(_ROUNDS)]
    print(name)
    missed = 0
    for i, contender in enumerate(contenders):
        ratio = statistics.median(turn[i] / turn[0] for turn in turns)
        memory = "" if contender.megabytes is None else f"{contender.megabytes:.0f} MB"
        microseconds = statistics.median(turn[i] for turn in turns) * 1e6
        line = f"  {contender.name:<42}{microseconds:9.1f} us{memory:>9}{ratio:8.2f}x"
        if contender.target is not None:
            missed += ratio < contender.target
            line += (
                f"   target {contender.target}x: {'MISSED' if ratio < contender.target else 'met'}"
            )
        print(line, flush=True)
    return missed
