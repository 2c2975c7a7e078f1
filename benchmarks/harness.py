"""Times contenders in turns, and prints median ratios."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks.memory import peak_extra_megabytes

_BURST_SECONDS = 0.02


@dataclasses.dataclass(frozen=True)
class Peer:
    name: str
    run: Callable[[], Any]
    target: float | None = None  # The least acceptable ratio of the peer's time to ours.


@dataclasses.dataclass(frozen=True)
class Workload:
    """Whoever builds one first checks that the contenders' results agree."""

    ours: Callable[[], object]
    peers: Sequence[Peer]
    rounds: int | None = None  # The most turns to take, where one takes many seconds.


@dataclasses.dataclass(frozen=True)
class Outcome:
    name: str
    ratio: float
    target: float | None

    @property
    def missed(self) -> bool:
        return self.target is not None and self.ratio < self.target


Builders = dict[str, Callable[[], Workload]]


def seconds_per_call(run: Callable[[], object], burst: float = _BURST_SECONDS) -> float:
    # The first call of a turn pays for the previous contender's use of caches and threads.
    run()
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < burst:
        run()
        calls += 1
    return elapsed / calls


def report(name: str, workload: Workload, rounds: int, with_memory: bool) -> list[Outcome]:
    """Prints a line for each peer."""
    contenders = [workload.ours, *(peer.run for peer in workload.peers)]
    rounds = min(rounds, workload.rounds or rounds)
    turns = [[seconds_per_call(run) for run in contenders] for _ in range(rounds)]
    ours, *others = zip(*turns, strict=True)

    def costs(label: str, run: Callable[[], object], times: Sequence[float]) -> str:
        memory = f"{peak_extra_megabytes(run):8.0f} MB" if with_memory else ""
        return f"  {label:<28}{statistics.median(times) * 1e3:10.3f} ms{memory}"

    print(f"{name}\n{costs('tf_plugin', workload.ours, ours)}")
    outcomes = []
    for peer, times in zip(workload.peers, others, strict=True):
        ratio = statistics.median(theirs / own for theirs, own in zip(times, ours, strict=True))
        line = f"{costs(peer.name, peer.run, times)}{ratio:8.2f}x"
        outcomes.append(Outcome(f"{name}: {peer.name}", ratio, peer.target))
        if peer.target is not None:
            line += f"   target {peer.target:.3g}x: {'met' if ratio >= peer.target else 'MISSED'}"
        print(line, flush=True)
    return outcomes
