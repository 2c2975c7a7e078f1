"""Tells what each entry of `RandomWarp`'s dict is, takes entries out, and puts them back."""

import re
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.image import _arguments
from tf_plugin.image._random_warp.batches import rank_of

Path = tuple[Any, ...]
# "image", "mask", "boxes", "labels" (of the boxes beside them) or "keypoints". None stays as it is.
Kinds = Mapping[Path, str | None]

IMAGES: Path = ("images",)
PICTURES = "image", "mask"

_TARGETS = "image", "mask", "boxes", "keypoints"
_KNOWN: dict[Path, str] = {
    IMAGES: "image",
    ("masks",): "mask",
    ("segmentation_masks",): "mask",
    ("boxes",): "boxes",
    ("keypoints",): "keypoints",
}
# One box, or flat points, have one axis, so that only the name tells them from a one-hot class.
_NAMES_A_PLACE = re.compile(
    r"(?!(.*/)?num)(.*(box|keypoint|landmark|polygon)(e?s)?|(.*[\W_])?(points?|[xy]_?m(in|ax)s?))",
    re.IGNORECASE,
)
_ITEM_SHAPES = {"boxes": [4], "keypoints": [2], "labels": []}


def name(path: Path) -> str:
    return "/".join(map(str, path))


def as_targets(targets: Any) -> dict[str, str | None]:
    if targets is None:
        return {}
    if not isinstance(targets, Mapping) or not all(isinstance(key, str) for key in targets):
        raise TypeError(f"`targets` must be a dict from names to kinds; got {targets!r}")
    for key, kind in targets.items():
        if kind is not None:
            _checks.choice(f"targets[{key!r}]", kind, _TARGETS)
    if targets.get("images", "image") != "image":
        raise ValueError(f"`targets` cannot change what 'images' are; got {targets['images']!r}")
    return dict(targets)


def flattened(inputs: Mapping[Any, Any], above: Path = ()) -> dict[Path, Any]:
    """The entries of a dict and of the dicts in it."""
    entries: dict[Path, Any] = {}
    for key, value in inputs.items():
        path = (*above, key)
        entries |= flattened(value, path) if isinstance(value, Mapping) and value else {path: value}
    return entries


def with_entries(inputs: Mapping[Any, Any], entries: Mapping[Path, Any]) -> dict[Any, Any]:
    result = dict(inputs)
    for (key, *inner), value in entries.items():
        result[key] = with_entries(result.get(key, {}), {tuple(inner): value}) if inner else value
    return result


def with_results(inputs: Any, results: Mapping[Path, Any]) -> Any:
    """`inputs` are a dict, or the images alone."""
    if isinstance(inputs, Mapping):
        return with_entries(inputs, results)
    return results.get(IMAGES, inputs)


def sorted_out(
    inputs: Any, targets: Mapping[str, str | None], takes_lists: bool
) -> tuple[dict[Path, Any], Kinds]:
    """The entries of the inputs, and what they are."""
    if isinstance(inputs, tuple) or (isinstance(inputs, list) and not takes_lists):
        raise TypeError(f"RandomWarp takes images or a dict; got a {type(inputs).__name__}")
    entries = flattened(inputs) if isinstance(inputs, Mapping) else {IMAGES: inputs}
    if entries.get(IMAGES) is None:
        raise ValueError(f"A dict of inputs must have 'images'; got {list(map(name, entries))}")
    return entries, _kinds_of(entries, targets)


def tensors_and_the_rest(
    inputs: Mapping[str, Any], entries: Mapping[Path, Any], kinds: Kinds
) -> tuple[Mapping[str, Any], dict[Path, Any]]:
    """The inputs as Keras can take them, and the Python values that have to go around it."""
    if isinstance(entries[IMAGES], keras.KerasTensor):
        return inputs, {}  # A model cannot hold Python values, which Keras will say.
    tensors, rest = dict(entries), {}
    for path, value in entries.items():
        if kind := kinds.get(path):
            require_known_rank(value, name(path))
            tensors[path] = _as_tensor(value, kind)
        elif _is_plain(value):
            rest[path] = tensors.pop(path)
    if rest:
        refuse_unknown({IMAGES: tensors[IMAGES], **rest}, kinds)
    return with_entries({}, tensors), rest


def _kinds_of(entries: Mapping[Path, Any], targets: Mapping[str, str | None]) -> Kinds:
    """Leaves out the entries that are neither known nor named in `targets`."""
    kinds: dict[Path, str | None] = {}
    for path, value in entries.items():
        # The name of a dict stands for all in it that have no name of their own.
        names = (name(path[:end]) for end in range(len(path), 0, -1))
        named = next((x for x in names if x in targets), None)
        holds_boxes = (*path[:-1], "boxes") in entries and (*path[:-1], "labels") in entries
        default = "boxes" if path[:-1] == ("bounding_boxes",) else None
        if value is None:
            kinds[path] = None
        elif holds_boxes and len(path) > 1 and targets.get(name(path[:-1]), default) == "boxes":
            if named == name(path):
                kinds[path] = targets[named]
            elif path[-1] in ("boxes", "labels"):
                kinds[path] = path[-1]
        elif named is not None:
            kinds[path] = targets[named]
        elif path in _KNOWN:
            kinds[path] = _KNOWN[path]
    return kinds


def _is_plain(value: Any) -> bool:
    """Whether it holds Python values, such as a file's name, which Keras refuses among tensors."""
    leaves = keras.tree.flatten(value)
    return not leaves or not all(hasattr(x, "shape") for x in leaves)


def refuse_unknown(entries: Mapping[Path, Any], kinds: Kinds) -> None:
    """Raises an error for an entry that could be a mask or boxes, and would be left behind."""
    batched = rank_of(entries[IMAGES], "images") == 4
    for path, value in entries.items():
        least_axes = 1 if _NAMES_A_PLACE.fullmatch(str(path[-1])) else 2
        if path not in kinds and _axes(value, name(path)) - batched >= least_axes:
            raise ValueError(
                f"`{name(path)}` could be a mask, boxes or points, which have to move "
                f"with the images. Say what it is in `targets`, as in RandomWarp(targets="
                f"{{{name(path)!r}: 'mask'}}). The kinds are {', '.join(map(repr, _TARGETS))}, "
                "and None for an entry that stays as it is."
            )


def _axes(value: Any, name: str) -> int:
    if isinstance(value, Mapping):
        return max((_axes(x, name) for x in value.values()), default=0)
    if isinstance(value, list | tuple):
        return 1 + max((_axes(x, name) for x in value), default=0)
    require_known_rank(value, name)
    return len(value.shape) if hasattr(value, "shape") else np.ndim(value)


def require_known_rank(value: Any, name: str) -> None:
    if isinstance(value, tf.Tensor) and value.shape.rank is None:
        raise ValueError(
            f"`{name}` must have a known rank. Pass `expand_animations=False` to "
            "`tf.io.decode_image`, or use `tf.ensure_shape`."
        )


def _as_tensor(value: Any, kind: str) -> Any:
    """Makes a tensor of a list. Pictures of several sizes stay in a list."""
    if kind not in PICTURES:
        return _stacked(value, _ITEM_SHAPES[kind])
    if not isinstance(value, list | tuple):
        return value
    pictures = [tf.convert_to_tensor(picture) for picture in value]
    alike = all(x.shape.is_fully_defined() and x.shape == pictures[0].shape for x in pictures)
    return tf.stack(pictures) if alike else pictures


def _stacked(rows: Any, item_shape: list[int]) -> Any:
    if isinstance(rows, list | tuple):
        if _arguments.holds_tensors(rows):
            return tf.ragged.stack([_stacked(row, item_shape) for row in rows])
        if len({len(row) if hasattr(row, "__len__") else None for row in rows}) > 1:
            return tf.ragged.constant(rows)
        rows = tf.convert_to_tensor(rows)
    # An empty list does not show the shape of its items, and nor does an array made from one.
    if isinstance(rows, np.ndarray | tf.Tensor) and item_shape and rows.shape[-1:] == (0,):
        rows = tf.convert_to_tensor(rows)
        return tf.zeros([*_arguments.dimensions(rows), *item_shape], rows.dtype)
    return rows


def check_ranks(entries: Mapping[Path, Any], kinds: Kinds) -> bool:
    """Returns whether the entries are of one image, without a batch axis."""
    rank = rank_of(entries[IMAGES], "images")
    if rank not in (3, 4) or (rank == 3 and isinstance(entries[IMAGES], list)):
        raise ValueError(
            f"`images` must have rank 3 or 4, with a channel axis; got {_shape(entries[IMAGES])}"
        )
    for path, kind in kinds.items():
        if kind is None:
            continue
        value = entries[path]
        allowed = [rank - 1] if kind == "boxes" else [rank - 1, rank]
        actual = rank_of(value, name(path))
        if kind == "labels":
            is_column = actual == rank - 1 and value.shape[-1] == 1
            allowed = [rank - 2 + is_column]
        if actual not in allowed:
            raise ValueError(
                f"`{name(path)}` must have rank {' or '.join(map(str, allowed))} for images of "
                f"{_shape(entries[IMAGES])}; got {_shape(value)}"
            )
    return rank == 3


def _shape(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"shapes {', '.join(str(item.shape) for item in value)}"
    return f"shape {value.shape}"
