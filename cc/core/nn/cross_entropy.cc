#include "cc/core/nn/cross_entropy.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "cc/core/runtime/buffer.h"
#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/nn/cross_entropy.cc"
#include "hwy/foreach_target.h"

#include "cc/core/nn/softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

namespace {

void CrossEntropyForward(const nn::CrossEntropy& e, float* losses, float* statistics,
                         const Workers& workers) {
  nn::ForRanges(e.rows, e.classes * 2 + 60, workers, [&](nn::Range rows) HWY_ATTR {
    for (int64_t r = rows.begin; r < rows.end; ++r) {
      const float* const row = e.logits + r * e.classes;
      const bool counted = !e.counted || e.counted[r];
      const float largest = counted ? Largest(row, e.classes) : 0;
      const float sum = counted ? SumOfExponentials(row, e.classes, largest, nullptr) : e.classes;
      losses[r] = std::log(sum) - (counted ? row[e.labels[r]] - largest : 0);
      statistics[2 * r] = largest;
      statistics[2 * r + 1] = sum;
    }
  });
}

void CrossEntropyBackward(const nn::CrossEntropy& e, const float* statistics, const float* upstream,
                          float* gradient, const Workers& workers) {
  const Floats d;
  nn::ForRanges(e.rows, e.classes * 2 + 30, workers, [&](nn::Range rows) HWY_ATTR {
    for (int64_t r = rows.begin; r < rows.end; ++r) {
      const float* const row = e.logits + r * e.classes;
      float* const out = gradient + r * e.classes;
      if (e.counted && !e.counted[r]) {
        std::fill_n(out, e.classes, 0.0f);
        continue;
      }
      const float largest = statistics[2 * r], sum = statistics[2 * r + 1];
      const Vector shift = hn::Set(d, largest), factor = hn::Set(d, upstream[r] / sum);
      ForEachVector<float>(e.classes, [=](auto v) HWY_ATTR {
        v.Store(hn::Mul(ExpOfNegative(hn::Sub(v.Load(row), shift)), factor), out);
      });
      out[e.labels[r]] = (ExpOfNegative(row[e.labels[r]] - largest) / sum - 1) * upstream[r];
    }
  });
}

}  // namespace

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin::nn {

void CrossEntropyForward(const CrossEntropy& entropy, float* losses, float* statistics,
                         const Machine& machine) {
  TF_PLUGIN_DISPATCH(machine.instruction_set, CrossEntropyForward)(entropy, losses, statistics,
                                                                   machine.workers);
}

void CrossEntropyBackward(const CrossEntropy& entropy, const float* statistics,
                          const float* upstream, float* gradient, const Machine& machine) {
  TF_PLUGIN_DISPATCH(machine.instruction_set, CrossEntropyBackward)(entropy, statistics, upstream,
                                                                    gradient, machine.workers);
}

void DenseCrossEntropyBackward(const Dense& dense, const CrossEntropy& entropy,
                               const float* statistics, const float* upstream, float* x_gradient,
                               float* kernel_gradient, float* bias_gradient,
                               const Machine& machine) {
  const int64_t classes = entropy.classes;
  // Each block reads the whole kernel and adds to its gradient, so it must not be too low.
  const int64_t most = std::max<int64_t>(256, (int64_t{1} << 21) / std::max<int64_t>(classes, 1));
  const int64_t blocks = std::max<int64_t>((dense.rows + most - 1) / most, 1);
  const Buffer<float> gradient(Piece(dense.rows, 0, blocks).size() * classes);
  std::vector<float> sums(bias_gradient ? classes : 0);
  if (bias_gradient) std::fill_n(bias_gradient, classes, 0.0f);
  for (int64_t block = 0; block < blocks; ++block) {
    const auto [first, end] = Piece(dense.rows, block, blocks);
    const bool* const counted = entropy.counted ? entropy.counted + first : nullptr;
    CrossEntropyBackward(
        {entropy.logits + first * classes, entropy.labels + first, counted, end - first, classes},
        statistics + 2 * first, upstream + first, gradient.data(), machine);
    if (bias_gradient) {
      FinishBackward(Activation::kNone, nullptr, gradient.data(), end - first, classes, nullptr,
                     sums.data(), machine);
      for (int64_t c = 0; c < classes; ++c) bias_gradient[c] += sums[c];
    }
    Dense part = dense;
    part.x += first * dense.inputs;
    part.rows = end - first;
    DenseBackward(part, gradient.data(), x_gradient ? x_gradient + first * dense.inputs : nullptr,
                  kernel_gradient, block > 0, machine);
  }
}

}  // namespace tf_plugin::nn
#endif
