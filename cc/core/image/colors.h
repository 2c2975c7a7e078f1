// Changes the colours of a run of pixels, and rescales them for a network.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_COLORS_H_
#define TF_PLUGIN_CC_CORE_IMAGE_COLORS_H_

#include <cstdint>
#include <vector>

#include "cc/core/runtime/element_type.h"
#include "cc/core/simd/instruction_set.h"

namespace tf_plugin {

// One image's steps, in the order in which they are taken. A step at its default is left out.
struct Jitter {
  float brightness = 1, contrast = 1, saturation = 1;
  float hue = 0;        // In turns, from -0.5 to 0.5.
  float grayscale = 0;  // Whether it is positive.
};

// A factor and then an offset for each channel.
class Rescaling {
 public:
  // Each array has `period` numbers: one for each channel, or one for all.
  Rescaling(const float* factors, const float* offsets, int64_t period);

  int64_t period() const { return period_; }
  // Both go on repeating for a vector past the period.
  const float* factors() const { return factors_.data(); }
  const float* offsets() const { return offsets_.data(); }

 private:
  int64_t period_;
  std::vector<float> factors_, offsets_;
};

// What the images of a batch share.
struct Recoloring {
  ElementType input, output;  // CanRecolor holds for both. Integers are rounded and saturated.
  int64_t channels;           // 1 or 3, unless the jitter is the default.
  float low, high;            // Black and white, which each step of the jitter clips to.
  Rescaling rescaling;        // It comes last.
};

// Whether float32 holds every value of the type.
bool CanRecolor(ElementType type);

// The sum of the pixels' grey levels once they are brightened. Contrast is about their mean.
double SumOfGray(const Recoloring& recoloring, float brightness, const void* pixels, int64_t count,
                 InstructionSet instruction_set);

// Writes `count` pixels. If the two types are the same, `output` may be `pixels`.
void Recolor(const Recoloring& recoloring, const Jitter& jitter, float mean_gray,
             const void* pixels, int64_t count, void* output, InstructionSet instruction_set);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_COLORS_H_
