// The warp and its gradients on a GPU. Every pointer is to device memory.
#ifndef TF_PLUGIN_CC_CORE_CUDA_WARP_H_
#define TF_PLUGIN_CC_CORE_CUDA_WARP_H_

#include <cstdint>

#include "cc/core/cuda/runtime.h"
#include "cc/core/image/positions.h"
#include "cc/core/image/sampling.h"

namespace tf_plugin::cuda {

struct Warp {
  int64_t batch;
  SourceBatch source;
  bool scalar_fill;  // Whether `source.fill` is one value for all channels.
  Positions positions;
};

// Writes [batch, points, channels], of the images' type.
void Sample(Runtime& runtime, Stream stream, const Warp& warp, void* output);

enum class Target { kImages, kPositions, kFill };

// How many doubles Differentiate needs as its `scratch`.
int64_t ScratchSize(const Warp& warp, Target target);

// Writes one gradient of a warp of float32 or float64 images, for each image on its own: shaped
// like the images, [batch, 8] or like the coordinates, or [batch, channels]. That to the images is
// summed with atomic additions, so its last bits vary from run to run. The others never do.
void Differentiate(Runtime& runtime, Stream stream, const Warp& warp, Target target,
                   const void* upstream, double* scratch, void* output);

}  // namespace tf_plugin::cuda

#endif  // TF_PLUGIN_CC_CORE_CUDA_WARP_H_
