"""`RandomWarp`'s geometric arguments, and the view of each image that they give."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_plugin import _native
from tf_plugin.image._functions import matrices
from tf_plugin.image._random_warp import amounts, draws, elastic
from tf_plugin.image._random_warp.amounts import Amount
from tf_plugin.image._random_warp.batches import Pictures
from tf_plugin.image._random_warp.elastic import Flow


class View(NamedTuple):
    """Where the pixels of a batch's results come from."""

    size: tf.Tensor  # The results' height and width.
    transforms: tf.Tensor
    fill_mode: str
    crisp_edges: tf.Tensor | None = None  # As for `AugmentImages`.
    flow: Flow | None = None
    mirrored: tf.Tensor | None = None  # For each image, if there are keypoints to swap.
    shared: tf.Tensor | None = None  # The one transform, if all images are known to have it.


class Geometry(NamedTuple):
    """The layer's arguments of these names."""

    crop_area: Sequence[float] | None
    crop_ratio: Sequence[float] | None
    letterbox: bool
    rotation: Amount
    shift: Amount
    zoom: Amount
    shear: Amount
    perspective: float
    flip_horizontal: bool
    flip_vertical: bool
    elastic: tuple[float, float] | None
    fill_mode: str
    keypoint_pairs: Sequence[Any] | None

    def whole(self, images: Pictures, size: tf.Tensor) -> View:
        """Each whole image, resized or letterboxed."""
        fit = _letterboxing if self.letterbox else matrices.resizing
        view = self._upright(images, size, fit(images.sizes, size))
        if not (images.uniform and _native.portable_only()):
            return view
        # Nothing here depends on the size of the batch, so a converter can fold the positions.
        crisp_edges = None if view.crisp_edges is None else tf.constant([True])
        return view._replace(shared=fit(images.size[None], size), crisp_edges=crisp_edges)

    def draw(
        self, seed: tf.Tensor, images: Pictures, size: tf.Tensor, chosen: tf.Tensor | None
    ) -> View:
        """An image that is not `chosen` gets the view of `whole`. None chooses all."""
        limits = [amounts.limits(x) for x in (self.rotation, self.shift, self.zoom, self.shear)]
        limits.append(amounts.limits(self.perspective))
        flips = self.flip_horizontal / 2, self.flip_vertical / 2
        crop = self.crop_area or (1, 1), self.crop_ratio or (0, 0)
        ranges = tf.constant(np.array([*limits, flips, *crop], np.float32))
        transforms = draws.RANDOM_TRANSFORMS(
            seed, images.sizes, size, ranges, letterbox=self.letterbox
        )
        mirrored = draws.mirrored(seed, images.count, flips) if self.keypoint_pairs else None
        if chosen is not None:
            transforms = tf.where(chosen[:, None], transforms, self.whole(images, size).transforms)
            mirrored = None if mirrored is None else mirrored & chosen
        flow = None
        if self.elastic and self.elastic[0]:
            flow = elastic.draw(self.elastic, seed, images.count, size, chosen)
        if flow is None and not np.any(limits):
            return self._upright(images, size, transforms)._replace(mirrored=mirrored)
        crisp_edges = None if chosen is None or self._extends_into_bars else ~chosen
        return View(size, transforms, self.fill_mode, crisp_edges, flow, mirrored)

    @property
    def _extends_into_bars(self) -> bool:
        return self.letterbox and self.fill_mode != "constant"

    def _upright(self, images: Pictures, size: tf.Tensor, transforms: tf.Tensor) -> View:
        """It shows no fill but a letterbox's bars, though a filter may reach past the edge."""
        if not self.letterbox:
            return View(size, transforms, "nearest")
        crisp_edges = None if self._extends_into_bars else tf.fill([images.count], True)
        return View(size, transforms, self.fill_mode, crisp_edges)


def _letterboxing(sizes: tf.Tensor, output_size: tf.Tensor) -> tf.Tensor:
    sizes, output_size = (tf.maximum(tf.cast(x, tf.float32), 1) for x in (sizes, output_size))
    ratios = tf.reduce_max(sizes / output_size, axis=1, keepdims=True)
    starts = (0.5 - draws.margin(output_size, sizes / ratios)) * ratios - 0.5
    return matrices.affine(ratios[:, 0], 0, starts[:, 1], 0, ratios[:, 0], starts[:, 0])
