// The largest or the mean of each window. Padding does not count.
#ifndef TF_PLUGIN_CC_CORE_NN_POOLING_H_
#define TF_PLUGIN_CC_CORE_NN_POOLING_H_

#include <cstdint>

#include "cc/core/nn/common.h"
#include "cc/core/nn/window.h"

namespace tf_plugin::nn {

// Every window holds at least one input.
struct Pooling {
  Window window;
  int64_t channels;
  bool takes_largest;
};

// Like TensorFlow's op, the largest passes over a NaN if there is a number beside it.
void Pool(const Pooling& pooling, const float* x, float* y, const Machine& machine);

// Among equal inputs, the first in the window gets the gradient.
void PoolBackward(const Pooling& pooling, const float* x, const float* y, const float* upstream,
                  float* gradient, const Machine& machine);

}  // namespace tf_plugin::nn

#endif  // TF_PLUGIN_CC_CORE_NN_POOLING_H_
