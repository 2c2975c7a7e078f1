// The cross-entropy of logits and labels, and its gradient.
#ifndef TF_PLUGIN_CC_CORE_NN_CROSS_ENTROPY_H_
#define TF_PLUGIN_CC_CORE_NN_CROSS_ENTROPY_H_

#include <cstdint>

#include "cc/core/nn/common.h"
#include "cc/core/nn/dense.h"

namespace tf_plugin::nn {

struct CrossEntropy {
  const float* logits;
  const int64_t* labels;  // Each is below `classes`.
  const bool* counted;    // The logits of the other rows are taken as zeros. It may be null.
  int64_t rows, classes;
};

// `statistics` gets two numbers for each row, from which the softmax follows in one pass.
void CrossEntropyForward(const CrossEntropy& entropy, float* losses, float* statistics,
                         const Machine& machine);

void CrossEntropyBackward(const CrossEntropy& entropy, const float* statistics,
                          const float* upstream, float* gradient, const Machine& machine);

// Goes on through the dense layer that gave the logits, a block of rows at a time, so that their
// gradient is never held whole. Each gradient may be null.
void DenseCrossEntropyBackward(const Dense& dense, const CrossEntropy& entropy,
                               const float* statistics, const float* upstream, float* x_gradient,
                               float* kernel_gradient, float* bias_gradient,
                               const Machine& machine);

}  // namespace tf_plugin::nn

#endif  // TF_PLUGIN_CC_CORE_NN_CROSS_ENTROPY_H_
