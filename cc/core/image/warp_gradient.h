// The exact derivatives of a warp of float32 or float64 images. Each sum is taken in an order that
// does not depend on how the work is cut up.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_WARP_GRADIENT_H_
#define TF_PLUGIN_CC_CORE_IMAGE_WARP_GRADIENT_H_

#include <cstdint>

#include "cc/core/image/positions.h"
#include "cc/core/image/sampling.h"
#include "cc/core/simd/instruction_set.h"

namespace tf_plugin {

struct WarpGradient {
  SourceBatch batch;
  Positions positions;
  const void* upstream;    // [batch, points, channels], of the images' type.
  bool antialias = false;  // Only for ImageGradientRows, with projected positions.
};

// Writes rows [begin, end) of image `index` in `out`, which is shaped like the images. Each call
// goes through all of the image's positions.
void ImageGradientRows(const WarpGradient& warp, int64_t index, int64_t begin, int64_t end,
                       void* out, InstructionSet instruction_set);

// The rest take rows [begin, end) of the positions, counted through the whole batch.

// For listed positions. `out` is shaped like their coordinates.
void CoordinateGradientRows(const WarpGradient& warp, int64_t begin, int64_t end, void* out,
                            InstructionSet instruction_set);

// For projected positions. Writes each row's share of the gradient to `shares`, [rows, 8].
void TransformGradientRows(const WarpGradient& warp, int64_t begin, int64_t end, double* shares,
                           InstructionSet instruction_set);

// Writes each row's share of the gradient to `shares`, [rows, channels].
void FillGradientRows(const WarpGradient& warp, int64_t begin, int64_t end, double* shares,
                      InstructionSet instruction_set);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_WARP_GRADIENT_H_
