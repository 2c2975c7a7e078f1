// Two-dimensional convolutions and their gradients.
#ifndef TF_PLUGIN_CC_CORE_NN_CONVOLUTION_H_
#define TF_PLUGIN_CC_CORE_NN_CONVOLUTION_H_

#include <cstdint>

#include "cc/core/nn/common.h"
#include "cc/core/nn/window.h"

namespace tf_plugin::nn {

// The filter has shape [taps down, taps across, inputs / groups, outputs].
struct Convolution {
  bool IsDepthwise() const { return groups > 1 && groups == inputs && groups == outputs; }

  Window window;
  int64_t inputs, outputs, groups;  // Of channels.
};

void Convolve(const Convolution& convolution, const float* x, const float* filter,
              const Finish& finish, float* y, const Machine& machine);

// The transpose, which is also the gradient of the input.
void ConvolveBackwards(const Convolution& convolution, const float* y, const float* filter,
                       const Finish& finish, float* x, const Machine& machine);

void FilterGradient(const Convolution& convolution, const float* x, const float* upstream,
                    float* gradient, const Machine& machine);

}  // namespace tf_plugin::nn

#endif  // TF_PLUGIN_CC_CORE_NN_CONVOLUTION_H_
