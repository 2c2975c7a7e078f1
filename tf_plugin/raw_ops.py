"""The generated wrappers of the native ops. They take keyword arguments, as `tf.raw_ops` does."""

from tf_plugin._native import ops as _ops

__all__ = [
    "ApplyFusedUpdate",
    "ApplyPSGLD",
    "ApplySGHMC",
    "ApplySGLD",
    "CFunction",
    "DecodeTrees",
    "FusedElementwise",
    "ProjectiveWarp",
    "ProjectiveWarpGrad",
    "RandomTransforms",
    "Resample",
    "ResampleGrad",
    "SparseApplyPSGLD",
    "SparseApplySGHMC",
    "SparseApplySGLD",
    "TreeLSTM",
    "TreeLSTMGrad",
    "TreeSchedule",
    "WarpBoxes",
]

ApplyFusedUpdate = _ops.ApplyFusedUpdate
ApplyPSGLD = _ops.ApplyPSGLD
ApplySGHMC = _ops.ApplySGHMC
ApplySGLD = _ops.ApplySGLD
CFunction = _ops.CFunction
DecodeTrees = _ops.DecodeTrees
FusedElementwise = _ops.FusedElementwise
ProjectiveWarp = _ops.ProjectiveWarp
ProjectiveWarpGrad = _ops.ProjectiveWarpGrad
RandomTransforms = _ops.RandomTransforms
Resample = _ops.Resample
ResampleGrad = _ops.ResampleGrad
SparseApplyPSGLD = _ops.SparseApplyPSGLD
SparseApplySGHMC = _ops.SparseApplySGHMC
SparseApplySGLD = _ops.SparseApplySGLD
TreeLSTM = _ops.TreeLSTM
TreeLSTMGrad = _ops.TreeLSTMGrad
TreeSchedule = _ops.TreeSchedule
WarpBoxes = _ops.WarpBoxes
