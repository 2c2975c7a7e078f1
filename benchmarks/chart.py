"""Draws each ratio as a bar."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.harness import Outcome


def draw(outcomes: Sequence[Outcome], path: Path) -> None:
    figure = Figure((10, 1.2 + 0.18 * len(outcomes)), layout="constrained")
    axes, rows = figure.subplots(), range(len(outcomes))
    ratios = [outcome.ratio for outcome in outcomes]
    colours = ["tab:blue" if ratio >= 1 else "tab:orange" for ratio in ratios]
    axes.barh(rows, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.set_yticks(rows, [outcome.name for outcome in outcomes], fontsize=8)
    axes.set_xscale("log")
    ticks = [1 / 16, 0.25, 1, 4, 16, 64, 256]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_xlabel("The peer's time over ours. Blue: tf_plugin is faster")
    axes.invert_yaxis()
    axes.margins(y=0.01)
    figure.savefig(path, dpi=90)
