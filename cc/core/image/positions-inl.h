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

HWY_INLINE hn::Vec<Floats> ColumnsFrom(int64_t first) {
  return hn::Add(hn::Set(Floats(), static_cast<float>(first)), hn::Iota(Floats(), 0));
}

HWY_INLINE bool IsAffine(const float* transform) { return transform[6] == 0 && transform[7] == 0; }

// A transform at given rows, as a function of the columns.
//
// The order of operations is the stock op's. Any other, or a fused multiply-add, changes which
// pixel is nearest at ties. A zero divisor needs no test: its coordinates are not finite.
class RowProjection {
  using V = hn::Vec<Floats>;

 public:
  HWY_INLINE RowProjection(const float* t, V y)
      : u_{All(t[0]), hn::Mul(All(t[1]), y), All(t[2])},
        v_{All(t[3]), hn::Mul(All(t[4]), y), All(t[5])},
        k_{All(t[6]), hn::Mul(All(t[7]), y), All(1)},
        affine_(IsAffine(t)) {}

  HWY_INLINE V AffineX(V x) const { return At(u_, x); }
  HWY_INLINE V AffineY(V x) const { return At(v_, x); }

  HWY_INLINE void Store(V x, int i, SpanCoordinates<float>& at) const {
    V u = At(u_, x), v = At(v_, x);
    if (!affine_) {
      const V k = At(k_, x);
      u = hn::Div(u, k);
      v = hn::Div(v, k);
    }
    hn::Store(u, Floats(), at.x + i);
    hn::Store(v, Floats(), at.y + i);
  }

 private:
  struct Line {
    V slope, of_row, constant;
  };
  static HWY_INLINE V All(float value) { return hn::Set(Floats(), value); }
  static HWY_INLINE V At(const Line& line, V x) {
    return hn::Add(hn::Add(hn::Mul(line.slope, x), line.of_row), line.constant);
  }

  Line u_, v_, k_;
  bool affine_;
};

class PositionRow {
 public:
  // `flow` is as in Warp.
  PositionRow(const Positions& positions, int64_t image, int64_t number,
              const float* flow = nullptr)
      : transform_(positions.transforms ? positions.transforms + image * positions.transform_stride
                                        : nullptr),
        coordinates_(positions.coordinates),
        flow_(flow),
        number_(number),
        first_point_(image * positions.points + number * positions.row_length),
        length_(std::min(positions.row_length, positions.points - number * positions.row_length)) {}

  const float* transform() const { return transform_; }  // Null for listed positions.
  // Whether an affine transform alone gives the positions.
  bool is_affine() const { return transform_ && !flow_ && IsAffine(transform_); }
  HWY_INLINE RowProjection projection() const {
    return {transform_, hn::Set(Floats(), static_cast<float>(number_))};
  }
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
  HWY_INLINE void Project(int64_t first, int count, SpanCoordinates<float>& HWY_RESTRICT at) const {
    if (HWY_UNLIKELY(flow_ != nullptr)) return ProjectAlongFlow(first, count, at);
    const RowProjection along_row = projection();
    auto x = ColumnsFrom(first);
    for (int i = 0; i < count; i += kFloatLanes) {
      along_row.Store(x, i, at);
      x = hn::Add(x, hn::Set(Floats(), kFloatLanes));
    }
  }

  HWY_NOINLINE void ProjectAlongFlow(int64_t first, int count, SpanCoordinates<float>& at) const {
    const Floats d;
    HWY_ALIGN float offsets[2 * kSpan] = {};
    std::copy_n(flow_ + 2 * (first_point_ + first), 2 * count, offsets);
    for (int i = 0; i < count; i += kFloatLanes) {
      hn::Vec<Floats> dx, dy;
      hn::LoadInterleaved2(d, offsets + 2 * i, dx, dy);
      const RowProjection moved(transform_, hn::Add(hn::Set(d, static_cast<float>(number_)), dy));
      moved.Store(hn::Add(ColumnsFrom(first + i), dx), i, at);
    }
  }

  const float* transform_;
  const void* coordinates_;
  const float* flow_;
  int64_t number_, first_point_, length_;
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
