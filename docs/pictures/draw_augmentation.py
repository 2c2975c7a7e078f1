"""Draws augmentation.jpg, beside this file: photos through the layers of the three recipes.

The photos come with scikit-learn, and docs/augmentation.md credits them. The masks and keypoints
are model-labelled.
"""

import re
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
# The spire, and the left and right tips of the highest and lowest roofs.
POSE = [(204, 29), (97, 106), (320, 120), (74, 336), (373, 332)]
PAGE = Path(__file__).parents[1] / "augmentation.md"


def recipes() -> list[image.RandomWarp]:
    """The layers as the page has them, but for the normalisation, which cannot be shown."""
    calls = re.findall(r"(?ms)^for_\w+ = (image.RandomWarp\(.*?^\))", PAGE.read_text())
    return [eval(re.sub(r".*normalize=.*", "", call)) for call in calls]


def scenes() -> dict[str, dict[str, Any]]:
    china, flower = load_sample_images().images
    y, x = np.indices(china.shape[:2])
    pixels = np.c_[x.ravel(), y.ravel()]
    objects = [Outline(each).contains_points(pixels).reshape(x.shape) for each in (PAGODA, TREE)]
    boxes = [[*np.min(each, 0), *np.max(each, 0) + 1] for each in (PAGODA, TREE)]
    return {
        "classification": {"images": flower},
        "detection": {
            "images": china,
            "segmentation_masks": np.select(objects, [1, 2]).astype(np.uint8),
            "bounding_boxes": {"boxes": np.array(boxes), "labels": np.arange(2)},
        },
        "pose": {"images": china, "keypoints": np.array([[[*point, 2] for point in POSE]])},
    }


def show_objects(axes: Any, scene: dict[str, Any]) -> None:
    boxes, labels = (np.asarray(scene["bounding_boxes"][key]) for key in ("boxes", "labels"))
    for i, ((left, top, right, bottom), label) in enumerate(zip(boxes - 0.5, labels, strict=True)):
        mask = np.asarray(scene["segmentation_masks"]) == i + 1
        if mask.any():
            axes.contourf(mask, [0.5, 1.5], colors=COLOURS[i], alpha=0.25)
        if label >= 0:
            outline = [left, right, right, left, left], [top, top, bottom, bottom, top]
            axes.plot(*outline, color=COLOURS[i], clip_on=False)


def show_pose(axes: Any, keypoints: Any) -> None:
    for name, (x, y, visibility) in zip(" LRLR", np.asarray(keypoints), strict=True):
        if visibility:
            colour = {"L": COLOURS[0], "R": COLOURS[1]}.get(name, "yellow")
            axes.plot(x, y, "o", color=colour, markersize=10, markeredgecolor="black")
            axes.text(x, y, name, fontsize=7, ha="center", va="center_baseline")


def show(axes: Any, scene: dict[str, Any]) -> None:
    axes.imshow(scene["images"])
    axes.set(xticks=[], yticks=[], frame_on=False, autoscale_on=False)
    if "bounding_boxes" in scene:
        show_objects(axes, scene)
    if "keypoints" in scene:
        show_pose(axes, scene["keypoints"][0])


def main() -> None:
    figure = Figure(figsize=(11, 6.1), layout="constrained")
    grid = figure.subplots(3, 1 + DRAWS, width_ratios=[1.5] + [1] * DRAWS)
    for row, ((task, scene), augment) in enumerate(zip(scenes().items(), recipes(), strict=True)):
        grid[row, 0].set_ylabel(task)
        show(grid[row, 0], scene)
        for draw in range(DRAWS):
            show(grid[row, 1 + draw], augment(scene, seed=(draw, row)))
    for column, axes in enumerate(grid[0]):
        axes.set_title(f"draw {column}" if column else "photo")
    figure.savefig(Path(__file__).with_name("augmentation.jpg"), pil_kwargs={"quality": 88})


if __name__ == "__main__":
    main()
