"""The generated wrappers of the native ops. They take keyword arguments, as `tf.raw_ops` does."""

from tf_plugin._native import ops as _ops

__all__ = ["ApplyPSGLD", "ProjectiveWarp", "ProjectiveWarpGrad", "Resample", "ResampleGrad"]

ApplyPSGLD = _ops.ApplyPSGLD
ProjectiveWarp = _ops.ProjectiveWarp
ProjectiveWarpGrad = _ops.ProjectiveWarpGrad
Resample = _ops.Resample
ResampleGrad = _ops.ResampleGrad
