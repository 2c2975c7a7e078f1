"""Takes each entry of a batch through the view and the colours that `RandomWarp` has drawn."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from tf_plugin.image import _fill
from tf_plugin.image._arguments import Sampling, dimensions
from tf_plugin.image._functions import matrices
from tf_plugin.image._functions.warps import transform
from tf_plugin.image._random_warp import augment_op, boxes, colors, entry_kinds, keypoints
from tf_plugin.image._random_warp.batches import Items, Pictures, laid_out_as
from tf_plugin.image._random_warp.colors import Colors, Recoloring
from tf_plugin.image._random_warp.entry_kinds import IMAGES, PICTURES, Kinds, Path
from tf_plugin.image._random_warp.views import View


class Treatment(NamedTuple):
    """The layer's arguments of these names."""

    output_size: tuple[int, int] | None
    interpolation: str
    antialias: bool
    fill_value: Any
    mask_fill_value: Any
    bounding_box_format: str
    min_visibility: float
    keypoint_pairs: keypoints.Pairs | None
    data_format: str


def normalized(images: Pictures, settings: Colors) -> tf.Tensor:
    """For images that are not warped at all."""

    def normalize(batch: tf.Tensor) -> tf.Tensor:
        floats = tf.cast(batch, colors.normalized_dtype(batch.dtype))
        return augment_op.rescaled(floats, settings.recoloring(batch, None).rescaling)

    return images.warped(normalize, {}, None)


@dataclasses.dataclass(frozen=True)
class Mover:
    """Moves the entries of one batch."""

    treatment: Treatment
    images: Pictures
    view: View
    colors: Colors
    jitter: tf.Tensor | None

    def moved(self, batch: Mapping[Path, Any], kinds: Kinds) -> dict[Path, Any]:
        if self.treatment.keypoint_pairs:
            keypoints.refuse_several_skeletons(
                {
                    entry_kinds.name(path): x
                    for path, x in batch.items()
                    if kinds[path] == "keypoints"
                }
            )
        result = {IMAGES: self._images()}
        for path, value in batch.items():
            name, kind = entry_kinds.name(path), kinds[path]
            if kind in PICTURES and path != IMAGES:
                result[path] = self._pictures(value, name, is_mask=kind == "mask")
            elif kind == "keypoints":
                items = Items(value, name, None, self.images)
                moved = keypoints.moved(items, self.view, self.treatment.keypoint_pairs)
                result[path] = laid_out_as(value, moved)
            elif kind == "boxes":
                items, beside = Items(value, name, 4, self.images), (*path[:-1], "labels")
                labels = None
                if path[-1] == "boxes" and kinds.get(beside) == "labels":
                    labels = items.one_for_each(batch[beside], entry_kinds.name(beside))
                moved, kept = self._boxes(items, labels)
                result[path] = laid_out_as(value, moved)
                if labels is not None:
                    labels = tf.where(kept, labels, tf.constant(-1, labels.dtype))
                    result[beside] = laid_out_as(batch[beside], labels)
        return result

    @functools.cached_property
    def _draws(self) -> dict[str, tf.Tensor | None]:
        view = self.view
        flow = None if view.flow is None else view.flow.offsets()
        transforms = view.transforms if view.shared is None else view.shared
        return {"transforms": transforms, "flow": flow, "crisp_edges": view.crisp_edges}

    def _images(self) -> tf.Tensor:
        def warp(batch: tf.Tensor, jitter: tf.Tensor | None, **draws: Any) -> tf.Tensor:
            recoloring = self.colors.recoloring(batch, jitter, self.treatment.fill_value)
            return self._warp_images(batch, recoloring, **draws)

        dtype = colors.normalized_dtype(self.images.dtype) if self.colors.normalize else None
        draws = {**self._draws, "jitter": self.jitter}
        return self.images.warped(warp, draws, self.treatment.output_size, dtype)

    def _pictures(self, value: Any, name: str, is_mask: bool) -> tf.Tensor:
        pictures = Pictures(value, name, self.treatment.data_format == "channels_first")
        pictures.must_match(self.images)
        size = self.treatment.output_size or (None, None)
        if not is_mask:
            warp = functools.partial(self._warp_images, recoloring=Recoloring())
            return pictures.warped(warp, self._draws, size)
        fill = self.treatment.mask_fill_value
        _fill.check_range(fill, pictures.dtype, "mask_fill_value")
        sampling = Sampling("nearest", self.view.fill_mode)
        warp = functools.partial(self._warp, fill=fill, sampling=sampling, recoloring=Recoloring())
        return pictures.warped(warp, {**self._draws, "crisp_edges": None}, size)

    def _warp_images(self, batch: tf.Tensor, recoloring: Recoloring, **draws: Any) -> tf.Tensor:
        how = self.treatment
        sampling = Sampling(how.interpolation, self.view.fill_mode, True, how.antialias)
        return self._warp(batch, how.fill_value, sampling, recoloring, **draws)

    def _warp(
        self,
        batch: tf.Tensor,
        fill: Any,
        sampling: Sampling,
        recoloring: Recoloring,
        transforms: tf.Tensor,
        flow: tf.Tensor | None,
        crisp_edges: tf.Tensor | None,
    ) -> tf.Tensor:
        size = self.treatment.output_size
        if all(x is None for x in (flow, crisp_edges, recoloring.jitter, recoloring.rescaling)):
            options = sampling._asdict()
            return transform(batch, transforms, output_shape=size, fill_value=fill, **options)
        return augment_op.augmented(
            batch, transforms, size, fill, sampling, flow, crisp_edges, recoloring
        )

    def _boxes(self, items: Items, labels: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        """The boxes, and which of them keep their labels."""
        box_format, least = self.treatment.bounding_box_format, self.treatment.min_visibility
        inverted = boxes.refuse_inverted(items.values, labels, box_format, items.name)
        values, transforms, sizes = items.values, self.view.transforms, self.images.sizes
        if self.view.flow is not None:
            # The op is then left with clipping them.
            values = boxes.around_outlines(items, sizes, self.view, box_format)
            sizes = tf.broadcast_to(self.view.size, dimensions(sizes))
            transforms = matrices.resizing(sizes, self.view.size)
        moved, visible = boxes.WARP_BOXES(
            values,
            items.for_each_group(transforms),
            items.for_each_group(sizes),
            self.view.size,
            tf.constant(least, tf.float32),
            box_format=box_format,
            erase=least > 0 and labels is None,
        )
        # XLA drops the check, even from a graph that was traced without it. So an inverted box
        # becomes NaN, and keeps its label for the loss to meet it.
        nan = tf.constant(math.nan, moved.dtype)
        return tf.where(tf.expand_dims(inverted, -1), nan, moved), visible | inverted
