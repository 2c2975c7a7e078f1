// How the window of a convolution or a pooling moves over an image.
#ifndef TF_PLUGIN_CC_CORE_NN_WINDOW_H_
#define TF_PLUGIN_CC_CORE_NN_WINDOW_H_

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "cc/core/nn/common.h"

namespace tf_plugin::nn {

struct Axis {
  // The taps of an output that fall inside the input.
  Range TapsInside(int64_t output) const {
    const int64_t start = output * stride - padding;
    if (start >= 0 && start + (taps - 1) * dilation < inputs) return {0, taps};
    const auto reaching = [&](int64_t position) {
      return std::clamp<int64_t>((position - start + dilation - 1) / dilation, 0, taps);
    };
    return {reaching(0), reaching(inputs)};
  }

  int64_t inputs, outputs, taps, stride, dilation;
  int64_t padding;  // Before the first input.
};

struct Window {
  int64_t batch;
  Axis down, across;
};

// A convolution along one axis, or a part of its transpose. For each output i of `axis`, the result
// at first + i * spacing is the sum over taps t of source[axis.stride * i - axis.padding +
// axis.dilation * t] * filter[first_tap + t * tap_step].
struct Sweep {
  Axis axis;
  int64_t first, spacing, first_tap, tap_step;
};

inline Sweep Forwards(const Axis& axis) { return {axis, 0, 1, 0, 1}; }

// The inputs that leave one remainder by the stride meet the same taps. So the transpose is a
// convolution of stride 1 for each remainder, and multiplies no zeros.
inline std::vector<Sweep> Backwards(const Axis& a) {
  std::vector<Sweep> sweeps;
  const int64_t common = std::gcd(a.stride, a.dilation), tap_step = a.stride / common;
  for (int64_t first = 0; first < std::min(a.stride, a.inputs); ++first) {
    int64_t last = a.taps - 1;
    while (last >= 0 && (first + a.padding - last * a.dilation) % a.stride != 0) --last;
    const Axis axis{a.outputs,
                    (a.inputs - first + a.stride - 1) / a.stride,
                    last < 0 ? 0 : last / tap_step + 1,
                    1,
                    a.dilation / common,
                    (last * a.dilation - first - a.padding) / a.stride};
    sweeps.push_back({axis, first, a.stride, last, -tap_step});
  }
  return sweeps;
}

}  // namespace tf_plugin::nn

#endif  // TF_PLUGIN_CC_CORE_NN_WINDOW_H_
