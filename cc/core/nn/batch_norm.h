// Batch normalisation by the batch's own statistics, with a residual sum and an activation. Each
// direction takes two passes: one for the sums, and one that uses them.
#ifndef TF_PLUGIN_CC_CORE_NN_BATCH_NORM_H_
#define TF_PLUGIN_CC_CORE_NN_BATCH_NORM_H_

#include <cstdint>

#include "cc/core/nn/common.h"

namespace tf_plugin::nn {

struct BatchNorm {
  const float* x;
  int64_t rows, channels;
  float epsilon;
  Finish finish;  // Applied to the standardised values. Its scale and bias are not null.
};

// Writes `y`, and the mean and variance of each channel.
void BatchNormForward(const BatchNorm& norm, float* y, float* mean, float* variance,
                      const Machine& machine);

struct BatchNormGradients {
  const float *of_y, *of_mean, *of_variance;
  float *of_x, *of_scale, *of_bias;
  // Null if there was no residual. It may be `of_y`, and if it is null then `of_x` may be.
  float* of_residual;
};

// Reads `y` only if there was a residual and an activation.
void BatchNormBackward(const BatchNorm& norm, const float* y, const float* mean,
                       const float* variance, const BatchNormGradients& gradients,
                       const Machine& machine);

}  // namespace tf_plugin::nn

#endif  // TF_PLUGIN_CC_CORE_NN_BATCH_NORM_H_
