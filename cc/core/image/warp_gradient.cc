#include "cc/core/image/warp_gradient.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <type_traits>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/image/warp_gradient.cc"
#include "hwy/foreach_target.h"

#include "cc/core/image/antialias-inl.h"
#include "cc/core/image/axis.h"
#include "cc/core/image/cubic_gradient-inl.h"
#include "cc/core/image/interior_gradient-inl.h"
#include "cc/core/image/positions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace {

// The derivatives of one image's samples.
template <class Real>
class Differentiator {
 public:
  Differentiator(const WarpGradient& warp, int64_t index)
      : image_(warp.batch.Image<Real>(index)),
        interpolation_(warp.batch.interpolation),
        upstream_(static_cast<const Real*>(warp.upstream)),
        last_column_(interpolation_ == Interpolation::kBilinear ? image_.width - 1 : 0),
        last_row_(image_.height - 1) {
    if constexpr (kIsFloat) {
      if (InteriorGradient::Suits(image_, interpolation_)) interior_.emplace(image_);
      if (CubicGradient::Suits(image_, interpolation_)) cubic_.emplace(image_);
    }
  }

  // Adds a row's contribution to image rows [begin, end) of `out`.
  void Scatter(const PositionRow& row, int64_t begin, int64_t end, Real* out) const {
    ForEachSpan(row,
                [&](int64_t, int count, const SpanCoordinates<Real>& at, const Real* g) HWY_ATTR {
                  uint64_t done = 0;
                  if constexpr (kIsFloat) {
                    if (interior_)
                      done = interior_->Scatter(at, count, g, begin, end, Lookahead(row), out);
                    if (cubic_)
                      done = cubic_->Scatter(at, count, g, begin, end, Lookahead(row), out);
                  }
                  ForEachOther(done, count, [&](int i) HWY_ATTR {
                    if (!ShowsOnlyFill(at.x[i], at.y[i]))
                      ScatterPixel(at.x[i], at.y[i], g + i * channels(), begin, end, out);
                  });
                });
  }

  // Calls `use(first, count, at, slopes)` for each span, with the derivatives by its coordinates.
  template <class Use>
  void Slopes(const PositionRow& row, const Use& use) const {
    ForEachSpan(row, [&](int64_t first, int count, const SpanCoordinates<Real>& at,
                         const Real* g) HWY_ATTR {
      SpanCoordinates<Real> slopes;
      uint64_t done = 0;
      if constexpr (kIsFloat) {
        if (interior_) done = interior_->Slopes(at, count, g, Lookahead(row), slopes);
        if (cubic_) done = cubic_->Slopes(at, count, g, Lookahead(row), slopes);
      }
      ForEachOther(done, count, [&](int i) HWY_ATTR {
        slopes.x[i] = slopes.y[i] = 0;
        if (!ShowsOnlyFill(at.x[i], at.y[i])) {
          AddPixelSlopes(at.x[i], at.y[i], g + i * channels(), slopes.x[i], slopes.y[i]);
        }
      });
      use(first, count, at, slopes);
    });
  }

  void FillShare(const PositionRow& row, double* share) const {
    std::fill_n(share, channels(), 0.0);
    ForEachSpan(
        row, [&](int64_t, int count, const SpanCoordinates<Real>& at, const Real* g) HWY_ATTR {
          for (int i = 0; i < count; ++i, g += channels()) {
            if (IsInterior(at.x[i], at.y[i])) continue;
            Real weight = 1;
            if (!ShowsOnlyFill(at.x[i], at.y[i])) {
              weight = 0;
              ForEachTap(at.x[i], at.y[i], [&](int64_t r, int64_t c, Real w, Real, Real) HWY_ATTR {
                if ((r | c) < 0) weight += w;
              });
            }
            if (weight == 0) continue;
            for (int64_t c = 0; c < channels(); ++c) share[c] += weight * g[c];
          }
        });
  }

 private:
  static constexpr bool kIsFloat = std::is_same_v<Real, float>;

  int64_t channels() const { return image_.channels; }
  int64_t Lookahead(const PositionRow& row) const {
    return row.Lookahead(image_.row_stride(), channels());
  }

  // Whether a bilinear sample has four neighbours within the image.
  HWY_INLINE bool IsInterior(Real x, Real y) const {
    return x >= 0 && x < last_column_ && y >= 0 && y < last_row_;
  }

  HWY_INLINE bool ShowsOnlyFill(Real x, Real y) const {
    if (image_.size() == 0) return true;
    if (image_.fill_mode != FillMode::kConstant) return !std::isfinite(x) || !std::isfinite(y);
    return !(x >= -2 && x <= image_.width + 1 && y >= -2 && y <= image_.height + 1);
  }

  template <class Visit>
  static HWY_INLINE void ForEachOther(uint64_t done, int count, const Visit& visit) {
    for (uint64_t left = ~done & (~uint64_t{0} >> (kSpan - count)); left != 0; left &= left - 1) {
      visit(hwy::Num0BitsBelowLS1Bit_Nonzero64(left));
    }
  }

  template <class Visit>
  HWY_INLINE void ForEachSpan(const PositionRow& row, const Visit& visit) const {
    SpanCoordinates<Real> at;
    for (int64_t first = 0; first < row.length(); first += kSpan) {
      const int count = static_cast<int>(std::min<int64_t>(kSpan, row.length() - first));
      row.Load(first, count, at);
      visit(first, count, at, upstream_ + (row.first_point() + first) * channels());
    }
  }

  // Calls `visit(row, column, weight, weight's derivative by x, and by y)`.
  template <class Visit>
  HWY_INLINE void ForEachTap(Real x, Real y, const Visit& visit) const {
    if (IsInterior(x, y)) {
      const int64_t column = x, row = y;
      const Real right = x - column, left = 1 - right, lower = y - row, upper = 1 - lower;
      visit(row, column, upper * left, -upper, -left);
      visit(row, column + 1, upper * right, upper, -right);
      visit(row + 1, column, lower * left, -lower, left);
      visit(row + 1, column + 1, lower * right, lower, right);
      return;
    }
    const auto rows = FindTaps<Real>(y, image_.height, interpolation_, image_.fill_mode);
    const auto columns = FindTaps<Real>(x, image_.width, interpolation_, image_.fill_mode);
    for (int i = 0; i < rows.count; ++i) {
      for (int j = 0; j < columns.count; ++j) {
        visit(rows.index[i], columns.index[j], rows.weight[i] * columns.weight[j],
              rows.weight[i] * columns.slope[j], rows.slope[i] * columns.weight[j]);
      }
    }
  }

  void ScatterPixel(Real x, Real y, const Real* g, int64_t begin, int64_t end, Real* out) const {
    ForEachTap(x, y, [&](int64_t row, int64_t column, Real weight, Real, Real) HWY_ATTR {
      if (row < begin || row >= end || column < 0) return;
      Real* pixel = out + (row * image_.width + column) * channels();
      for (int64_t c = 0; c < channels(); ++c) pixel[c] += weight * g[c];
    });
  }

  void AddPixelSlopes(Real x, Real y, const Real* g, Real& by_x, Real& by_y) const {
    // Slopes sum to zero, so differences from any one pixel serve, and are exact where it is flat.
    const Real* anchor = nullptr;
    ForEachTap(x, y, [&](int64_t row, int64_t column, Real, Real x_slope, Real y_slope) HWY_ATTR {
      const Real* pixel = image_.Pixel(row, column);
      if (anchor == nullptr) anchor = pixel;
      if (pixel == anchor) return;
      Real change = 0;
      for (int64_t c = 0; c < channels(); ++c) change += g[c] * (pixel[c] - anchor[c]);
      by_x += x_slope * change;
      by_y += y_slope * change;
    });
  }

  const SourceImage<Real> image_;
  const Interpolation interpolation_;
  const Real* upstream_;
  const Real last_column_, last_row_;
  std::optional<InteriorGradient> interior_;
  std::optional<CubicGradient> cubic_;
};

// Calls `use(differentiator, Real())`.
template <class Use>
void WithDifferentiator(const WarpGradient& warp, int64_t index, const Use& use) {
  if (warp.batch.type == ElementType::kFloat64) {
    use(Differentiator<double>(warp, index), 0.0);
  } else {
    use(Differentiator<float>(warp, index), 0.0f);
  }
}

// Calls `use(differentiator, Real(), row, its number in the batch)`.
template <class Use>
void ForEachRow(const WarpGradient& warp, int64_t begin, int64_t end, const Use& use) {
  const int64_t rows = warp.positions.rows();
  for (int64_t i = begin; i < end; ++i) {
    WithDifferentiator(warp, i / rows, [&](const auto& differentiator, auto real) HWY_ATTR {
      use(differentiator, real, PositionRow(warp.positions, i / rows, i % rows), i);
    });
  }
}

// With u = n / k: du/dt is x/k, y/k and 1/k for n's entries, and -u x/k and -u y/k for k's.
template <class Real>
HWY_INLINE void AddTransformShare(const PositionRow& row, int64_t first, int count,
                                  const SpanCoordinates<Real>& at,
                                  const SpanCoordinates<Real>& slopes, double* share) {
  const hn::ScalableTag<Real> d;
  const float* t = row.transform();
  const Real y = row.number();
  auto x_sum = hn::Zero(d), x_moment = x_sum, y_sum = x_sum, y_moment = x_sum, k_sum = x_sum,
       k_moment = x_sum;
  for (int i = 0; i < count; i += hn::Lanes(d)) {
    const auto x = hn::Add(hn::Set(d, first + i), hn::Iota(d, 0));
    const auto k =
        hn::Add(hn::Add(hn::Mul(hn::Set(d, t[6]), x), hn::Set(d, t[7] * y)), hn::Set(d, 1));
    const auto u = hn::Load(d, at.x + i), v = hn::Load(d, at.y + i);
    const auto counts =
        hn::And(hn::FirstN(d, count - i), hn::And(hn::IsFinite(u), hn::IsFinite(v)));
    const auto by_u = hn::Div(hn::LoadN(d, slopes.x + i, count - i), k);
    const auto by_v = hn::Div(hn::LoadN(d, slopes.y + i, count - i), k);
    const auto add = [&](auto term, auto& sum, auto& moment) HWY_ATTR {
      term = hn::IfThenElseZero(counts, term);
      sum = hn::Add(sum, term);
      moment = hn::MulAdd(term, x, moment);
    };
    add(by_u, x_sum, x_moment);
    add(by_v, y_sum, y_moment);
    add(hn::NegMulSub(by_u, u, hn::Mul(by_v, v)), k_sum, k_moment);
  }
  const double by_t2 = hn::ReduceSum(d, x_sum), by_t5 = hn::ReduceSum(d, y_sum);
  const double terms[8] = {hn::ReduceSum(d, x_moment),
                           by_t2 * y,
                           by_t2,
                           hn::ReduceSum(d, y_moment),
                           by_t5 * y,
                           by_t5,
                           hn::ReduceSum(d, k_moment),
                           double{hn::ReduceSum(d, k_sum)} * y};
  for (int i = 0; i < 8; ++i) share[i] += terms[i];
}

}  // namespace

void ImageGradientRows(const WarpGradient& warp, int64_t index, int64_t begin, int64_t end,
                       void* out) {
  const int64_t stride = warp.batch.width * warp.batch.channels;
  WithDifferentiator(warp, index, [&](const auto& differentiator, auto real) HWY_ATTR {
    using Real = decltype(real);
    auto* image = static_cast<Real*>(out) + index * warp.batch.height * stride;
    std::fill(image + begin * stride, image + end * stride, real);
    if (warp.antialias && MayShrink(PositionRow(warp.positions, index, 0).transform())) {
      return ScatterAntialiased(warp.batch.Image<Real>(index), warp.batch.interpolation,
                                warp.positions, index, static_cast<const Real*>(warp.upstream),
                                begin, end, image);
    }
    for (int64_t row = 0; row < warp.positions.rows(); ++row) {
      differentiator.Scatter(PositionRow(warp.positions, index, row), begin, end, image);
    }
  });
}

void CoordinateGradientRows(const WarpGradient& warp, int64_t begin, int64_t end, void* out) {
  ForEachRow(warp, begin, end,
             [&](const auto& differentiator, auto real, const PositionRow& row, int64_t) HWY_ATTR {
               auto* xy = static_cast<decltype(real)*>(out) + 2 * row.first_point();
               differentiator.Slopes(
                   row, [&](int64_t first, int count, const auto&, const auto& slopes) HWY_ATTR {
                     for (int i = 0; i < count; ++i) {
                       xy[2 * (first + i)] = slopes.x[i];
                       xy[2 * (first + i) + 1] = slopes.y[i];
                     }
                   });
             });
}

void TransformGradientRows(const WarpGradient& warp, int64_t begin, int64_t end, double* shares) {
  std::fill(shares + 8 * begin, shares + 8 * end, 0.0);
  ForEachRow(warp, begin, end,
             [&](const auto& differentiator, auto, const PositionRow& row, int64_t i) HWY_ATTR {
               differentiator.Slopes(
                   row, [&](int64_t first, int count, const auto& at, const auto& slopes) HWY_ATTR {
                     AddTransformShare(row, first, count, at, slopes, shares + 8 * i);
                   });
             });
}

void FillGradientRows(const WarpGradient& warp, int64_t begin, int64_t end, double* shares) {
  ForEachRow(warp, begin, end,
             [&](const auto& differentiator, auto, const PositionRow& row, int64_t i)
                 HWY_ATTR { differentiator.FillShare(row, shares + i * warp.batch.channels); });
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin {

void ImageGradientRows(const WarpGradient& warp, int64_t index, int64_t begin, int64_t end,
                       void* out, InstructionSet instruction_set) {
  TF_PLUGIN_DISPATCH(instruction_set, ImageGradientRows)(warp, index, begin, end, out);
}

void CoordinateGradientRows(const WarpGradient& warp, int64_t begin, int64_t end, void* out,
                            InstructionSet instruction_set) {
  TF_PLUGIN_DISPATCH(instruction_set, CoordinateGradientRows)(warp, begin, end, out);
}

void TransformGradientRows(const WarpGradient& warp, int64_t begin, int64_t end, double* shares,
                           InstructionSet instruction_set) {
  TF_PLUGIN_DISPATCH(instruction_set, TransformGradientRows)(warp, begin, end, shares);
}

void FillGradientRows(const WarpGradient& warp, int64_t begin, int64_t end, double* shares,
                      InstructionSet instruction_set) {
  TF_PLUGIN_DISPATCH(instruction_set, FillGradientRows)(warp, begin, end, shares);
}

}  // namespace tf_plugin
#endif
