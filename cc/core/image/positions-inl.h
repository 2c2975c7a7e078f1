// Produces the coordinates of a row of positions, a span at a time.
#if defined(TF_PLUGIN_CC_CORE_IMAGE_POSITIONS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_IMAGE_POSITIONS_INL_H_
#undef TF_PLUGIN_CC_CORE_IMAGE_POSITIONS_INL_H_
#else
#define TF_PLUGIN_CC_CORE_IMAGE_POSITIONS_INL_H_
#endif

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "cc/core/image/positions.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Pixels are sampled this many at a time, so that a set of them is one 64-bit mask.
inline constexpr int kSpan = 64;

using Floats = hn::ScalableTag<float>;
using Offsets = hn::RebindToSigned<Floats>;
inline constexpr int kFloatLanes = hn::MaxLanes(Floats());

template <class Real>
struct SpanCoordinates {
  HWY_ALIGN Real x[kSpan];
  HWY_ALIGN Real y[kSpan];
};

class PositionRow {
 public:
  PositionRow(const Positions& positions, int64_t image, int64_t number)
      : transform_(positions.transforms ? positions.transforms + image * positions.transform_stride
                                        : nullptr),
        coordinates_(positions.coordinates),
        number_(number),
        first_point_(image * positions.points + number * positions.row_length),
        length_(std::min(positions.row_length, positions.points - number * positions.row_length)) {}

  const float* transform() const { return transform_; }  // Null for listed positions.
  template <class Real>
  const Real* coordinates() const {
    return static_cast<const Real*>(coordinates_) + 2 * first_point_;
  }
  int64_t number() const { return number_; }
  int64_t first_point() const { return first_point_; }  // Counted through the whole batch.
  int64_t length() const { return length_; }

  // Fills `at` up to a whole vector.
  template <class Real>
  HWY_INLINE void Load(int64_t first, int count, SpanCoordinates<Real>& at) const {
    if (transform_ == nullptr) {
      const Real* xy = coordinates<Real>() + 2 * first;
      for (int i = 0; i < count; ++i) {
        at.x[i] = xy[2 * i];
        at.y[i] = xy[2 * i + 1];
      }
      for (int i = count; i % kFloatLanes != 0; ++i) at.x[i] = at.y[i] = 0;
    } else if constexpr (std::is_same_v<Real, float>) {
      Project(first, count, at);
    } else {
      SpanCoordinates<float> narrow;
      Project(first, count, narrow);
      std::copy_n(narrow.x, hwy::RoundUpTo(count, kFloatLanes), at.x);
      std::copy_n(narrow.y, hwy::RoundUpTo(count, kFloatLanes), at.y);
    }
  }

  // About how many elements from this row's samples those a few rows on will fall. Listed
  // positions are taken to go down the image.
  int64_t Lookahead(int64_t row_stride, int64_t channels) const {
    const auto steps = [](float slope) {
      constexpr float kRows = 8;
      return std::abs(slope) < 1024 ? static_cast<int64_t>(kRows * slope) : 0;
    };
    if (transform_ == nullptr) return steps(1) * row_stride;
    return steps(transform_[4]) * row_stride + steps(transform_[1]) * channels;
  }

 private:
  // The order of operations is the stock op's. Any other, or a fused multiply-add, changes which
  // pixel is nearest at ties. A zero divisor needs no test: its coordinates are not finite.
  HWY_INLINE void Project(int64_t first, int count, SpanCoordinates<float>& HWY_RESTRICT at) const {
    const Floats d;
    const float* t = transform_;
    const float y = static_cast<float>(number_);
    const bool affine = t[6] == 0 && t[7] == 0;
    const auto t0 = hn::Set(d, t[0]), t1y = hn::Set(d, t[1] * y), t2 = hn::Set(d, t[2]);
    const auto t3 = hn::Set(d, t[3]), t4y = hn::Set(d, t[4] * y), t5 = hn::Set(d, t[5]);
    const auto t6 = hn::Set(d, t[6]), t7y = hn::Set(d, t[7] * y);
    auto x = hn::Add(hn::Set(d, static_cast<float>(first)), hn::Iota(d, 0));
    for (int i = 0; i < count; i += kFloatLanes) {
      auto u = hn::Add(hn::Add(hn::Mul(t0, x), t1y), t2);
      auto v = hn::Add(hn::Add(hn::Mul(t3, x), t4y), t5);
      if (!affine) {
        const auto k = hn::Add(hn::Add(hn::Mul(t6, x), t7y), hn::Set(d, 1.0f));
        u = hn::Div(u, k);
        v = hn::Div(v, k);
      }
      hn::Store(u, d, at.x + i);
      hn::Store(v, d, at.y + i);
      x = hn::Add(x, hn::Set(d, kFloatLanes));
    }
  }

  const float* transform_;
  const void* coordinates_;
  int64_t number_, first_point_, length_;
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
