// The derivatives of bicubic samples well inside a float32 image of up to four channels, on
// vectors. Each call takes one span, and returns the set of pixels that it dealt with.
#if defined(TF_PLUGIN_CC_CORE_IMAGE_CUBIC_GRADIENT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_IMAGE_CUBIC_GRADIENT_INL_H_
#undef TF_PLUGIN_CC_CORE_IMAGE_CUBIC_GRADIENT_INL_H_
#else
#define TF_PLUGIN_CC_CORE_IMAGE_CUBIC_GRADIENT_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "cc/core/image/cubic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

class CubicGradient {
 public:
  static bool Suits(const SourceImage<float>& image, Interpolation interpolation) {
    return interpolation == Interpolation::kBicubic && image.channels <= 4 && image.size() > 0 &&
           CanPlan(image);
  }

  explicit CubicGradient(const SourceImage<float>& image)
      : pixels_(image.pixels),
        geometry_(image.height, image.width, image.channels, image.row_stride(), image.size()) {}

  // Adds to image rows [begin, end) of `out`.
  uint64_t Scatter(const SpanCoordinates<float>& at, int count, const float* upstream,
                   int64_t begin, int64_t end, int64_t lookahead, float* out) const {
    return WithChannels([&](auto channels) HWY_ATTR {
      return Scatter<channels()>(at, count, upstream, begin, end, lookahead, out);
    });
  }

  // The other pixels' slopes are overwritten with junk.
  uint64_t Slopes(const SpanCoordinates<float>& at, int count, const float* upstream,
                  int64_t lookahead, SpanCoordinates<float>& slopes) const {
    return WithChannels([&](auto channels) HWY_ATTR {
      return Slopes<channels()>(at, count, upstream, lookahead, slopes);
    });
  }

 private:
  template <class Use>
  HWY_INLINE uint64_t WithChannels(const Use& use) const {
    switch (geometry_.channels) {
      case 1:
        return use(std::integral_constant<int, 1>());
      case 2:
        return use(std::integral_constant<int, 2>());
      case 3:
        return use(std::integral_constant<int, 3>());
      default:
        return use(std::integral_constant<int, 4>());
    }
  }

  template <int kChannels>
  uint64_t Scatter(const SpanCoordinates<float>& at, int count, const float* upstream,
                   int64_t begin, int64_t end, int64_t lookahead, float* out) const {
    SpanPlan plan;
    PlanCubicSpan<false>(geometry_, at, count, plan);
    if (plan.regular == 0) return 0;
    // Four weights in a row for each pixel, and a copy of `upstream` that whole quads can read.
    HWY_ALIGN float across[4 * kSpan], down[4 * kSpan], g[4 * kSpan + 4];
    for (int i = 0; i < count; i += kFloatLanes) {
      const auto store = [&](const float* fractions, float* to) HWY_ATTR {
        const CubicWeights weights(Floats(), hn::Load(Floats(), fractions + i));
        const auto* w = weights.weight;
        hn::StoreInterleaved4(w[0], w[1], w[2], w[3], Floats(), to + 4 * i);
      };
      store(plan.across, across);
      store(plan.down, down);
    }
    std::fill_n(std::copy_n(upstream, count * kChannels, g), 4, 0.0f);

    // A row of neighbours is exactly kChannels quads, so nothing beside it is touched.
    const hn::Full128<float> d;
    const hn::Full128<int32_t> di;
    const int stride = geometry_.row_stride;
    const uint32_t band_start = begin * stride, band_size = (end - begin) * stride;
    // Neighbouring pixels write overlapping bytes, and a load just after such a store stalls. So
    // every eighth pixel goes first.
    for (int phase = 0; phase < 8; ++phase) {
      uint64_t pixels = plan.regular & (uint64_t{0x0101010101010101} << (phase * 3 % 8));
      for (; pixels != 0; pixels &= pixels - 1) {
        const int i = hwy::Num0BitsBelowLS1Bit_Nonzero64(pixels);
        hn::Vec<decltype(d)> shares[kChannels];
        HWY_UNROLL(4)
        for (int q = 0; q < kChannels; ++q) {
          constexpr int n = kChannels;
          const int e = 4 * q;
          const auto pick = [&](const float* from, int a, int b, int c, int f) HWY_ATTR {
            return hn::TableLookupLanes(
                hn::LoadU(d, from), hn::IndicesFromVec(d, hn::Dup128VecFromValues(di, a, b, c, f)));
          };
          shares[q] = hn::Mul(pick(across + 4 * i, e / n, (e + 1) / n, (e + 2) / n, (e + 3) / n),
                              pick(g + n * i, e % n, (e + 1) % n, (e + 2) % n, (e + 3) % n));
        }
        PrefetchAt(out, plan.top[i] + lookahead);
        HWY_UNROLL(4)
        for (int r = 0; r < 4; ++r) {
          const uint32_t offset = plan.top[i] + r * stride;
          if (offset - band_start >= band_size) continue;
          const auto weight = hn::Set(d, down[4 * i + r]);
          HWY_UNROLL(4)
          for (int q = 0; q < kChannels; ++q) {
            float* to = out + offset + 4 * q;
            hn::StoreU(hn::MulAdd(shares[q], weight, hn::LoadU(d, to)), d, to);
          }
        }
      }
    }
    return plan.regular;
  }

  // The derivatives of CubicWeights by the fraction.
  static HWY_INLINE void WeightSlopes(hn::Vec<Floats> f, hn::Vec<Floats> (&slope)[4]) {
    const Floats d;
    const auto g = hn::Sub(hn::Set(d, 1), f);
    const auto term = [&](auto factor, auto x, float scale, float offset) HWY_ATTR {
      return hn::Mul(factor, hn::MulAdd(x, hn::Set(d, scale), hn::Set(d, offset)));
    };
    slope[0] = term(g, f, 1.5f, -0.5f);
    slope[1] = term(f, f, 4.5f, -5.0f);
    slope[2] = term(g, g, -4.5f, 5.0f);
    slope[3] = term(f, g, -1.5f, 0.5f);
  }

  template <int kChannels>
  uint64_t Slopes(const SpanCoordinates<float>& at, int count, const float* upstream,
                  int64_t lookahead, SpanCoordinates<float>& slopes) const {
    SpanPlan plan;
    PlanCubicSpan<false>(geometry_, at, count, plan);
    if (plan.regular == 0) return 0;
    const Floats d;
    HWY_ALIGN float g[kChannels][kSpan] = {};
    for (int i = 0; i < count; ++i) {
      for (int c = 0; c < kChannels; ++c) g[c][i] = upstream[i * kChannels + c];
    }
    for (int i = 0; i < count; i += kFloatLanes) {
      for (int j = 0; j < kFloatLanes; j += 4) PrefetchAt(pixels_, plan.top[i + j] + lookahead);
      const auto f_across = hn::Load(d, plan.across + i), f_down = hn::Load(d, plan.down + i);
      const CubicWeights across(d, f_across), down(d, f_down);
      hn::Vec<Floats> across_slope[4], down_slope[4], anchor[kChannels];
      WeightSlopes(f_across, across_slope);
      WeightSlopes(f_down, down_slope);
      auto by_x = hn::Zero(d), by_y = by_x;
      for (int r = 0; r < 4; ++r) {
        const NeighbourRow<float, kChannels> row(pixels_ + r * geometry_.row_stride, plan.top + i);
        // Slopes sum to zero, so differences from one pixel serve, and are exact where it is flat.
        for (int c = 0; r == 0 && c < kChannels; ++c) anchor[c] = row.At(0, c);
        auto line = hn::Zero(d), line_slope = line;
        HWY_UNROLL(4)
        for (int j = 0; j < 4; ++j) {
          auto change = hn::Zero(d);
          HWY_UNROLL(4)
          for (int c = 0; c < kChannels; ++c) {
            change = hn::MulAdd(hn::Load(d, g[c] + i), hn::Sub(row.At(j, c), anchor[c]), change);
          }
          line = hn::MulAdd(across.weight[j], change, line);
          line_slope = hn::MulAdd(across_slope[j], change, line_slope);
        }
        by_x = hn::MulAdd(down.weight[r], line_slope, by_x);
        by_y = hn::MulAdd(down_slope[r], line, by_y);
      }
      hn::Store(by_x, d, slopes.x + i);
      hn::Store(by_y, d, slopes.y + i);
    }
    return plan.regular;
  }

  const float* pixels_;
  PlanGeometry geometry_;
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
