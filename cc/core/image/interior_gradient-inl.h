// The derivatives of bilinear samples well inside a float32 image of up to four channels, on
// vectors. Each call takes one span, and returns the set of pixels that it dealt with.
#if defined(TF_PLUGIN_CC_CORE_IMAGE_INTERIOR_GRADIENT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_IMAGE_INTERIOR_GRADIENT_INL_H_
#undef TF_PLUGIN_CC_CORE_IMAGE_INTERIOR_GRADIENT_INL_H_
#else
#define TF_PLUGIN_CC_CORE_IMAGE_INTERIOR_GRADIENT_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "cc/core/image/blend-inl.h"
#include "cc/core/image/plan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

class InteriorGradient {
 public:
  static bool Suits(const SourceImage<float>& image, Interpolation interpolation) {
    return interpolation == Interpolation::kBilinear && image.channels <= 4 && image.height >= 2 &&
           image.row_stride() >= kReach && CanPlan(image);
  }

  // The plan is for an image cut short on the right and below, so that kReach floats from each
  // planned offset lie within one row, and another row follows.
  explicit InteriorGradient(const SourceImage<float>& image)
      : pixels_(image.pixels),
        geometry_(image.height - 1, (image.row_stride() - kReach) / image.channels + 1,
                  image.channels, image.row_stride(), image.size()) {}

  // Adds to image rows [begin, end) of `out`.
  uint64_t Scatter(const SpanCoordinates<float>& at, int count, const float* upstream,
                   int64_t begin, int64_t end, int64_t lookahead, float* out) const {
    Span span;
    if (!Prepare(at, count, upstream, span)) return 0;
    const hn::CappedTag<float, kReach> d;
    const hn::RebindToSigned<decltype(d)> di;
    const int channels = geometry_.channels, stride = geometry_.row_stride;
    const uint32_t band_start = begin * stride, band_size = (end - begin) * stride;
    float discarded[kReach] = {};
    for (int first = 0; first < 2 * channels; first += hn::Lanes(d)) {
      // The lanes hold the left neighbour's channels, the right one's, and then zeros.
      const auto lane = hn::Iota(di, first);
      const auto used = hn::RebindMask(d, hn::Lt(lane, hn::Set(di, 2 * channels)));
      const auto left = hn::Lt(lane, hn::Set(di, channels));
      const auto channel = hn::IndicesFromVec(
          d, hn::And(hn::IfThenElse(left, lane, hn::Sub(lane, hn::Set(di, channels))),
                     hn::Set(di, 3)));
      const auto base = hn::IfThenElseZero(hn::RebindMask(d, left), hn::Set(d, 1));
      const auto sign = hn::NegMulAdd(base, hn::Set(d, 2), hn::Set(d, 1));
      // Neighbouring pixels write overlapping bytes, and a load just after such a store stalls. So
      // every eighth pixel goes first.
      for (int phase = 0; phase < 8; ++phase) {
        uint64_t pixels = span.plan.regular & (uint64_t{0x0101010101010101} << (phase * 3 % 8));
        for (; pixels != 0; pixels &= pixels - 1) {
          const int i = hwy::Num0BitsBelowLS1Bit_Nonzero64(pixels);
          const auto g = hn::TableLookupLanes(hn::LoadU(d, span.upstream + i * channels), channel);
          const auto both = hn::IfThenElseZero(
              used, hn::Mul(g, hn::MulAdd(sign, hn::Set(d, span.plan.across[i]), base)));
          const auto lower = hn::Mul(both, hn::Set(d, span.plan.down[i]));
          const auto add = [&](uint32_t offset, hn::Vec<decltype(d)> share) HWY_ATTR {
            float* to = offset - band_start < band_size ? out + offset + first : discarded;
            hn::StoreU(hn::Add(hn::LoadU(d, to), share), d, to);
          };
          PrefetchAt(out, span.plan.top[i] + lookahead);
          add(span.plan.top[i], hn::Sub(both, lower));
          add(span.plan.top[i] + stride, lower);
        }
      }
    }
    return span.plan.regular;
  }

  // The other pixels' slopes are overwritten with junk.
  uint64_t Slopes(const SpanCoordinates<float>& at, int count, const float* upstream,
                  int64_t lookahead, SpanCoordinates<float>& slopes) const {
    Span span;
    if (!Prepare(at, count, upstream, span)) return 0;
    const Floats d;
    const Offsets di;
    const int channels = geometry_.channels;
    const float* below = pixels_ + geometry_.row_stride;
    const auto lane = hn::Iota(di, 0);
    const auto channel = hn::And(lane, hn::Set(di, 3));
    const auto used = hn::RebindMask(d, hn::Lt(channel, hn::Set(di, channels)));
    const auto into_quads =
        hn::IndicesFromVec(d, hn::MulAdd(hn::ShiftRight<2>(lane), hn::Set(di, channels), channel));
    for (int first = 0; first < count; first += kFloatLanes) {
      HWY_ALIGN float by_x[4 * kFloatLanes], by_y[4 * kFloatLanes];
      for (int quads = 0; quads < 4; ++quads) {
        const int i = first + quads * kFloatLanes / 4;
        const int32_t* offsets = span.plan.top + i;
        for (int j = 0; j < kFloatLanes / 4; j += 2) PrefetchAt(pixels_, offsets[j] + lookahead);
        const auto top_left = LoadQuads(d, pixels_, offsets),
                   bottom_left = LoadQuads(d, below, offsets);
        const auto upper = hn::Sub(LoadQuads(d, pixels_ + channels, offsets), top_left);
        const auto twist =
            hn::Sub(hn::Sub(LoadQuads(d, below + channels, offsets), bottom_left), upper);
        const auto g = hn::TableLookupLanes(hn::LoadU(d, span.upstream + i * channels), into_quads);
        const auto x = hn::MulAdd(SpreadOverQuads(d, span.plan.down + i), twist, upper);
        const auto y = hn::MulAdd(SpreadOverQuads(d, span.plan.across + i), twist,
                                  hn::Sub(bottom_left, top_left));
        hn::Store(hn::IfThenElseZero(used, hn::Mul(g, x)), d, by_x + quads * kFloatLanes);
        hn::Store(hn::IfThenElseZero(used, hn::Mul(g, y)), d, by_y + quads * kFloatLanes);
      }
      hn::Store(SumQuads(by_x), d, slopes.x + first);
      hn::Store(SumQuads(by_y), d, slopes.y + first);
    }
    return span.plan.regular;
  }

 private:
  static constexpr int kReach = 8;

  struct Span {
    SpanPlan plan;
    HWY_ALIGN float upstream[4 * kSpan + 2 * kFloatLanes];  // A copy that whole vectors can read.
  };

  HWY_INLINE bool Prepare(const SpanCoordinates<float>& at, int count, const float* upstream,
                          Span& span) const {
    PlanSpan<Interpolation::kBilinear, FillMode::kConstant>(geometry_, at, count, span.plan);
    std::copy_n(upstream, count * geometry_.channels, span.upstream);
    return span.plan.regular != 0;
  }

  static HWY_INLINE hn::Vec<Floats> SumQuads(const float* quads) {
    const Floats d;
    const auto pairs = [&](const float* from) HWY_ATTR {
      const auto low = hn::Load(d, from), high = hn::Load(d, from + kFloatLanes);
      return hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
    };
    const auto low = pairs(quads), high = pairs(quads + 2 * kFloatLanes);
    return hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
  }

  const float* pixels_;
  PlanGeometry geometry_;
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
