"""The augmentation layer."""

import warnings
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.image import _arguments, _geometry, _matrices, _seeds
from tf_plugin.image._layer import ImageLayer
from tf_plugin.image._transform import transform

_LOOK_ALIKES = {
    "mask": "masks",
    "segmentation_masks": "masks",
    "bboxes": "boxes",
    "bounding_boxes": "boxes",
}


@keras.saving.register_keras_serializable(package="tf_plugin")
class RandomWarp(ImageLayer):
    """Flips, rotates, shifts, zooms, shears and tilts each image at random, in one resampling.

    Call the layer on images of shape `[batch, height, width, channels]`, or on one image without
    the batch axis. To warp labels with their images, call it on a dict with "images" and any of:

    - "masks", with or without a channel axis. They are sampled with nearest interpolation.
    - "boxes", `[batch, count, 4]`, as (left, top, right, bottom) at pixel edges. They are clipped
      to the image. Boxes with no area count as padding, and stay as they are.
    - "keypoints", `[batch, count, 2 or more]`. The first two columns are (x, y), with (0, 0) at
      the centre of the top left pixel. Further columns stay as they are.

    The result has the structure and shapes of the input, and other entries of a dict pass through.
    With `training=False`, as in `evaluate` and `predict`, the layer returns its input unchanged.
    Each amount is drawn uniformly between minus and plus the limit given here.

    Args:
        rotation: The largest angle, in radians.
        shift: The largest move, as a fraction of the width and of the height.
        zoom: The size changes by a factor from `1 - zoom` to `1 + zoom`. Less than 1.
        shear: The largest slope along each axis. Less than 1.
        perspective: The largest fraction by which the scale at an edge differs from the scale at
            the centre. Less than 0.5.
        flip_horizontal: Whether to mirror each image left to right, with probability 1/2.
        flip_vertical: Whether to mirror each image top to bottom, with probability 1/2.
        interpolation: "nearest", "bilinear" or "bicubic", for the images. Integers are rounded.
        fill_mode: What lies beyond the edge of the images and masks: "constant", "nearest",
            "reflect", "mirror" or "wrap". `transform` describes each mode.
        fill_value: The constant beyond the edge of the images: a number, or one for each channel.
        mask_fill_value: The constant beyond the edge of the masks.
        seed: An integer that makes the sequence of draws repeatable.
        data_format: "channels_last" or "channels_first". The default is
            `keras.config.image_data_format()`.
        **layer_arguments: Arguments of `keras.layers.Layer`, such as `name`.

    Raises:
        ValueError: If a limit is negative or too large, or an option is unknown.

    Example:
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
        rotation: float = 0.0,
        shift: float = 0.0,
        zoom: float = 0.0,
        shear: float = 0.0,
        perspective: float = 0.0,
        flip_horizontal: bool = False,
        flip_vertical: bool = False,
        interpolation: str = "bilinear",
        fill_mode: str = "constant",
        fill_value: Any = 0.0,
        mask_fill_value: Any = 0,
        seed: int | None = None,
        data_format: str | None = None,
        **layer_arguments: Any,
    ) -> None:
        super().__init__(data_format, **layer_arguments)
        self.rotation = _checks.not_negative("rotation", rotation)
        self.shift = _checks.not_negative("shift", shift)
        # Beyond these limits an image could collapse or cross the horizon.
        self.zoom = _checks.proper_fraction("zoom", zoom)
        self.shear = _checks.proper_fraction("shear", shear)
        self.perspective = _checks.real(
            "perspective", perspective, "at least 0 and less than 0.5", lambda x: 0 <= x < 0.5
        )
        self.flip_horizontal = _checks.flag("flip_horizontal", flip_horizontal)
        self.flip_vertical = _checks.flag("flip_vertical", flip_vertical)
        sampling = _arguments.as_sampling(interpolation, fill_mode)
        self.interpolation, self.fill_mode = sampling.interpolation, sampling.fill_mode
        self.fill_value = _arguments.plain_numbers("fill_value", fill_value)
        self.mask_fill_value = _arguments.plain_numbers("mask_fill_value", mask_fill_value)
        self.seed = _checks.seed(seed)
        self._generator = _seeds.AtomicSeedGenerator(self.seed and self.seed % 2**31)

    def call(self, inputs: Any, training: bool = True) -> Any:
        if isinstance(inputs, list | tuple):
            raise TypeError(f"RandomWarp takes images or a dict; got a {type(inputs).__name__}")
        if not isinstance(inputs, Mapping):
            return self.call({"images": inputs}, training)["images"]
        if "images" not in inputs:
            raise ValueError(f"A dict of inputs must have 'images'; got {list(inputs)}")
        if not training:
            return inputs
        for key, known in _LOOK_ALIKES.items():
            if key in inputs and known not in inputs:
                warnings.warn(
                    f"RandomWarp leaves {key!r} as it is; it warps {known!r}", stacklevel=2
                )
        rank = inputs["images"].shape.rank
        if rank not in (3, 4):
            raise ValueError(f"`images` must have rank 3 or 4; got shape {inputs['images'].shape}")
        keys = [key for key in ("images", "masks", "boxes", "keypoints") if key in inputs]
        warped = self._warp({key: inputs[key][None] if rank == 3 else inputs[key] for key in keys})
        return {**inputs, **{key: warped[key][0] if rank == 3 else warped[key] for key in keys}}

    def _warp(self, batch: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        images = self._to_channels_last(batch["images"])
        count, height, width, _ = _arguments.dimensions(images)
        size = tf.cast([width, height], tf.float32)
        transforms = self._draw(count, size)
        warped = transform(
            images,
            transforms,
            self.interpolation,
            self.fill_mode,
            fill_value=self.fill_value,
            round_integers=True,
        )
        result = {"images": self._from_channels_last(warped)}
        if "masks" in batch:
            result["masks"] = self._warp_masks(batch["masks"], images, transforms)
        if "boxes" in batch:
            boxes = _listed(batch["boxes"], "boxes", images, 4)
            moved = _geometry.transform_boxes(boxes, transforms)
            clipped = tf.clip_by_value(moved, 0, tf.cast(tf.tile(size, [2]), moved.dtype))
            real = tf.reduce_all(boxes[..., 2:] > boxes[..., :2], axis=-1, keepdims=True)
            result["boxes"] = tf.where(real, clipped, boxes)
        if "keypoints" in batch:
            points = _listed(batch["keypoints"], "keypoints", images, None)
            moved = _geometry.transform_points(points[..., :2], transforms)
            result["keypoints"] = tf.concat([moved, points[..., 2:]], axis=-1)
        return result

    def _warp_masks(self, masks: tf.Tensor, images: tf.Tensor, transforms: tf.Tensor) -> tf.Tensor:
        flat = masks.shape.rank == 3
        count, *size, _ = images.shape
        channels = [] if flat else [None]
        shape = [count, *channels, *size] if self._channels_first else [count, *size, *channels]
        masks = _arguments.with_shape(masks, "masks", shape, "like the images'", ValueError)
        masks = masks[..., None] if flat else self._to_channels_last(masks)
        masks = transform(
            masks, transforms, "nearest", self.fill_mode, fill_value=self.mask_fill_value
        )
        return masks[..., 0] if flat else self._from_channels_last(masks)

    def _draw(self, count: Any, size: tf.Tensor) -> tf.Tensor:
        draws = keras.random.uniform((10, count), -1, 1, "float32", seed=self._generator)
        angle, zoom, shear_x, shear_y, flip_x, flip_y, tilt_x, tilt_y, shift_x, shift_y = (
            tf.unstack(draws, 10)
        )
        zero = tf.zeros_like(angle)
        middle, scale = (size - 1) / 2, 1 / (1 + self.zoom * zoom)
        cos, sin = tf.cos(self.rotation * angle), tf.sin(self.rotation * angle)
        sign_x = tf.where(self.flip_horizontal & (flip_x < 0), -1.0, 1.0)
        sign_y = tf.where(self.flip_vertical & (flip_y < 0), -1.0, 1.0)
        # Relative to the half sides, so that no part of the image meets the horizon.
        tilts = [self.perspective * tilt_x * 2 / size[0], self.perspective * tilt_y * 2 / size[1]]
        # In the order that the image undergoes them, about its centre.
        steps = [
            _matrices.affine(1, 0, zero + middle[0], 0, 1, middle[1] + zero),
            tf.stack([zero + 1, zero, zero, zero, zero + 1, zero, *tilts], axis=1),
            _matrices.affine(sign_x, 0, 0, 0, sign_y, 0),
            _matrices.affine(1, self.shear * shear_x, 0, self.shear * shear_y, 1, 0),
            _matrices.affine(scale * cos, -scale * sin, 0, scale * sin, scale * cos, 0),
            _matrices.affine(
                1,
                0,
                self.shift * size[0] * shift_x - middle[0],
                0,
                1,
                self.shift * size[1] * shift_y - middle[1],
            ),
        ]
        return _matrices.compose_transforms(steps)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def compute_output_spec(self, inputs: Any, training: bool = True) -> Any:
        def spec(path: tuple[Any, ...], value: Any) -> keras.KerasTensor:
            moved = path in (("boxes",), ("keypoints",)) and value.dtype != "float64"
            return keras.KerasTensor(value.shape, "float32" if moved else value.dtype)

        specs = [spec(path, value) for path, value in keras.tree.flatten_with_path(inputs)]
        return keras.tree.pack_sequence_as(inputs, specs)

    def get_config(self) -> dict[str, Any]:
        names = ["rotation", "shift", "zoom", "shear", "perspective", "flip_horizontal"]
        names += ["flip_vertical", "interpolation", "fill_mode", "fill_value", "mask_fill_value"]
        names += ["seed"]
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


def _listed(value: tf.Tensor, name: str, images: tf.Tensor, entries: int | None) -> tf.Tensor:
    shape, expected = [images.shape[0], None, entries], f"[batch, count, {entries or '2 or more'}]"
    return _arguments.with_shape(
        _arguments.as_floating(value, name), name, shape, expected, ValueError
    )
