"""Projective image warps, with the signatures of `tensorflow_addons.image`."""

from tf_plugin.image._matrices import (
    angles_to_projective_transforms,
    compose_transforms,
    flat_transforms_to_matrices,
    matrices_to_flat_transforms,
    translations_to_projective_transforms,
)
from tf_plugin.image._transform import rotate, transform, translate

__all__ = [
    "angles_to_projective_transforms",
    "compose_transforms",
    "flat_transforms_to_matrices",
    "matrices_to_flat_transforms",
    "rotate",
    "transform",
    "translate",
    "translations_to_projective_transforms",
]
