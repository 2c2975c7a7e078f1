"""Draws sampling.png, beside this file: the fill modes and the interpolations."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tf_plugin import image

FILL_MODES = ("constant", "nearest", "reflect", "mirror", "wrap")
INTERPOLATIONS = ("nearest", "bilinear", "bicubic")
SIDE, MARGIN, ZOOM = 5, 4, 16


def main() -> None:
    rows, columns = np.mgrid[:SIDE, :SIDE] / (SIDE - 1)
    picture = np.stack([0.2 + 0.7 * columns, 0.2 + 0.6 * rows, 0.8 - 0.5 * columns], axis=-1)
    picture[[1, 2, 3, 3], [1, 1, 1, 2]] = 1  # An L, to show which way each copy faces.
    first = -MARGIN - 0.5 + 0.5 / ZOOM
    zoom_out = [1 / ZOOM, 0, first, 0, 1 / ZOOM, first, 0, 0]
    size = [(SIDE + 2 * MARGIN) * ZOOM] * 2
    near, far = MARGIN * ZOOM - 0.5, (MARGIN + SIDE) * ZOOM - 0.5

    figure = Figure(figsize=(9, 5.6), layout="constrained")
    grid = figure.subplots(len(INTERPOLATIONS), len(FILL_MODES))
    for row, interpolation in zip(grid, INTERPOLATIONS, strict=True):
        for axes, fill_mode in zip(row, FILL_MODES, strict=True):
            axes.imshow(
                np.clip(image.transform(picture, zoom_out, interpolation, fill_mode, size), 0, 1)
            )
            axes.plot([near, far, far, near, near], [near, near, far, far, near], "k", linewidth=1)
            axes.set(xticks=[], yticks=[])
        row[0].set_ylabel(interpolation, size=12)
    for axes, fill_mode in zip(grid[0], FILL_MODES, strict=True):
        axes.set_title(fill_mode)
    figure.savefig(Path(__file__).with_name("sampling.png"), dpi=90)


if __name__ == "__main__":
    main()
