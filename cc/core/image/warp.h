// The projective warp of a batch of images.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_WARP_H_
#define TF_PLUGIN_CC_CORE_IMAGE_WARP_H_

#include <cstdint>

#include "cc/core/image/sampling.h"
#include "cc/core/simd/instruction_set.h"

namespace tf_plugin {

struct Warp {
  SourceBatch batch;
  const float* transforms;              // Eight numbers each, from output to input coordinates.
  int64_t transform_stride;             // 8, or 0 where one transform serves the batch.
  int64_t output_height, output_width;  // At most kMaxImageSide.
  void* output;  // [batch, output_height, output_width, channels], of the images' type.
};

// Writes output rows [begin, end), counted through the whole batch.
void WarpRows(const Warp& warp, int64_t begin, int64_t end, InstructionSet instruction_set);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_WARP_H_
