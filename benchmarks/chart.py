"""Draws each ratio beside its target."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.harness import Outcome


def draw(outcomes: Sequence[Outcome], path: Path) -> None:
    figure = Figure((10, 1.2 + 0.26 * len(outcomes)), layout="constrained")
    axes, rows = figure.subplots(), range(len(outcomes))
    ratios = [outcome.ratio for outcome in outcomes]
    colours = ["tab:blue" if each.ratio >= each.target else "tab:orange" for each in outcomes]
    axes.barh(rows, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.plot([outcome.target for outcome in outcomes], rows, "k|", markersize=12, label="target")
    axes.set_yticks(rows, [outcome.name for outcome in outcomes], fontsize=8)
    axes.set_xscale("log")
    ticks = [0.5, 1, 2, 4, 8, 16, 32]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_xlabel("The peer's time over ours. Orange misses its target")
    axes.invert_yaxis()
    axes.margins(y=0.01)
    axes.legend()
    figure.savefig(path, dpi=90)
