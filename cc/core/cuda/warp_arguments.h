// What the host hands to the warp's kernels.
#ifndef TF_PLUGIN_CC_CORE_CUDA_WARP_ARGUMENTS_H_
#define TF_PLUGIN_CC_CORE_CUDA_WARP_ARGUMENTS_H_

#include <cstdint>

#include "cc/core/cuda/threads.h"
#include "cc/core/image/positions.h"
#include "cc/core/image/sampling.h"

namespace tf_plugin::cuda {

// How a block's threads cover its tile of the output. Listed points are one long row.
struct Tiling {
  int pixel_threads;  // They share a pixel, and take its channels in turn. A power of two.
  int step_width;     // The width of the patch of pixels that the block takes at once.
  int steps;          // How many such patches, side by side, make the tile.

  constexpr int width() const { return step_width * steps; }
  constexpr int height() const { return kBlockThreads / pixel_threads / step_width; }
};

struct WarpArguments {
  SourceBatch source;
  int fill_step;  // From one channel's fill to the next: 0 for a scalar, else 1.
  Positions positions;
  int64_t rows, columns;  // Of each output image.
  uint32_t tiles_across, tiles_down;
  const void* upstream;  // For the gradients.
  void* output;
};

// Each of the `sums` outputs is the sum of `length` consecutive shares.
struct SumArguments {
  const double* shares;
  int64_t sums, length;
  void* output;
};

}  // namespace tf_plugin::cuda

#endif  // TF_PLUGIN_CC_CORE_CUDA_WARP_ARGUMENTS_H_
