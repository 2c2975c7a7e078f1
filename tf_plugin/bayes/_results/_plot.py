"""Draws a posterior's calibration and the traces of its chains."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

from tf_plugin.bayes._results._diagnostics import Diagnostics
from tf_plugin.bayes._results._scores import Classified, Measured

_MOST_TRACES = 4
_TITLE_WIDTH = 30  # Characters that fit above a panel.


def figure(diagnostics: Diagnostics, compared: Mapping[str, Measured | Classified]) -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError("`plot` needs Matplotlib: pip install matplotlib") from error

    def worst(name: str) -> float:
        return float(np.nan_to_num(diagnostics.measures[name][0]).max())

    traces = sorted(diagnostics.traces, key=worst, reverse=True)[:_MOST_TRACES]
    count = len(compared) + len(traces)
    drawn = Figure(figsize=(4 * count, 3.5), layout="constrained")
    panels = iter(drawn.subplots(1, count, squeeze=False)[0])
    for name, comparison in compared.items():
        _calibration(next(panels), name, comparison)
    for name in traces:
        axes, number = next(panels), np.nan_to_num(diagnostics.measures[name][0]).argmax()
        axes.plot(diagnostics.traces[name][..., number].T, linewidth=0.8)
        _title(axes, f"{name}: worst R-hat, {worst(name):.2f}")
        axes.set(xlabel="draw", ylabel="value in each chain")
    return drawn


def _calibration(axes: Any, name: str, comparison: Measured | Classified) -> None:
    axes.plot([0, 1], [0, 1], ":", color="gray")
    if isinstance(comparison, Measured):
        masses = np.linspace(0.05, 0.95, 19)
        axes.plot(masses, list(map(comparison.coverage, masses)), "o-", markersize=3)
        axes.set(xlabel="mass of the interval", ylabel="share of observations in it")
    else:
        count, confidence, right = comparison.bins()
        seen = count > 0
        axes.plot(confidence[seen] / count[seen], right[seen] / count[seen], "o-")
        axes.set(xlabel="confidence", ylabel="accuracy")
    _title(axes, f"{name}: calibration")


def _title(axes: Any, text: str) -> None:
    axes.set_title(textwrap.fill(text, _TITLE_WIDTH, break_on_hyphens=False), parse_math=False)
