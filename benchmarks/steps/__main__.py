"""Usage: python -m benchmarks.steps [MODEL ...]. Times whole steps of training or prediction."""

import argparse
import functools
import math
import statistics
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import harness
from benchmarks.steps.contenders import Job, Server
from benchmarks.steps.workloads import FROM_HUBS, WORKLOADS

# Each contender's name, server and way.
_KERAS = {
    "accelerated": ("without", "accelerated"),
    "Keras": ("without", "plain"),
    "Keras with oneDNN": ("with", "plain"),
}
_OTHERS = {
    "accelerated with oneDNN": ("with", "accelerated"),
    "XLA": ("without", "xla"),
    "PyTorch": ("torch", "eager"),
    "PyTorch compiled": ("torch", "compiled"),
}


def _measure(
    job: Job, names: list[str], servers: Mapping[str, Server], rounds: int
) -> dict[str, float]:
    """Prints each contender. Gives our ratio to the faster Keras and to the faster PyTorch."""
    places = {name: (_KERAS | _OTHERS)[name] for name in names}
    running = {
        n: servers[server].start(job._replace(way=way)) for n, (server, way) in places.items()
    }
    ours, plain = (running[name].first_result for name in ("accelerated", "Keras"))
    assert math.isclose(ours, plain, rel_tol=1e-3, abs_tol=1e-4), (ours, plain)
    turns = [
        {name: harness.seconds_per_call(each.ask, 0.15) for name, each in running.items()}
        for _ in range(rounds)
    ]
    print(f"{job.model}, batch {job.batch}")
    ratios = {}
    for name, each in running.items():
        ratios[name] = statistics.median(turn[name] / turn["accelerated"] for turn in turns)
        milliseconds = 1e3 * statistics.median(turn[name] for turn in turns)
        costs = f"first step {each.first_seconds:5.1f} s, peak {each.ask('memory'):5.0f} MB"
        if name in ("accelerated", "Keras"):  # The others' allocators keep their pages.
            costs += f", {each.ask('memory of a step'):4.0f} MB for a step"
        print(f"  {name:<25}{milliseconds:9.2f} ms{ratios[name]:7.2f}x   {costs}", flush=True)
        each.pipe.send("stop")
    peers = dict.fromkeys(
        name.split()[0] for name in names if name.startswith(("Keras", "PyTorch"))
    )
    return {peer: min(x for name, x in ratios.items() if name.startswith(peer)) for peer in peers}


def _draw(ratios: Mapping[str, Mapping[str, float]], path: Path) -> None:
    figure = Figure((8, 3), layout="constrained")
    axes = figure.subplots()
    for shift, peer in zip((-0.2, 0.2), ("Keras", "PyTorch"), strict=True):
        heights = [own[peer] for own in ratios.values()]
        places = [place + shift for place in range(len(ratios))]
        axes.bar_label(axes.bar(places, heights, 0.4, label=f"over the faster {peer}"), fmt="%.1f")
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(ratios)), [name.replace("_", "\n") for name in ratios])
    axes.set_ylabel("speed of a training step")
    axes.margins(y=0.25)
    axes.legend(ncols=2, frameon=False, loc="upper left")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.steps", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(WORKLOADS | FROM_HUBS)}")
    parser.add_argument(
        "--peers", nargs="*", choices=_OTHERS, default=["PyTorch", "PyTorch compiled"]
    )
    parser.add_argument("--predict", action="store_true", help="time a prediction, without PyTorch")
    parser.add_argument("--batch", type=int, help="in place of each model's own")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the batch")
    parser.add_argument("--rounds", type=int, default=7, help="turns for each contender")
    parser.add_argument("--chart", type=Path, help="draws the ratios")
    given = parser.parse_args()
    names = [*_KERAS, *(x for x in given.peers if not (given.predict and "PyTorch" in x))]
    servers = {
        "without": Server("tf_plugin", TF_ENABLE_ONEDNN_OPTS="0"),
        "with": Server("tf_plugin", TF_ENABLE_ONEDNN_OPTS="1"),
        "torch": Server("torch"),
    }
    measure = functools.partial(_measure, names=names, servers=servers, rounds=given.rounds)
    ratios = {}
    try:
        for model in given.models or WORKLOADS:
            batch = given.scale * (given.batch or (WORKLOADS | FROM_HUBS)[model].batch)
            ratios[model] = measure(Job(model, batch, not given.predict, ""))
    finally:
        for server in servers.values():
            server.process.terminate()
    for peer in ratios[model]:
        mean = statistics.geometric_mean(own[peer] for own in ratios.values())
        print(f"Geometric mean over the faster {peer}: {mean:.2f}x")
    if given.chart:
        _draw(ratios, given.chart)


if __name__ == "__main__":
    main()
