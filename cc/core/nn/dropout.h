// Dropout with the numbers of `tf.nn.experimental.stateless_dropout`.
#ifndef TF_PLUGIN_CC_CORE_NN_DROPOUT_H_
#define TF_PLUGIN_CC_CORE_NN_DROPOUT_H_

#include <cstdint>

#include "cc/core/nn/common.h"
#include "cc/core/random/noise.h"

namespace tf_plugin::nn {

struct Dropout {
  // Takes the two numbers of a stateless op's seed.
  Dropout(int64_t first_seed, int64_t second_seed, float rate, float scale);

  NoiseStream stream;
  float rate, scale;
};

// `y` may be `x`.
void Drop(const Dropout& dropout, const float* x, int64_t size, float* y, const Machine& machine);

}  // namespace tf_plugin::nn

#endif  // TF_PLUGIN_CC_CORE_NN_DROPOUT_H_
