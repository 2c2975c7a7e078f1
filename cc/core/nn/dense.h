// Matrix products, and the gradients of dense layers.
#ifndef TF_PLUGIN_CC_CORE_NN_DENSE_H_
#define TF_PLUGIN_CC_CORE_NN_DENSE_H_

#include <cstdint>

#include "cc/core/nn/common.h"

namespace tf_plugin::nn {

// Element (i, j) is at data[i * stride + j], or if `transposed` at data[j * stride + i].
struct Matrix {
  const float* At(int64_t i, int64_t j) const {
    return data + (transposed ? j * stride + i : i * stride + j);
  }
  Matrix Transposed() const { return {data, stride, !transposed}; }

  const float* data;
  int64_t stride;
  bool transposed = false;
};

struct Product {
  Matrix left, right;
  int64_t rows, depth, columns;
  float* result;
  int64_t stride;
  bool accumulates = false;  // Whether it adds to what the result holds.
  Finish finish = {};
};

void Multiply(const Product& product, const Machine& machine);

struct Dense {
  // The kernel has shape [inputs, units], or the other way round if `transposed`.
  Matrix Kernel() const { return {kernel, transposed ? inputs : units, transposed}; }

  const float* x;
  const float* kernel;
  int64_t rows, inputs, units;
  bool transposed;
};

void DenseForward(const Dense& dense, const Finish& finish, float* y, const Machine& machine);

// Either gradient may be null. With `accumulates`, it adds to the kernel's.
void DenseBackward(const Dense& dense, const float* upstream, float* x_gradient,
                   float* kernel_gradient, bool accumulates, const Machine& machine);

// Takes a gradient back through an activation whose output was `y`, and sums it over the rows for
// the bias. `before` may be `upstream`, and is not written if there is no activation.
void FinishBackward(Activation activation, const float* y, const float* upstream, int64_t rows,
                    int64_t width, float* before, float* bias_gradient, const Machine& machine);

}  // namespace tf_plugin::nn

#endif  // TF_PLUGIN_CC_CORE_NN_DENSE_H_
