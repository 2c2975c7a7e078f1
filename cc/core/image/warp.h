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
  void* output;            // [batch, points, channels], of the images' type.
  bool antialias = false;  // For projected positions only.
};

// Writes the rows of positions [begin, end), counted through the whole batch.
void WarpRows(const Warp& warp, int64_t begin, int64_t end, InstructionSet instruction_set);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_WARP_H_
