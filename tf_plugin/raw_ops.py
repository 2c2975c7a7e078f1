"""The generated wrappers of the native ops. They take keyword arguments, as `tf.raw_ops` does."""

from tf_plugin._native import ops as _ops

__all__ = ["ApplyPSGLD", "ProjectiveWarp"]

ApplyPSGLD = _ops.ApplyPSGLD
ProjectiveWarp = _ops.ProjectiveWarp
