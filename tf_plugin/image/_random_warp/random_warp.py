"""The augmentation layer."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._tf import keras_support
from tf_plugin.image import _arguments
from tf_plugin.image._image_layer import ImageLayer, as_output_size, plain_numbers
from tf_plugin.image._random_warp import (
    boxes,
    colors,
    draws,
    entry_kinds,
    inference,
    keypoints,
    seeds,
)
from tf_plugin.image._random_warp.amounts import Amount, as_amount, as_crop_range, as_range
from tf_plugin.image._random_warp.batches import Pictures, without_batch_axis
from tf_plugin.image._random_warp.colors import Colors
from tf_plugin.image._random_warp.elastic import as_elastic
from tf_plugin.image._random_warp.entries import Mover, Treatment, normalized
from tf_plugin.image._random_warp.entry_kinds import IMAGES, PICTURES, Kinds, Path
from tf_plugin.image._random_warp.views import Geometry

_CONFIG = (*Geometry._fields, *Colors._fields, *Treatment._fields, "probability", "seed")


@keras.saving.register_keras_serializable(package="tf_plugin")
class RandomWarp(ImageLayer):
    """Warps images at random and jitters their colours, in one pass, and moves labels to match.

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
      first two columns are (x, y), with (0, 0) at the centre of the top left pixel. The padding
      (-1, -1) stays as it is, and so do further columns unless there are `keypoint_pairs`.

    Boxes, labels and keypoints may be ragged. The result has the structure of the input. Other
    entries pass through, but one that could be a mask, boxes or points must be named in `targets`.

    With `training=False`, as in `evaluate` and `predict`, the layer only resizes or letterboxes the
    whole image to `output_size`, if there is one, and normalises it. So does an exported model.

    `rotation`, `shift`, `zoom`, `shear` and `hue` are drawn uniformly from a `(low, high)` range.
    One number x stands for `(-x, x)`. The first four act on the resized crop, about its centre.
    Colours change after the warp, in the order of their arguments, and only in "images".

    Args:
        output_size: The `(height, width)` of the result. The default is that of the input.
        crop_area: The `(low, high)` fraction of the image's area that the crop covers, or one
            fraction. The default is all of it.
        crop_ratio: The `(low, high)` ratio of the crop's width to its height, drawn uniformly in
            its logarithm, or one ratio. The default is the image's own. If ten draws in a row do
            not fit in the image, the crop is taken from the middle.
        letterbox: Whether the image or crop keeps its ratio, and lies in the middle of the fill.
        rotation: The counter-clockwise angle, in radians.
        shift: The move right and down, as a fraction of the width and of the height.
        zoom: The size changes by the factor `1 + zoom`, so `(-0.5, 1)` is from half to double.
        shear: The slope along each axis, between -1 and 1.
        perspective: The largest fraction by which the scale at an edge differs from the scale at
            the centre. Less than 0.5.
        flip_horizontal: Whether to mirror each image left to right, with probability 1/2.
        flip_vertical: Whether to mirror each image top to bottom, with probability 1/2.
        elastic: The `(strength, smoothness)` of a random flow that bends the result, in pixels: the
            most that it moves a pixel along an axis, and the deviation of its Gaussian blur.
        brightness: A `(low, high)` range for the factor on each pixel. For this and the next two,
            one number x stands for `(max(1 - x, 0), 1 + x)`, as in torchvision's `ColorJitter`.
        contrast: The factor on each pixel's distance from the image's mean grey.
        saturation: The factor on each pixel's distance from its own grey.
        hue: The turn of the colour wheel, from -0.5 to 0.5.
        grayscale: The probability that an image becomes grey. It keeps its channels.
        probability: The share of the examples that are augmented at all. The rest come out as with
            `training=False`, but `min_visibility` applies to them too.
        value_range: The images' `(black, white)`. The default is (0, 255) for uint8, (0, 65535) for
            uint16 and (0, 1) for floats, which are refused if they lie far outside that.
        normalize: A `(mean, stddev)` in fractions of `value_range`, each one number or one for each
            channel. The images come out as `(fraction - mean) / stddev`, in float32 unless they
            are float64.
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
        keypoint_pairs: The `(left, right)` indices of the keypoints that a flip swaps, which may be
            an empty list. With it, a third column is the visibility, and becomes 0 out of view.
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
        letterbox: bool = False,
        rotation: Amount = 0.0,
        shift: Amount = 0.0,
        zoom: Amount = 0.0,
        shear: Amount = 0.0,
        perspective: float = 0.0,
        flip_horizontal: bool = False,
        flip_vertical: bool = False,
        elastic: Sequence[float] | None = None,
        brightness: Amount = 0.0,
        contrast: Amount = 0.0,
        saturation: Amount = 0.0,
        hue: Amount = 0.0,
        grayscale: float = 0.0,
        probability: float = 1.0,
        value_range: Sequence[float] | None = None,
        normalize: Sequence[Any] | None = None,
        interpolation: str = "bilinear",
        antialias: bool = False,
        fill_mode: str = "constant",
        fill_value: Any = 0.0,
        mask_fill_value: Any = 0,
        bounding_box_format: str = "xyxy",
        min_visibility: float = 0.0,
        keypoint_pairs: Sequence[Sequence[int]] | None = None,
        targets: Mapping[str, str | None] | None = None,
        seed: int | None = None,
        data_format: str | None = None,
        **layer_arguments: Any,
    ) -> None:
        super().__init__(data_format, **layer_arguments)
        self.output_size = as_output_size(output_size)
        self.crop_area = as_crop_range("crop_area", crop_area, "in (0, 1]", lambda x: 0 < x <= 1)
        self.crop_ratio = as_crop_range("crop_ratio", crop_ratio, "positive", lambda x: x > 0)
        self.letterbox = _checks.flag("letterbox", letterbox)
        self.rotation, self.shift = as_amount("rotation", rotation), as_amount("shift", shift)
        # Beyond these limits an image could collapse or cross the horizon.
        zooms = as_range("zoom", zoom, "above -1", lambda x: x > -1)
        self.zoom = zooms or _checks.proper_fraction("zoom", zoom)
        shears = as_range("shear", shear, "between -1 and 1", lambda x: abs(x) < 1)
        self.shear = shears or _checks.proper_fraction("shear", shear)
        self.perspective = _checks.real(
            "perspective", perspective, "at least 0 and less than 0.5", lambda x: 0 <= x < 0.5
        )
        self.flip_horizontal = _checks.flag("flip_horizontal", flip_horizontal)
        self.flip_vertical = _checks.flag("flip_vertical", flip_vertical)
        self.elastic = as_elastic(elastic)
        self.brightness = colors.as_factor("brightness", brightness)
        self.contrast = colors.as_factor("contrast", contrast)
        self.saturation = colors.as_factor("saturation", saturation)
        self.hue, self.grayscale = colors.as_hue(hue), _checks.fraction("grayscale", grayscale)
        self.probability = _checks.fraction("probability", probability)
        self.value_range = colors.as_value_range(value_range)
        self.normalize = colors.as_normalization(normalize)
        sampling = _arguments.as_sampling(interpolation, fill_mode, antialias=antialias)
        self.interpolation, self.fill_mode, _, self.antialias = sampling
        self.fill_value = plain_numbers("fill_value", fill_value)
        self.mask_fill_value = plain_numbers("mask_fill_value", mask_fill_value)
        self.bounding_box_format = _arguments.choice(
            "bounding_box_format", bounding_box_format, boxes.FORMATS
        )
        self.min_visibility = _checks.fraction("min_visibility", min_visibility)
        self.keypoint_pairs = keypoints.as_pairs(keypoint_pairs)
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
            inputs, plain = entry_kinds.tensors_and_the_rest(inputs, *self._sorted(inputs))
        entry_kinds.require_known_rank(inputs, "images")
        result = super().__call__(inputs, *arguments, **keywords)
        if not plain:
            return result
        if isinstance(result, tuple):
            return entry_kinds.with_entries(result[0], plain), result[1]
        return entry_kinds.with_entries(result, plain)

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
            return_transforms: Whether to return the transforms too. They cannot describe an
                `elastic` draw, so with one this is refused.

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
        if not (training or self.output_size or self.normalize or return_transforms):
            return inputs
        if training and return_transforms and self.elastic and self.elastic[0]:
            raise ValueError(
                "`return_transforms` cannot describe an `elastic` draw. Leave one of them out, or "
                "pass `training=False`."
            )
        single = entry_kinds.check_ranks(entries, kinds)
        entry_kinds.refuse_unknown(entries, kinds)
        batch = {path: entries[path] for path, kind in kinds.items() if kind}
        if single:
            batch = {path: tf.expand_dims(x, 0) for path, x in batch.items()}
        warped, transforms = self._augment(batch, kinds, training, seed)
        if single:
            warped = {path: without_batch_axis(x) for path, x in warped.items()}
            transforms = without_batch_axis(transforms)
        result = entry_kinds.with_results(inputs, warped)
        return (result, transforms) if return_transforms else result

    def _sorted(self, inputs: Any) -> tuple[dict[Path, Any], Kinds]:
        return entry_kinds.sorted_out(inputs, self.targets, takes_lists=bool(self.output_size))

    def _settings(self, kind: Any) -> Any:
        """The named tuple of that kind, from the attributes of the same names."""
        return kind(*(getattr(self, name) for name in kind._fields))

    def _augment(
        self, batch: dict[Path, Any], kinds: Kinds, training: bool, seed: Any
    ) -> tuple[dict[Path, Any], tf.Tensor]:
        geometry, coloring, treatment = map(self._settings, (Geometry, Colors, Treatment))
        images = Pictures(batch[IMAGES], "images", self._channels_first)
        if not (self.output_size or images.uniform):
            raise ValueError("`images` that are ragged or differ in size need an `output_size`")
        size = tf.constant(self.output_size) if self.output_size else images.size
        if training:
            seed = self._generator.next() if seed is None else seeds.as_pair(seed)
            chosen = draws.chosen(seed, images.count, self.probability)
            view = geometry.draw(seed, images, size, chosen)
            jitter = coloring.draw(seed, images.count, chosen)
        else:
            view, jitter = geometry.whole(images, size), None
            treatment = treatment._replace(min_visibility=0.0)
            if not self.output_size:
                changed = {IMAGES: normalized(images, coloring)} if self.normalize else {}
                return changed, view.transforms
        return Mover(treatment, images, view, coloring, jitter).moved(batch, kinds), view.transforms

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
            as_float = None if kinds.get(path) and value.dtype == "float64" else "float32"
            if kinds.get(path) in PICTURES:
                dtype = as_float if path == IMAGES and self.normalize else None
                specs[path] = like(value, self._resized(value.shape, batched), dtype)
            elif kinds.get(path) in ("boxes", "keypoints"):
                specs[path] = like(value, dtype=as_float)
        result = entry_kinds.with_results(result, specs)
        transforms = keras.KerasTensor((*entries[IMAGES].shape[:batched], 8), "float32")
        return (result, transforms) if return_transforms else result

    def get_config(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in _CONFIG}
        return {**super().get_config(), **own, "targets": dict(self.targets)}
