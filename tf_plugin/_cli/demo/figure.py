"""Draws how unsure each model grows as digits are rotated."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from tf_plugin import _files, image
from tf_plugin._cli.demo.curve import Curve
from tf_plugin._cli.demo.data import CLASSES, Array, DemoError, Digits

_DEGREES = np.arange(0, 181, 15)
_MOST_DIGITS = 200
_SHOWN_DIGIT = 7  # Unlike 0, 1, 6, 8 and 9, it turns into no digit upside down.


class RotatedDigits(NamedTuple):
    images: Array  # [angle, digit, height, width, 1]
    labels: Array


def rotated_digits(digits: Digits) -> RotatedDigits:
    upright = digits.x_test[:_MOST_DIGITS]
    images = [image.rotate(upright, angle, "bilinear") for angle in np.radians(_DEGREES)]
    return RotatedDigits(np.stack(images), digits.y_test[:_MOST_DIGITS])


def _draw_verdicts(axes: Any, name: str, probabilities: Array) -> None:
    step = _DEGREES[1]
    extent = (-step / 2, _DEGREES[-1] + step / 2, CLASSES - 0.5, -0.5)
    axes.imshow(probabilities.T, cmap="Blues", vmin=0, vmax=1, aspect="auto", extent=extent)
    axes.set(yticks=range(CLASSES), ylabel=f"{name}\nprobability of each digit")
    for angle, row in zip(_DEGREES, probabilities, strict=True):
        color = "white" if row.max() > 0.6 else "black"
        axes.text(
            angle, row.argmax(), f"{row.max():.0%}", ha="center", va="center", color=color, size=8
        )


def _draw_curve(panel: Any, curve: Curve) -> None:
    panel.suptitle("An interval should widen away from the data")
    axes = panel.subplots()
    axes.fill_between(curve.grid, curve.low, curve.high, alpha=0.25, label="90% interval")
    axes.plot(curve.grid, curve.mean, label="mean from bayes.sample")
    axes.plot(curve.grid, curve.truth, ":", color="gray", label="true curve")
    axes.plot(curve.x, curve.y, ".", color="black", markersize=4, label="data")
    axes.set(xlabel="x", ylabel="y", xlim=curve.grid[[0, -1]])
    axes.legend(loc="upper center", fontsize=8, ncols=4)


def draw(rotated: RotatedDigits, probabilities: dict[str, Array], curve: Curve, path: Path) -> None:
    shown = int(np.argmax(rotated.labels == _SHOWN_DIGIT))
    figure = Figure(figsize=(9, 11), layout="constrained")
    rows = figure.add_gridspec(2, height_ratios=[3, 1])
    top, bottom = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    _draw_curve(bottom, curve)
    top.suptitle("A network should grow unsure as a digit is turned")
    strip, *verdicts, curves = top.subplots(4, sharex=True, height_ratios=[0.9, 3, 3, 3.5])
    half_step = _DEGREES[1] / 2
    strip.imshow(
        np.hstack(list(rotated.images[:, shown, :, :, 0])),
        cmap="gray_r",
        extent=(-half_step, _DEGREES[-1] + half_step, 0, 2 * half_step),
        aspect="auto",
    )
    strip.set_axis_off()
    for axes, (name, flat) in zip(verdicts, probabilities.items(), strict=True):
        by_angle = flat.reshape(len(_DEGREES), -1, CLASSES)
        _draw_verdicts(axes, name, by_angle[:, shown])
        (line,) = curves.plot(
            _DEGREES, by_angle.max(axis=2).mean(axis=1), "o-", label=f"{name}: confidence"
        )
        accuracy = (by_angle.argmax(axis=2) == rotated.labels).mean(axis=1)
        curves.plot(_DEGREES, accuracy, ":", color=line.get_color(), label=f"{name}: accuracy")
    curves.set(
        xticks=_DEGREES,
        xlabel="rotation in degrees",
        ylim=(0, 1.03),
        ylabel=f"mean over {len(rotated.labels)} test digits",
    )
    curves.legend(loc="lower left", fontsize=8)

    try:
        with _files.replacing(path) as file:
            figure.savefig(file, format="png", dpi=100)
    except OSError as error:
        raise DemoError(f"cannot write {path}: {error.strerror}") from error
