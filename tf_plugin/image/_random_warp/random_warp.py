"""The augmentation layer."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._tf import keras_support
from tf_plugin.image import _arguments, _fill
from tf_plugin.image._functions import geometry, matrices
from tf_plugin.image._functions.warps import transform
from tf_plugin.image._image_layer import ImageLayer, as_output_size, plain_numbers
from tf_plugin.image._random_warp import boxes, draws, entry_kinds, inference, seeds
from tf_plugin.image._random_warp.batches import Items, Pictures, laid_out_as
from tf_plugin.image._random_warp.entry_kinds import IMAGES, PICTURES, Kinds, Path

Amount = float | Sequence[float]

_CONFIG = (
    *("output_size", "crop_area", "crop_ratio", "rotation", "shift", "zoom", "shear"),
    *("perspective", "flip_horizontal", "flip_vertical", "interpolation", "antialias", "fill_mode"),
    *("fill_value", "mask_fill_value", "bounding_box_format", "min_visibility", "seed"),
)


@keras.saving.register_keras_serializable(package="tf_plugin")
class RandomWarp(ImageLayer):
    """Crops, flips, rotates, shifts, zooms, shears and tilts images at random, in one resampling.

    Call the layer on images of shape `[batch, height, width, channels]`, or on one image without
    the batch axis. With `output_size`, a batch may also be ragged or a list. To warp labels with
    their images, call it on a dict with "images" and any of:

    - "segmentation_masks" or "masks", with or without a channel axis. They are sampled with
      nearest interpolation.
    - "bounding_boxes", Keras's dict of "boxes", `[batch, count, 4]`, and "labels",
      `[batch, count]`. Boxes are clipped to the image, and one that is not visible enough gets the
      label -1. Boxes with no area count as padding: they stay as they are, with the label -1.
      A box that ends before it starts is refused. Under XLA, which cannot raise, it is NaN.
    - "boxes", `[batch, count, 4]`, without labels. One that is not visible enough loses its area.
    - "keypoints", `[batch, count, 2 or more]` or `[batch, instances, points, 2 or more]`. The
      first two columns are (x, y), with (0, 0) at the centre of the top left pixel. Further
      columns stay as they are, and so does the padding (-1, -1).

    Boxes, labels and keypoints may be ragged. The result has the structure of the input. Other
    entries pass through, but one that could be a mask, boxes or points must be named in `targets`.

    With `training=False`, as in `evaluate` and `predict`, the layer only resizes the whole image
    to `output_size`, if there is one. So does an exported model.

    `rotation`, `shift`, `zoom` and `shear` are drawn uniformly from a `(low, high)` range. One
    number x stands for `(-x, x)`. They act on the resized crop, about its centre.

    Args:
        output_size: The `(height, width)` of the result. The default is that of the input.
        crop_area: The `(low, high)` fraction of the image's area that the crop covers, or one
            fraction. The default is all of it.
        crop_ratio: The `(low, high)` ratio of the crop's width to its height, drawn uniformly in
            its logarithm, or one ratio. The default is the image's own. If ten draws in a row do
            not fit in the image, the crop is taken from the middle.
        rotation: The counter-clockwise angle, in radians.
        shift: The move right and down, as a fraction of the width and of the height.
        zoom: The size changes by the factor `1 + zoom`, so `(-0.5, 1)` is from half to double.
        shear: The slope along each axis, between -1 and 1.
        perspective: The largest fraction by which the scale at an edge differs from the scale at
            the centre. Less than 0.5.
        flip_horizontal: Whether to mirror each image left to right, with probability 1/2.
        flip_vertical: Whether to mirror each image top to bottom, with probability 1/2.
        interpolation: "nearest", "bilinear" or "bicubic", for the images. Integers are rounded.
        antialias: Whether to average fine detail where images shrink, as `transform` does.
        fill_mode: What lies beyond the edge of the images and masks: "constant", "nearest",
            "reflect", "mirror" or "wrap". `transform` describes each mode.
        fill_value: The constant beyond the edge of the images: a number, or one for each channel.
        mask_fill_value: The constant beyond the edge of the masks.
        bounding_box_format: The format of all boxes, in and out: "xyxy", "yxyx", "xywh",
            "center_xywh" or "center_yxhw" in pixels, or "rel_xyxy", "rel_yxyx", "rel_xywh" or
            "rel_center_xywh" in fractions of the image. Boxes are measured at pixel edges.
        min_visibility: The least fraction of a moved box that must lie within the result. A box
            that is wholly outside never counts as visible.
        targets: What further entries of a dict are, such as `{"depth": "image", "table": None}`.
            The kinds are "image", "mask", "boxes", "keypoints", and None for an entry that stays
            as it is. "a/b" names the entry "b" of the dict "a", and "a" names all of its entries.
        seed: An integer that makes the sequence of draws repeatable.
        data_format: "channels_last" or "channels_first". The default is
            `keras.config.image_data_format()`.
        **layer_arguments: Arguments of `keras.layers.Layer`, such as `name`.

    Raises:
        ValueError: If an amount is out of range, or an option is unknown.

    Examples:
        A keypoint follows the bright pixel that it marks, whether or not its image is flipped.

        >>> images = np.zeros([8, 1, 4, 1], "float32")
        >>> images[:, 0, 0] = 1
        >>> augment = tf_plugin.image.RandomWarp(flip_horizontal=True, seed=0)
        >>> batch = augment({"images": images, "keypoints": np.zeros([8, 1, 2], "float32")})
        >>> np.argmax(batch["images"][:, 0, :, 0], axis=1).tolist()
        [3, 0, 3, 0, 0, 3, 3, 0]
        >>> batch["keypoints"][:, 0, 0].numpy().astype(int).tolist()
        [3, 0, 3, 0, 0, 3, 3, 0]
    """

    def __init__(
        self,
        *,
        output_size: Sequence[int] | None = None,
        crop_area: Amount | None = None,
        crop_ratio: Amount | None = None,
        rotation: Amount = 0.0,
        shift: Amount = 0.0,
        zoom: Amount = 0.0,
        shear: Amount = 0.0,
        perspective: float = 0.0,
        flip_horizontal: bool = False,
        flip_vertical: bool = False,
        interpolation: str = "bilinear",
        antialias: bool = False,
        fill_mode: str = "constant",
        fill_value: Any = 0.0,
        mask_fill_value: Any = 0,
        bounding_box_format: str = "xyxy",
        min_visibility: float = 0.0,
        targets: Mapping[str, str | None] | None = None,
        seed: int | None = None,
        data_format: str | None = None,
        **layer_arguments: Any,
    ) -> None:
        super().__init__(data_format, **layer_arguments)
        self.output_size = as_output_size(output_size)
        self.crop_area = _crop_range("crop_area", crop_area, "in (0, 1]", lambda x: 0 < x <= 1)
        self.crop_ratio = _crop_range("crop_ratio", crop_ratio, "positive", lambda x: x > 0)
        self.rotation = _range("rotation", rotation) or _checks.not_negative("rotation", rotation)
        self.shift = _range("shift", shift) or _checks.not_negative("shift", shift)
        # Beyond these limits an image could collapse or cross the horizon.
        zooms = _range("zoom", zoom, "above -1", lambda x: x > -1)
        self.zoom = zooms or _checks.proper_fraction("zoom", zoom)
        shears = _range("shear", shear, "between -1 and 1", lambda x: abs(x) < 1)
        self.shear = shears or _checks.proper_fraction("shear", shear)
        self.perspective = _checks.real(
            "perspective", perspective, "at least 0 and less than 0.5", lambda x: 0 <= x < 0.5
        )
        self.flip_horizontal = _checks.flag("flip_horizontal", flip_horizontal)
        self.flip_vertical = _checks.flag("flip_vertical", flip_vertical)
        sampling = _arguments.as_sampling(interpolation, fill_mode, antialias=antialias)
        self.interpolation, self.fill_mode, _, self.antialias = sampling
        self.fill_value = plain_numbers("fill_value", fill_value)
        self.mask_fill_value = plain_numbers("mask_fill_value", mask_fill_value)
        self.bounding_box_format = _arguments.choice(
            "bounding_box_format", bounding_box_format, boxes.FORMATS
        )
        self.min_visibility = _checks.fraction("min_visibility", min_visibility)
        self.targets = entry_kinds.as_targets(targets)
        self.seed = _checks.seed(seed)
        self._generator = seeds.AtomicSeedGenerator(self.seed and self.seed % 2**31)

    @tf.autograph.experimental.do_not_convert
    def __call__(self, inputs: Any, *arguments: Any, **keywords: Any) -> Any:
        keras_support.check_environment(self, inputs)
        if isinstance(seed := keywords.get("seed"), list | tuple):
            keywords["seed"] = keras.ops.stack([seeds.as_int64(part) for part in seed])
        if keywords.get("training", False) is None:  # As a model hands it on when not training.
            keywords["training"] = False
        plain: dict[Path, Any] = {}
        if isinstance(inputs, Mapping):
            inputs, plain = self._tensors_and_the_rest(inputs)
        entry_kinds.require_known_rank(inputs, "images")
        result = super().__call__(inputs, *arguments, **keywords)
        if not plain:
            return result
        if isinstance(result, tuple):
            return entry_kinds.with_entries(result[0], plain), result[1]
        return entry_kinds.with_entries(result, plain)

    def _tensors_and_the_rest(
        self, inputs: Mapping[str, Any]
    ) -> tuple[Mapping[str, Any], dict[Path, Any]]:
        entries, kinds = self._sorted(inputs)
        if isinstance(entries[IMAGES], keras.KerasTensor):
            return inputs, {}  # A model cannot hold Python values, which Keras will say.
        rest = {}
        for path, value in list(entries.items()):
            if kind := kinds.get(path):
                entry_kinds.require_known_rank(value, entry_kinds.name(path))
                entries[path] = entry_kinds.as_tensor(value, kind)
            elif entry_kinds.is_plain(value):
                rest[path] = entries.pop(path)
        if rest:
            entry_kinds.refuse_unknown({IMAGES: entries[IMAGES], **rest}, kinds)
        return entry_kinds.with_entries({}, entries), rest

    def call(
        self,
        inputs: Any,
        training: bool | None = None,
        seed: Any = None,
        return_transforms: bool = False,
    ) -> Any:
        """Warps images, or a dict of images and their labels.

        Args:
            inputs: Images or a dict, as the class describes.
            training: Whether to draw at random. By default it does, except in `evaluate`,
                `predict` and an export.
            seed: An integer or a pair of them, such as an element's index, that alone decides the
                draws of this call. The default is the next in the layer's own sequence.
            return_transforms: Whether to return the transforms too.

        Returns:
            The warped inputs. With `return_transforms`, a tuple of those and their transforms as
            `transform` takes them: `[batch, 8]`, or `[8]` for one image without a batch axis.

        Raises:
            ValueError: If an entry does not match the images in rank, count or size, or must be
                named in `targets`, or if a box ends before it starts. Where only running a graph
                can show that, it raises `tf.errors.InvalidArgumentError`.
        """
        entries, kinds = self._sorted(inputs)
        training = inference.draws(self.name, training)
        if not (training or self.output_size or return_transforms):
            return inputs
        single = entry_kinds.check_ranks(entries, kinds)
        entry_kinds.refuse_unknown(entries, kinds)
        batch = {path: entries[path] for path, kind in kinds.items() if kind}
        if single:
            batch = {path: tf.expand_dims(x, 0) for path, x in batch.items()}
        warped, transforms = self._warp(batch, kinds, training, seed)
        if single:
            warped = {path: _without_batch_axis(x) for path, x in warped.items()}
            transforms = _without_batch_axis(transforms)
        result = _with_results(inputs, warped)
        return (result, transforms) if return_transforms else result

    def _sorted(self, inputs: Any) -> tuple[dict[Path, Any], Kinds]:
        """The entries of the inputs, and what they are."""
        if isinstance(inputs, tuple) or (isinstance(inputs, list) and not self.output_size):
            raise TypeError(f"RandomWarp takes images or a dict; got a {type(inputs).__name__}")
        entries = entry_kinds.flattened(inputs) if isinstance(inputs, Mapping) else {IMAGES: inputs}
        if entries.get(IMAGES) is None:
            names = list(map(entry_kinds.name, entries))
            raise ValueError(f"A dict of inputs must have 'images'; got {names}")
        return entries, entry_kinds.kinds_of(entries, self.targets)

    def _warp(
        self, batch: dict[Path, Any], kinds: Kinds, training: bool, seed: Any
    ) -> tuple[dict[Path, Any], tf.Tensor]:
        images = Pictures(batch[IMAGES], "images", self._channels_first)
        if not (self.output_size or images.uniform):
            raise ValueError("`images` that are ragged or differ in size need an `output_size`")
        size = tf.constant(self.output_size) if self.output_size else images.size
        if training:
            seed = self._generator.next() if seed is None else seeds.as_pair(seed)
            transforms = draws.RANDOM_TRANSFORMS(seed, images.sizes, size, self._ranges())
        else:
            transforms = matrices.resizing(images.sizes, size)
            if not self.output_size:
                return {}, transforms

        # A view that stays within the image shows no fill, though a filter may reach past the edge.
        leaves = np.any([*np.ravel(self._limits()), self.perspective]) and training
        warp = functools.partial(
            transform,
            fill_mode=self.fill_mode if leaves else "nearest",
            output_shape=self.output_size,
        )
        warp_images = functools.partial(
            warp,
            interpolation=self.interpolation,
            fill_value=self.fill_value,
            round_integers=True,
            antialias=self.antialias,
        )

        def warp_masks(masks: tf.Tensor, transforms: tf.Tensor) -> tf.Tensor:
            _fill.check_range(self.mask_fill_value, masks.dtype, "mask_fill_value")
            return warp(masks, transforms, fill_value=self.mask_fill_value)

        result = {IMAGES: images.warped(warp_images, transforms, self.output_size)}
        for path, value in batch.items():
            name, kind = entry_kinds.name(path), kinds[path]
            if kind in PICTURES and path != IMAGES:
                pictures = Pictures(value, name, self._channels_first)
                pictures.must_match(images)
                how = warp_images if kind == "image" else warp_masks
                result[path] = pictures.warped(how, transforms, self.output_size or (None, None))
            elif kind == "keypoints":
                moved = _moved_keypoints(Items(value, name, None, images), transforms)
                result[path] = laid_out_as(value, moved)
            elif kind == "boxes":
                items, beside = Items(value, name, 4, images), (*path[:-1], "labels")
                labels = None
                if path[-1] == "boxes" and kinds.get(beside) == "labels":
                    labels = items.one_for_each(batch[beside], entry_kinds.name(beside))
                moved, kept = self._moved_boxes(items, labels, images, transforms, size, training)
                result[path] = laid_out_as(value, moved)
                if labels is not None:
                    labels = tf.where(kept, labels, tf.constant(-1, labels.dtype))
                    result[beside] = laid_out_as(batch[beside], labels)
        return result, transforms

    def _moved_boxes(
        self,
        items: Items,
        labels: tf.Tensor | None,
        images: Pictures,
        transforms: tf.Tensor,
        size: tf.Tensor,
        training: bool,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The boxes, and which of them keep their labels."""
        inverted = boxes.refuse_inverted(items.values, labels, self.bounding_box_format, items.name)
        least = self.min_visibility if training else 0.0
        moved, visible = boxes.WARP_BOXES(
            items.values,
            items.for_each_group(transforms),
            items.for_each_group(images.sizes),
            size,
            tf.constant(least, tf.float32),
            box_format=self.bounding_box_format,
            erase=least > 0 and labels is None,
        )
        # XLA drops the check, even from a graph that was traced without it. So an inverted box
        # becomes NaN, and keeps its label for the loss to meet it.
        nan = tf.constant(math.nan, moved.dtype)
        return tf.where(tf.expand_dims(inverted, -1), nan, moved), visible | inverted

    def _limits(self) -> list[Sequence[float]]:
        amounts = self.rotation, self.shift, self.zoom, self.shear
        return [x if isinstance(x, Sequence) else (-x, x) for x in amounts]

    def _ranges(self) -> tf.Tensor:
        tilt = -self.perspective, self.perspective
        flips = self.flip_horizontal / 2, self.flip_vertical / 2
        crop = self.crop_area or (1, 1), self.crop_ratio or (0, 0)
        return tf.constant(np.array([*self._limits(), tilt, flips, *crop], np.float32))

    def _resized(self, shape: Sequence[Any], batched: bool) -> tuple[Any, ...]:
        if self.output_size is None:
            return tuple(shape)
        first = batched + (self._channels_first and len(shape) - batched == 3)
        return (*shape[:first], *self.output_size, *shape[first + 2 :])

    def compute_output_shape(self, input_shape: Any) -> Any:
        if not isinstance(input_shape, Mapping):
            return self._resized(input_shape, len(input_shape) == 4)
        shapes, kinds = self._sorted(input_shape)
        batched = len(shapes[IMAGES]) == 4
        pictures = (path for path, kind in kinds.items() if kind in PICTURES)
        resized = {path: self._resized(shapes[path], batched) for path in pictures}
        return entry_kinds.with_entries(input_shape, resized)

    def compute_output_spec(
        self,
        inputs: Any,
        training: bool | None = None,
        seed: Any = None,
        return_transforms: bool = False,
    ) -> Any:
        def like(value: Any, shape: Any = None, dtype: str | None = None) -> keras.KerasTensor:
            ragged = shape is None and getattr(value, "ragged", False)
            return keras.KerasTensor(shape or value.shape, dtype or value.dtype, ragged=ragged)

        result = keras.tree.map_structure(like, inputs)
        entries, kinds = self._sorted(result)
        batched = not entry_kinds.check_ranks(entries, kinds)
        specs = {}
        for path, value in entries.items():
            if kinds.get(path) in PICTURES:
                specs[path] = like(value, self._resized(value.shape, batched))
            elif kinds.get(path) in ("boxes", "keypoints"):
                specs[path] = like(value, dtype=None if value.dtype == "float64" else "float32")
        result = _with_results(result, specs)
        transforms = keras.KerasTensor((*entries[IMAGES].shape[:batched], 8), "float32")
        return (result, transforms) if return_transforms else result

    def get_config(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in _CONFIG}
        return {**super().get_config(), **own, "targets": dict(self.targets)}


def _with_results(inputs: Any, results: Mapping[Path, Any]) -> Any:
    if isinstance(inputs, Mapping):
        return entry_kinds.with_entries(inputs, results)
    return results.get(IMAGES, inputs)


def _without_batch_axis(value: Any) -> Any:
    return value.values if isinstance(value, tf.RaggedTensor) else tf.squeeze(value, 0)


def _moved_keypoints(keypoints: Items, transforms: tf.Tensor) -> tf.Tensor:
    points, rest = keypoints.values[..., :2], keypoints.values[..., 2:]
    moved = geometry.transform_points(points, keypoints.for_each_group(transforms))
    padding = tf.reduce_all(tf.equal(points, -1), axis=-1, keepdims=True)
    return tf.concat([tf.where(padding, points, moved), rest], axis=-1)


def _range(
    name: str,
    value: Any,
    requirement: str = "real",
    valid: Callable[[float], bool] = lambda _: True,
) -> tuple[float, float] | None:
    """None if `value` is not a sequence."""
    if np.ndim(value) == 0:
        return None
    if len(value) != 2:
        raise ValueError(f"`{name}` must be a number or (low, high); got {value!r}")
    low, high = (_checks.real(name, limit, requirement, valid) for limit in value)
    if low > high:
        raise ValueError(f"`{name}` must be (low, high), in that order; got {value!r}")
    return low, high


def _crop_range(name: str, value: Any, *requirement: Any) -> tuple[float, float] | None:
    if value is None:
        return None
    return _range(name, value if np.ndim(value) else (value, value), *requirement)
