// The pixels that an antialiased sample reads, and their weights. Along each axis of the input,
// the interpolation's filter is stretched by how far one output pixel reaches along that axis.
#if defined(TF_PLUGIN_CC_CORE_IMAGE_FOOTPRINT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_IMAGE_FOOTPRINT_INL_H_
#undef TF_PLUGIN_CC_CORE_IMAGE_FOOTPRINT_INL_H_
#else
#define TF_PLUGIN_CC_CORE_IMAGE_FOOTPRINT_INL_H_
#endif

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "cc/core/image/axis.h"
#include "cc/core/image/positions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A stretch below this is a rotation's rounding, and counts as none.
inline constexpr float kLeastStretch = 1.0001f;
// Towards a horizon the stretch has no bound, so the work is given one.
inline constexpr float kMostStretch = 256;

// False only if antialiasing changes nothing.
inline bool MayShrink(const float* t) {
  return t[6] != 0 || t[7] != 0 || std::sqrt(t[0] * t[0] + t[1] * t[1]) > kLeastStretch ||
         std::sqrt(t[3] * t[3] + t[4] * t[4]) > kLeastStretch;
}

// One sample's taps along one axis: `count` pixels from `first`, on the endlessly extended axis.
template <class Real>
struct Footprint {
  int64_t first;
  int count;
  const Real* weights;

  Real weight(int tap) const { return weights[tap * kSpan]; }  // They sum to 1.
  bool Within(int64_t size) const { return first >= 0 && first + count <= size; }
  bool Misses(int64_t size) const { return first >= size || first + count <= 0; }
};

// The footprints of a span along one axis.
template <class Real>
class AxisFootprints {
 public:
  AxisFootprints(int64_t size, Interpolation interpolation, FillMode mode)
      : size_(size), interpolation_(interpolation), mode_(mode) {}

  // `slopes` is the transform's pair of entries for this axis.
  void Plan(const PositionRow& row, const float* slopes, int64_t first, int count,
            const float* positions) {
    using D = hn::ScalableTag<Real>;
    const D d;
    const hn::Rebind<float, D> df;
    const hn::Rebind<int32_t, D> di;
    const float* t = row.transform();
    const float radius = interpolation_ == Interpolation::kNearest    ? 0.5f
                         : interpolation_ == Interpolation::kBilinear ? 1.0f
                                                                      : 2.0f;
    const auto one = hn::Set(d, 1);
    for (int i = 0; i < count; i += hn::Lanes(d)) {
      auto position = hn::Load(df, positions + i);
      position = hn::IfThenElseZero(hn::IsFinite(position), position);
      const auto x = hn::Add(hn::Set(df, static_cast<float>(first + i)), hn::Iota(df, 0));
      const auto k = hn::Add(
          hn::Add(hn::Mul(hn::Set(df, t[6]), x), hn::Set(df, t[7] * row.number())), hn::Set(df, 1));
      const auto a = hn::Sub(hn::Set(df, slopes[0]), hn::Mul(position, hn::Set(df, t[6])));
      const auto b = hn::Sub(hn::Set(df, slopes[1]), hn::Mul(position, hn::Set(df, t[7])));
      const auto reach = hn::Div(hn::Sqrt(hn::Add(hn::Mul(a, a), hn::Mul(b, b))), hn::Abs(k));
      const auto stretch =
          Widened(d, hn::IfThenElse(hn::Gt(reach, hn::Set(df, kLeastStretch)),
                                    hn::Min(reach, hn::Set(df, kMostStretch)), hn::Set(df, 1)));

      const auto whole = hn::Floor(Widened(d, position));
      const auto fraction = hn::Sub(Widened(d, position), whole);
      const auto half_width = hn::Mul(stretch, hn::Set(d, radius));
      const auto low = hn::Add(hn::Floor(hn::Sub(fraction, half_width)), one);
      // A box includes its far end. The other filters are zero there.
      const auto far = hn::Add(fraction, half_width);
      const auto end =
          interpolation_ == Interpolation::kNearest ? hn::Add(hn::Floor(far), one) : hn::Ceil(far);
      const auto taps = hn::Max(hn::Sub(end, low), one);
      hn::Store(whole, d, whole_ + i);
      hn::Store(AsIntegers(di, low), di, low_ + i);
      hn::Store(AsIntegers(di, taps), di, count_ + i);

      const size_t most = hn::ReduceMax(d, taps);
      most_[i / kFloatLanes] = most;
      if (weights_.size() < most * kSpan) weights_.resize(most * kSpan);
      Real* weights = weights_.data() + i;
      const auto inverse = hn::Div(one, stretch);
      auto total = hn::Zero(d);
      for (size_t tap = 0; tap < most; ++tap) {
        const auto step = hn::Set(d, tap);
        const auto distance = hn::Abs(hn::Mul(hn::Sub(hn::Add(low, step), fraction), inverse));
        const auto weight = hn::IfThenElseZero(hn::Lt(step, taps), Filter(d, distance));
        total = hn::Add(total, weight);
        hn::StoreU(weight, d, weights + tap * kSpan);
      }
      const auto share = hn::Div(one, total);
      for (size_t tap = 0; tap < most; ++tap) {
        hn::StoreU(hn::Mul(hn::LoadU(d, weights + tap * kSpan), share), d, weights + tap * kSpan);
      }
    }
  }

  HWY_INLINE Footprint<Real> operator[](int i) const {
    // From further out than this, no tap reaches the image.
    constexpr double kFar = 4 * kMostStretch;
    double whole = whole_[i];
    if (HWY_UNLIKELY(whole < 0 || whole > size_)) {
      const bool periodic = mode_ != FillMode::kConstant && mode_ != FillMode::kNearest;
      whole = periodic ? Remainder(whole, Period(size_, mode_))
                       : std::clamp(whole, -kFar, size_ + kFar);
    }
    return {static_cast<int64_t>(whole) + low_[i], count_[i], weights_.data() + i};
  }

  // For a vector of float pixels from `i`: the first taps, and the most taps that any pixel has.
  // Each pixel's weights are zero from its own count up to that.
  HWY_INLINE hn::Vec<Floats> FirstTaps(int i) const {
    return hn::Add(hn::Load(Floats(), whole_ + i),
                   hn::ConvertTo(Floats(), hn::Load(Offsets(), low_ + i)));
  }
  HWY_INLINE int MostTaps(int i) const { return most_[i / kFloatLanes]; }
  HWY_INLINE hn::Vec<Floats> Weights(int i, int tap) const {
    return hn::LoadU(Floats(), weights_.data() + tap * kSpan + i);
  }

  // The pixel of each tap, or kFillIndex. It lasts until the next call.
  const int64_t* Indices(const Footprint<Real>& footprint) {
    if (indices_.size() < size_t(footprint.count)) indices_.resize(footprint.count);
    for (int tap = 0; tap < footprint.count; ++tap) {
      indices_[tap] = Extend(footprint.first + tap, size_, mode_);
    }
    return indices_.data();
  }

 private:
  template <class D, class V>
  static HWY_INLINE hn::Vec<D> Widened(D d, V floats) {
    if constexpr (std::is_same_v<Real, float>) {
      return floats;
    } else {
      return hn::PromoteTo(d, floats);
    }
  }

  template <class D, class V>
  static HWY_INLINE hn::Vec<D> AsIntegers(D di, V wholes) {
    if constexpr (std::is_same_v<Real, float>) {
      return hn::ConvertInRangeTo(di, wholes);
    } else {
      return hn::DemoteInRangeTo(di, wholes);
    }
  }

  // A box, a triangle or Catmull-Rom, at a distance within its radius.
  template <class D>
  HWY_INLINE hn::Vec<D> Filter(D d, hn::Vec<D> x) const {
    const auto one = hn::Set(d, 1);
    if (interpolation_ == Interpolation::kNearest) return one;
    if (interpolation_ == Interpolation::kBilinear) return hn::Sub(one, x);
    const auto near =
        hn::Add(hn::Mul(hn::Sub(hn::Mul(hn::Set(d, 1.5), x), hn::Set(d, 2.5)), hn::Mul(x, x)), one);
    const auto rest = hn::Sub(hn::Set(d, 2), x);
    const auto far = hn::Mul(hn::Mul(hn::Set(d, 0.5), hn::Sub(one, x)), hn::Mul(rest, rest));
    return hn::IfThenElse(hn::Lt(x, one), near, far);
  }

  int64_t size_;
  Interpolation interpolation_;
  FillMode mode_;
  HWY_ALIGN Real whole_[kSpan];
  HWY_ALIGN int32_t low_[kSpan];
  HWY_ALIGN int32_t count_[kSpan];
  int most_[kSpan / kFloatLanes];
  std::vector<Real> weights_;  // [tap, pixel of the span]
  std::vector<int64_t> indices_;
};

template <class Real>
struct Footprints {
  template <class T>
  Footprints(const SourceImage<T>& image, Interpolation interpolation)
      : rows(image.height, interpolation, image.fill_mode),
        columns(image.width, interpolation, image.fill_mode),
        height(image.height),
        width(image.width),
        constant_fill(image.fill_mode == FillMode::kConstant) {}

  // Calls `visit(x, rows, columns)` for each pixel of a projected row in turn, or `fill(x)` if it
  // shows nothing but the fill. Before each span, `take(first, count, at)` may deal with some of
  // its pixels, and returns that set.
  template <class Take, class Visit, class Fill>
  HWY_INLINE void ForEach(const PositionRow& row, const Take& take, const Visit& visit,
                          const Fill& fill) {
    SpanCoordinates<float> at;
    for (int64_t first = 0; first < row.length(); first += kSpan) {
      const int count = static_cast<int>(std::min<int64_t>(kSpan, row.length() - first));
      row.Load(first, count, at);
      columns.Plan(row, row.transform(), first, count, at.x);
      rows.Plan(row, row.transform() + 3, first, count, at.y);
      uint64_t left = ~take(first, count, at) & (~uint64_t{0} >> (kSpan - count));
      for (; left != 0; left &= left - 1) {
        const int i = hwy::Num0BitsBelowLS1Bit_Nonzero64(left);
        const Footprint<Real> down = rows[i], across = columns[i];
        if (!std::isfinite(at.x[i]) || !std::isfinite(at.y[i]) ||
            (constant_fill && (down.Misses(height) || across.Misses(width)))) {
          fill(first + i);
        } else {
          visit(first + i, down, across);
        }
      }
    }
  }

  AxisFootprints<Real> rows, columns;
  int64_t height, width;
  bool constant_fill;
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
