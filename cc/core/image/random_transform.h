// Turns uniform numbers into the one transform of a random crop, flip, rotation and so on.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_RANDOM_TRANSFORM_H_
#define TF_PLUGIN_CC_CORE_IMAGE_RANDOM_TRANSFORM_H_

#include <cstdint>

#include "cc/core/image/image_size.h"

namespace tf_plugin {

// The rows of the RandomTransforms op's `ranges`, in order.
struct WarpRanges {
  struct Range {
    float low, high;
  };
  Range rotation, shift, zoom, shear, perspective;
  float horizontal_flip_chance, vertical_flip_chance;
  Range crop_area;
  Range crop_ratio;  // Zeros stand for the image's own ratio.
};

// A crop that does not fit is drawn again, this many times in all.
inline constexpr int kCropAttempts = 10;
inline constexpr int kUniformsPerTransform = 12 + 2 * kCropAttempts;

// Reads kUniformsPerTransform numbers in [0, 1), `stride` apart, and writes eight. With
// `letterbox`, the crop keeps its ratio and fits within the output.
void ComposeRandomTransform(const WarpRanges& ranges, bool letterbox, ImageSize input,
                            ImageSize output, const float* uniforms, int64_t stride,
                            float* transform);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_RANDOM_TRANSFORM_H_
