"""Finds the entries of a dict that `RandomWarp` moves, and puts them back."""

import warnings
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_plugin.image import _arguments
from tf_plugin.image._entries import rank_of

Path = tuple[str, ...]

IMAGES: Path = ("images",)
KERAS_BOXES: Path = ("bounding_boxes", "boxes")
KERAS_LABELS: Path = ("bounding_boxes", "labels")
MASKS: tuple[Path, ...] = ("masks",), ("segmentation_masks",)
POINTS: tuple[Path, ...] = ("boxes",), ("keypoints",), KERAS_BOXES

_LOOK_ALIKES = {
    "mask": "masks",
    "segmentation_masks": "masks",
    "bboxes": "boxes",
    "bounding_boxes": "boxes",
}


def name(path: Path) -> str:
    return path[0] + "".join(f"/{key}" for key in path[1:])


def _is_keras_boxes(value: Any) -> bool:
    return isinstance(value, Mapping) and "boxes" in value and "labels" in value


def from_lists(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Makes tensors of the lists in known entries. Pictures of several sizes stay in a list."""
    result = dict(inputs)
    for key, value in inputs.items():
        if key in ("images", "masks", "segmentation_masks") and isinstance(value, list | tuple):
            pictures = [tf.convert_to_tensor(picture) for picture in value]
            alike = all(
                x.shape.is_fully_defined() and x.shape == pictures[0].shape for x in pictures
            )
            result[key] = tf.stack(pictures) if alike else pictures
        elif key in ("boxes", "keypoints"):
            result[key] = _stacked(value, [4 if key == "boxes" else 2])
        elif key == "bounding_boxes" and _is_keras_boxes(value):
            parts = {
                "boxes": _stacked(value["boxes"], [4]),
                "labels": _stacked(value["labels"], []),
            }
            result[key] = {**value, **parts}
    return result


def _stacked(rows: Any, item_shape: list[int]) -> Any:
    if not isinstance(rows, list | tuple):
        return rows
    if _arguments.holds_tensors(rows):
        return tf.ragged.stack(list(rows))
    alike = len({len(row) if hasattr(row, "__len__") else None for row in rows}) <= 1
    if not alike:
        return tf.ragged.constant(rows)
    dense = tf.convert_to_tensor(rows)
    # An empty list does not show the shape of its items.
    return tf.zeros([*dense.shape, *item_shape], dense.dtype) if dense.shape[-1] == 0 else dense


def _is_plain(value: Any) -> bool:
    return not all(hasattr(x, "shape") or x is None for x in keras.tree.flatten(value))


def plain_entries(inputs: Mapping[str, Any]) -> dict[Path, Any]:
    """Those that pass through and hold Python values, such as a file's name."""
    if isinstance(inputs.get("images"), keras.KerasTensor):
        return {}  # A model cannot hold them, which Keras will say.
    entries: dict[Path, Any] = {(key,): value for key, value in inputs.items()}
    if _is_keras_boxes(inputs.get("bounding_boxes")):
        boxes = entries.pop(("bounding_boxes",))
        entries |= {("bounding_boxes", key): value for key, value in boxes.items()}
    moved = known_entries(inputs)
    return {path: x for path, x in entries.items() if path not in moved and _is_plain(x)}


def require_known_ranks(inputs: Mapping[str, Any]) -> None:
    for key, value in inputs.items():
        if isinstance(value, tf.Tensor) and value.shape.rank is None:
            raise ValueError(
                f"`{key}` must have a known rank. Pass `expand_animations=False` to "
                "`tf.io.decode_image`, or use `tf.ensure_shape`."
            )


def _is_keras_masks(value: Any) -> bool:
    """Not, for example, a dict of masks or the names of their files."""
    if value is None or isinstance(value, Mapping) or _is_plain(value):
        return False
    return all(x.dtype != "string" for x in keras.tree.flatten(value))


def known_entries(inputs: Mapping[str, Any]) -> dict[Path, Any]:
    keys = ["images", "masks", "boxes", "keypoints"]
    keys += ["segmentation_masks"] * _is_keras_masks(inputs.get("segmentation_masks"))
    found: dict[Path, Any] = {(key,): inputs[key] for key in keys if key in inputs}
    if _is_keras_boxes(inputs.get("bounding_boxes")):
        found |= {path: inputs[path[0]][path[1]] for path in (KERAS_BOXES, KERAS_LABELS)}
    return found


def with_entries(inputs: Mapping[str, Any], entries: Mapping[Path, Any]) -> dict[str, Any]:
    result = dict(inputs)
    for (key, *inner), value in entries.items():
        result[key] = {**result[key], inner[0]: value} if inner else value
    return result


def warn_of_look_alikes(inputs: Mapping[str, Any], found: Mapping[Path, Any]) -> None:
    moved = {path[0] for path in found}
    for key, known in _LOOK_ALIKES.items():
        if key in inputs and not moved & {key, known}:
            advice = repr(known)
            if known == "boxes":
                advice += ", and 'bounding_boxes' if that is a dict of 'boxes' and 'labels'"
            warnings.warn(f"RandomWarp leaves {key!r} as it is; it warps {advice}", stacklevel=2)


def check_ranks(found: Mapping[Path, Any]) -> bool:
    """Returns whether the entries are of one image, without a batch axis."""
    rank = rank_of(found[IMAGES], "images")
    if rank not in (3, 4) or (rank == 3 and isinstance(found[IMAGES], list)):
        raise ValueError(
            f"`images` must have rank 3 or 4, with a channel axis; got {_shape(found[IMAGES])}"
        )
    for path, value in found.items():
        allowed = [rank - 1] if path in POINTS else [rank - 1, rank]
        actual = rank_of(value, name(path))
        if path == KERAS_LABELS:
            is_column = actual == rank - 1 and value.shape[-1] == 1
            allowed = [rank - 2 + is_column]
        if actual not in allowed:
            raise ValueError(
                f"`{name(path)}` must have rank {' or '.join(map(str, allowed))} for images of "
                f"{_shape(found[IMAGES])}; got {_shape(value)}"
            )
    return rank == 3


def _shape(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"shapes {', '.join(str(item.shape) for item in value)}"
    return f"shape {value.shape}"


def with_batch_axis(value: Any) -> Any:
    return tf.expand_dims(value, 0)


def without_batch_axis(value: Any) -> Any:
    return value.values if isinstance(value, tf.RaggedTensor) else tf.squeeze(value, 0)
