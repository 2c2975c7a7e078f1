// Samples a batch of images at projected or listed positions.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_WARP_H_
#define TF_PLUGIN_CC_CORE_IMAGE_WARP_H_

#include <cstdint>

#include "cc/core/image/positions.h"
#include "cc/core/image/sampling.h"
#include "cc/core/simd/instruction_set.h"

namespace tf_plugin {

struct Warp {
  SourceBatch batch;
  Positions positions;
  void* output;  // [batch, points, channels], of the images' type.

  // The rest is for projected positions only.
  bool antialias = false;
  // [batch, points, 2] or null: what is added to each pixel's x and y before it is projected.
  const float* flow = nullptr;
  // Whether a pixel shows either the image alone or the constant fill alone, by where its centre
  // lies. The fill mode then plays no part.
  bool crisp_edges = false;
};

// Writes the rows of positions [begin, end), counted through the whole batch.
void WarpRows(const Warp& warp, int64_t begin, int64_t end, InstructionSet instruction_set);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_WARP_H_
