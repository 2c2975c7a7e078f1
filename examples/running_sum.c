/* Sums along the last axis, as tf.cumsum does. Each result depends on its neighbours. */
#include <dlpack/dlpack.h>

static int scan(const DLTensor* x, int backwards, DLTensor* out) {
  if (x->ndim == 0) return 1;
  const int64_t width = x->shape[x->ndim - 1], size = x->shape[0] * x->strides[0];
  const float* from = x->data;
  float* to = out->data;
  for (int64_t row = 0; row < size; row += width) {
    float sum = 0;
    for (int64_t i = 0; i < width; ++i) {
      const int64_t at = row + (backwards ? width - 1 - i : i);
      to[at] = sum += from[at];
    }
  }
  return 0;
}

int running_sum(const DLTensor* x, DLTensor* out) { return scan(x, 0, out); }

int running_sum_dx(const DLTensor* upstream, DLTensor* out) { return scan(upstream, 1, out); }
