"""Draws augmentation.jpg, beside this file: photos with their boxes and masks, through RandomWarp.

The photos come with scikit-learn, and docs/image.md credits them. The masks are model-labelled.
"""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.path import Path as Outline
from sklearn.datasets import load_sample_images

from tf_plugin import image

COLOURS = "#00e5ff", "#ff3df2"
DRAWS = 4
PAGODA = [
    *((204, 29), (215, 36), (216, 65), (275, 108), (320, 120), (304, 136), (304, 160), (330, 174)),
    *((320, 192), (320, 232), (351, 251), (340, 270), (342, 304), (373, 332), (335, 374)),
    *((205, 390), (150, 338), (74, 336), (80, 280), (62, 268), (72, 246), (98, 232), (98, 190)),
    *((84, 176), (118, 158), (118, 138), (94, 126), (97, 106), (140, 100), (195, 64), (195, 36)),
]
TREE = [(604, 135), (639, 165), (639, 426), (570, 426), (566, 310), (546, 250), (565, 175)]


def examples() -> list[dict[str, Any]]:
    china, flower = load_sample_images().images
    y, x = np.indices(china.shape[:2])

    def within(corners: list[tuple[int, int]]) -> Any:
        return Outline(corners).contains_points(np.c_[x.ravel(), y.ravel()]).reshape(x.shape)

    petals = (flower[..., 0] > 110) & (x > 150) & (x < 480)
    large = (petals & (y < 362)) | (np.hypot(x - 305, y - 222) < 115)
    return [
        example(china, [within(PAGODA), within(TREE)]),
        example(flower, [large, petals & (y > 370)]),
    ]


def example(photo: Any, objects: list[Any]) -> dict[str, Any]:
    pixels = [np.argwhere(each)[:, ::-1] for each in objects]
    boxes = np.array([[*xy.min(0), *xy.max(0) + 1] for xy in pixels], np.float32)
    return {
        "images": photo,
        "segmentation_masks": np.select(objects, [1, 2]).astype(np.uint8),
        "bounding_boxes": {"boxes": boxes, "labels": np.arange(2)},
    }


def show(axes: Any, scene: dict[str, Any]) -> None:
    axes.imshow(scene["images"])
    boxes, labels = (np.asarray(scene["bounding_boxes"][key]) for key in ("boxes", "labels"))
    for i, ((left, top, right, bottom), label) in enumerate(zip(boxes - 0.5, labels, strict=True)):
        mask = np.asarray(scene["segmentation_masks"]) == i + 1
        if mask.any():
            axes.contourf(mask, [0.5, 1.5], colors=COLOURS[i], alpha=0.25)
        if label >= 0:
            outline = [left, right, right, left, left], [top, top, bottom, bottom, top]
            axes.plot(*outline, color=COLOURS[i], clip_on=False)
    axes.set_axis_off()


def main() -> None:
    augment = image.RandomWarp(
        output_size=(224, 224),
        crop_area=(0.4, 1.0),
        crop_ratio=(3 / 4, 4 / 3),
        rotation=0.3,
        flip_horizontal=True,
        antialias=True,
        min_visibility=0.3,
    )
    figure = Figure(figsize=(11, 4.3), layout="constrained")
    grid = figure.subplots(2, 1 + DRAWS, width_ratios=[1.5] + [1] * DRAWS)
    for row, (axes, scene) in enumerate(zip(grid, examples(), strict=True)):
        show(axes[0], scene)
        for draw in range(DRAWS):
            show(axes[1 + draw], augment(scene, seed=(row, draw)))
    for column, axes in enumerate(grid[0]):
        axes.set_title(f"draw {column}" if column else "photo")
    figure.savefig(Path(__file__).with_name("augmentation.jpg"), pil_kwargs={"quality": 88})


if __name__ == "__main__":
    main()
