// Convolutions with one filter for each channel. Memory limits them, so they copy nothing, and go
// through the pixels in order.
#if defined(TF_PLUGIN_CC_CORE_NN_DEPTHWISE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_NN_DEPTHWISE_INL_H_
#undef TF_PLUGIN_CC_CORE_NN_DEPTHWISE_INL_H_
#else
#define TF_PLUGIN_CC_CORE_NN_DEPTHWISE_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <vector>

#include "cc/core/nn/convolution.h"
#include "cc/core/nn/patches-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <int kCount, class Part>
struct VectorGroup {
  static constexpr int kVectors = kCount;
  HWY_INLINE Part operator[](int i) const {
    Part part = first;
    part.at += i * kLanesOf<float>;
    return part;
  }
  Part first;
};

// Covers the channels by groups of vectors, whose sums are independent.
template <class Body>
HWY_INLINE void ForEachVectorGroup(int64_t size, const Body& body) {
  constexpr int64_t kLanes = kLanesOf<float>;
  int64_t at = 0;
  for (; at + 4 * kLanes <= size; at += 4 * kLanes) body(VectorGroup<4, WholeVector<float>>{{at}});
  for (; at + 2 * kLanes <= size; at += 2 * kLanes) body(VectorGroup<2, WholeVector<float>>{{at}});
  for (; at < size; at += kLanes) {
    body(VectorGroup<1, PartialVector<float>>{{at, std::min(kLanes, size - at)}});
  }
}

// One row of the result. `sources` and `weights` have room for every tap.
inline void DepthwiseRow(const Pass& pass, int64_t image, int64_t y, int64_t* sources,
                         const float** weights) {
  const nn::Axis &down = pass.down.axis, &across = pass.across.axis;
  const int64_t channels = pass.channels;
  const nn::Range rows = down.TapsInside(y);
  nn::Range listed{0, -1};
  int64_t count = 0;
  for (int64_t x = 0; x < across.outputs; ++x) {
    if (const nn::Range taps = across.TapsInside(x);
        taps.begin != listed.begin || taps.end != listed.end) {
      listed = taps;
      count = 0;
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        const int64_t row =
            image * down.inputs + y * down.stride - down.padding + i * down.dilation;
        for (int64_t j = taps.begin; j < taps.end; ++j, ++count) {
          sources[count] = (row * across.inputs - across.padding + j * across.dilation) * channels;
          weights[count] = pass.Weights(i, j);
        }
      }
    }
    const float* const data = pass.source.data;
    const int64_t shift = x * across.stride * channels;
    float* const out = pass.Pixel(image, y, x);
    ForEachVectorGroup(channels, [=](auto group) HWY_ATTR {
      constexpr int kVectors = decltype(group)::kVectors;
      Vector sums[kVectors];
      for (int v = 0; v < kVectors; ++v) sums[v] = hn::Zero(Floats());
      for (int64_t tap = 0; tap < count; ++tap) {
        const float* const pixel = data + (sources[tap] + shift);
        for (int v = 0; v < kVectors; ++v) {
          sums[v] = hn::MulAdd(group[v].Load(pixel), group[v].Load(weights[tap]), sums[v]);
        }
      }
      for (int v = 0; v < kVectors; ++v) group[v].Store(sums[v], out);
    });
    FinishRows(pass.finish, pass.result, &out, 1, 0, channels);
  }
}

// The passes take turns at each row, because they write to the same part of memory.
inline void Depthwise(const std::vector<Pass>& passes, int64_t taps, const Workers& workers) {
  const Pass& first = passes.front();
  const int64_t height = first.down.axis.outputs;
  const double cycles = first.across.axis.outputs * first.channels * (taps + 8.0) / 6;
  nn::ForRanges(first.batch * height, cycles, workers, [&](nn::Range rows) HWY_ATTR {
    std::vector<int64_t> sources(taps);
    std::vector<const float*> weights(taps);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (const Pass& pass : passes) {
        if (row % height >= pass.down.axis.outputs) continue;
        DepthwiseRow(pass, row / height, row % height, sources.data(), weights.data());
      }
    }
  });
}

inline void DepthwiseFilterGradient(const nn::Convolution& c, const float* x, const float* upstream,
                                    float* gradient, const Workers& workers) {
  const nn::Axis down = c.window.down, across = c.window.across;
  const int64_t channels = c.inputs, size = down.taps * across.taps * channels;
  const int64_t rows = c.window.batch * down.outputs, step = across.stride * channels;
  // Seen from a tap, the outputs are the taps.
  const nn::Axis swapped{across.inputs,   across.taps,   across.outputs,
                         across.dilation, across.stride, across.padding};
  const auto add = [=](nn::Range range, float* totals) HWY_ATTR {
    for (int64_t row = range.begin; row < range.end; ++row) {
      const int64_t image = row / down.outputs, y = row % down.outputs;
      const nn::Range taps = down.TapsInside(y);
      for (int64_t j = 0; j < across.taps; ++j) {
        const nn::Range outputs = swapped.TapsInside(j);
        if (outputs.size() == 0) continue;
        const int64_t left = outputs.begin * across.stride - across.padding + j * across.dilation;
        const float* const given = upstream + (row * across.outputs + outputs.begin) * channels;
        for (int64_t i = taps.begin; i < taps.end; ++i) {
          const int64_t top = image * down.inputs + y * down.stride - down.padding;
          const float* const from =
              x + ((top + i * down.dilation) * across.inputs + left) * channels;
          float* const to = totals + (i * across.taps + j) * channels;
          ForEachVectorGroup(channels, [=](auto group) HWY_ATTR {
            constexpr int kVectors = decltype(group)::kVectors;
            Vector sums[kVectors];
            for (int v = 0; v < kVectors; ++v) sums[v] = hn::Zero(Floats());
            for (int64_t k = 0; k < outputs.size(); ++k) {
              for (int v = 0; v < kVectors; ++v) {
                sums[v] = hn::MulAdd(group[v].Load(from + k * step),
                                     group[v].Load(given + k * channels), sums[v]);
              }
            }
            for (int v = 0; v < kVectors; ++v)
              group[v].Store(hn::Add(group[v].Load(to), sums[v]), to);
          });
        }
      }
    }
  };
  const int64_t chunks = std::min(rows, ChunksOf(rows * across.outputs / 4, 4 * channels));
  std::copy_n(ChunkSums(rows, chunks, size, workers, add).Totals().begin(), size, gradient);
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
