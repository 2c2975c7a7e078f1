"""Exactly differentiable image warps, filters, and the rest of `tensorflow_addons.image`."""

from tf_plugin.image._decode import decode
from tf_plugin.image._functions.cutout import cutout, random_cutout
from tf_plugin.image._functions.enhance import blend, equalize, sharpness
from tf_plugin.image._functions.filters import gaussian_filter2d, mean_filter2d, median_filter2d
from tf_plugin.image._functions.geometry import (
    invert_transforms,
    transform_boxes,
    transform_points,
    transforms_from_points,
)
from tf_plugin.image._functions.masks import connected_components, euclidean_dist_transform
from tf_plugin.image._functions.matrices import (
    angles_to_projective_transforms,
    compose_transforms,
    flat_transforms_to_matrices,
    matrices_to_flat_transforms,
    translations_to_projective_transforms,
)
from tf_plugin.image._functions.resample import dense_image_warp, interpolate_bilinear, resampler
from tf_plugin.image._functions.splines import interpolate_spline, sparse_image_warp
from tf_plugin.image._functions.warps import (
    rotate,
    shear_x,
    shear_y,
    transform,
    translate,
    translate_xy,
)
from tf_plugin.image._functions.yiq import adjust_hsv_in_yiq, random_hsv_in_yiq
from tf_plugin.image._random_warp import RandomWarp
from tf_plugin.image._spatial_transformer import SpatialTransformer
from tf_plugin.image._stock_op import patch_tensorflow, unpatch_tensorflow

__all__ = [
    "RandomWarp",
    "SpatialTransformer",
    "adjust_hsv_in_yiq",
    "angles_to_projective_transforms",
    "blend",
    "compose_transforms",
    "connected_components",
    "cutout",
    "decode",
    "dense_image_warp",
    "equalize",
    "euclidean_dist_transform",
    "flat_transforms_to_matrices",
    "gaussian_filter2d",
    "interpolate_bilinear",
    "interpolate_spline",
    "invert_transforms",
    "matrices_to_flat_transforms",
    "mean_filter2d",
    "median_filter2d",
    "patch_tensorflow",
    "random_cutout",
    "random_hsv_in_yiq",
    "resampler",
    "rotate",
    "sharpness",
    "shear_x",
    "shear_y",
    "sparse_image_warp",
    "transform",
    "transform_boxes",
    "transform_points",
    "transforms_from_points",
    "translate",
    "translate_xy",
    "translations_to_projective_transforms",
    "unpatch_tensorflow",
]
