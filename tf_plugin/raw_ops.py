"""The generated wrappers of the native ops. They take keyword arguments, as `tf.raw_ops` does."""

from tf_plugin._native import ops as _ops

__all__ = [
    "ApplyFusedUpdate",
    "ApplyPSGLD",
    "ApplySGHMC",
    "ApplySGLD",
    "AugmentImages",
    "CFunction",
    "CrfDecode",
    "CrfLogNorm",
    "CrfLogNormGrad",
    "DecodeTrees",
    "DistanceToZero",
    "FastAttention",
    "FastAttentionGrad",
    "FastBatchNorm",
    "FastBatchNormGrad",
    "FastConv",
    "FastConvGrad",
    "FastCrossEntropy",
    "FastCrossEntropyGrad",
    "FastDense",
    "FastDenseCrossEntropyGrad",
    "FastDenseGrad",
    "FastDropout",
    "FastPool",
    "FastPoolGrad",
    "FastRecurrence",
    "FastRecurrenceGrad",
    "FusedElementwise",
    "LabelComponents",
    "ProjectiveWarp",
    "ProjectiveWarpGrad",
    "RandomTransforms",
    "RankFilter",
    "Resample",
    "ResampleGrad",
    "SeparableFilter",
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
AugmentImages = _ops.AugmentImages
CFunction = _ops.CFunction
CrfDecode = _ops.CrfDecode
CrfLogNorm = _ops.CrfLogNorm
CrfLogNormGrad = _ops.CrfLogNormGrad
DecodeTrees = _ops.DecodeTrees
DistanceToZero = _ops.DistanceToZero
FastAttention = _ops.FastAttention
FastAttentionGrad = _ops.FastAttentionGrad
FastBatchNorm = _ops.FastBatchNorm
FastBatchNormGrad = _ops.FastBatchNormGrad
FastConv = _ops.FastConv
FastConvGrad = _ops.FastConvGrad
FastCrossEntropy = _ops.FastCrossEntropy
FastCrossEntropyGrad = _ops.FastCrossEntropyGrad
FastDense = _ops.FastDense
FastDenseCrossEntropyGrad = _ops.FastDenseCrossEntropyGrad
FastDenseGrad = _ops.FastDenseGrad
FastDropout = _ops.FastDropout
FastPool = _ops.FastPool
FastPoolGrad = _ops.FastPoolGrad
FastRecurrence = _ops.FastRecurrence
FastRecurrenceGrad = _ops.FastRecurrenceGrad
FusedElementwise = _ops.FusedElementwise
LabelComponents = _ops.LabelComponents
ProjectiveWarp = _ops.ProjectiveWarp
ProjectiveWarpGrad = _ops.ProjectiveWarpGrad
RandomTransforms = _ops.RandomTransforms
RankFilter = _ops.RankFilter
Resample = _ops.Resample
ResampleGrad = _ops.ResampleGrad
SeparableFilter = _ops.SeparableFilter
SparseApplyPSGLD = _ops.SparseApplyPSGLD
SparseApplySGHMC = _ops.SparseApplySGHMC
SparseApplySGLD = _ops.SparseApplySGLD
TreeLSTM = _ops.TreeLSTM
TreeLSTMGrad = _ops.TreeLSTMGrad
TreeSchedule = _ops.TreeSchedule
WarpBoxes = _ops.WarpBoxes
