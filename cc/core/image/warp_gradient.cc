#include "cc/core/image/warp_gradient.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/image/warp_gradient.cc"
#include "hwy/foreach_target.h"

#include "cc/core/image/axis-inl.h"
#include "cc/core/image/positions-inl.h"
#include "hwy/cache_control.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace {

// The derivatives of one image's samples. kChannels is 0 where known only at run time.
template <class Real, int kChannels>
class Differentiator {
 public:
  Differentiator(const WarpGradient& warp, int64_t index)
      : image_(warp.batch.Image<Real>(index)),
        interpolation_(warp.batch.interpolation),
        upstream_(static_cast<const Real*>(warp.upstream)),
        last_column_(interpolation_ == Interpolation::kBilinear ? image_.width - 1 : 0),
        last_row_(image_.height - 1) {}

  // Adds a row's contribution to image rows [begin, end) of `out`.
  void Scatter(const PositionRow& row, int64_t begin, int64_t end, Real* HWY_RESTRICT out) const {
    const int64_t channels = this->channels(), stride = image_.row_stride();
    const int64_t lookahead = row.Lookahead(stride, channels);
    const Real top_limit = begin, bottom_limit = end - 1;
    ForEachSpan(
        row, [&](int64_t, int count, const SpanCoordinates<Real>& at, const Real* g) HWY_ATTR {
          for (int i = 0; i < count; ++i, g += channels) {
            const Real x = at.x[i], y = at.y[i];
            if (HWY_LIKELY(IsInterior(x, y) && y >= top_limit && y < bottom_limit)) {
              const Cell cell = FindCell(x, y);
              Real* top = out + cell.offset;
              Prefetch(top, lookahead);
              for (int64_t c = 0; c < channels; ++c) {
                const Real lower = g[c] * cell.down, upper = g[c] - lower;
                const Real upper_right = upper * cell.across, lower_right = lower * cell.across;
                top[c] += upper - upper_right;
                top[c + channels] += upper_right;
                top[c + stride] += lower - lower_right;
                top[c + stride + channels] += lower_right;
              }
            } else if (IsInterior(x, y)) {
              if (y >= top_limit - 1 && y < bottom_limit + 1)
                ScatterAcrossBands(x, y, g, begin, end, out);
            } else if (!ShowsOnlyFill(x, y)) {
              ScatterAtEdge(x, y, g, begin, end, out);
            }
          }
        });
  }

  // Calls `use(first, count, at, slopes)` for each span, with the derivatives by its coordinates.
  template <class Use>
  void Slopes(const PositionRow& row, const Use& use) const {
    const int64_t channels = this->channels(), stride = image_.row_stride();
    const int64_t lookahead = row.Lookahead(stride, channels);
    ForEachSpan(row, [&](int64_t first, int count, const SpanCoordinates<Real>& at,
                         const Real* g) HWY_ATTR {
      SpanCoordinates<Real> slopes;
      for (int i = 0; i < count; ++i, g += channels) {
        Real by_x = 0, by_y = 0;
        if (HWY_LIKELY(IsInterior(at.x[i], at.y[i]))) {
          const Cell cell = FindCell(at.x[i], at.y[i]);
          const Real* top = image_.pixels + cell.offset;
          Prefetch(top, lookahead);
          Real upper = 0, lower = 0, left = 0;
          for (int64_t c = 0; c < channels; ++c) {
            upper += g[c] * (top[c + channels] - top[c]);
            lower += g[c] * (top[c + stride + channels] - top[c + stride]);
            left += g[c] * (top[c + stride] - top[c]);
          }
          by_x = upper + cell.down * (lower - upper);
          by_y = left + cell.across * (lower - upper);
        } else if (interpolation_ != Interpolation::kNearest && !ShowsOnlyFill(at.x[i], at.y[i])) {
          SlopesAtEdge(at.x[i], at.y[i], g, by_x, by_y);
        }
        slopes.x[i] = by_x;
        slopes.y[i] = by_y;
      }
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
  struct Cell {
    int64_t offset;
    Real across, down;
  };

  int64_t channels() const { return kChannels == 0 ? image_.channels : kChannels; }

  // Whether a bilinear sample has four neighbours within the image.
  HWY_INLINE bool IsInterior(Real x, Real y) const {
    return x >= 0 && x < last_column_ && y >= 0 && y < last_row_;
  }

  HWY_INLINE bool ShowsOnlyFill(Real x, Real y) const {
    if (image_.size() == 0) return true;
    if (image_.fill_mode != FillMode::kConstant) return !std::isfinite(x) || !std::isfinite(y);
    return !(x >= -2 && x <= image_.width + 1 && y >= -2 && y <= image_.height + 1);
  }

  HWY_INLINE Cell FindCell(Real x, Real y) const {
    const int column = static_cast<int>(x), row = static_cast<int>(y);
    return {(row * image_.width + column) * channels(), x - column, y - row};
  }

  // In integers, since the address may lie outside the image. A prefetch never faults.
  static HWY_INLINE void Prefetch(const Real* from, int64_t elements) {
    hwy::Prefetch(
        reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(from) + elements * sizeof(Real)));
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
    const auto rows = FindTaps<Real>(y, image_.height, interpolation_, image_.fill_mode);
    const auto columns = FindTaps<Real>(x, image_.width, interpolation_, image_.fill_mode);
    for (int i = 0; i < rows.count; ++i) {
      for (int j = 0; j < columns.count; ++j) {
        visit(rows.index[i], columns.index[j], rows.weight[i] * columns.weight[j],
              rows.weight[i] * columns.slope[j], rows.slope[i] * columns.weight[j]);
      }
    }
  }

  // Rounds exactly as the loop in Scatter does, so that where bands end changes no bit.
  HWY_NOINLINE void ScatterAcrossBands(Real x, Real y, const Real* g, int64_t begin, int64_t end,
                                       Real* out) const {
    const Cell cell = FindCell(x, y);
    for (int below = 0; below < 2; ++below) {
      const int64_t row = static_cast<int64_t>(y) + below;
      if (row < begin || row >= end) continue;
      Real* left = out + cell.offset + below * image_.row_stride();
      for (int64_t c = 0; c < channels(); ++c) {
        const Real lower = g[c] * cell.down, share = below ? lower : g[c] - lower;
        left[c] += share - share * cell.across;
        left[c + channels()] += share * cell.across;
      }
    }
  }

  HWY_NOINLINE void ScatterAtEdge(Real x, Real y, const Real* g, int64_t begin, int64_t end,
                                  Real* out) const {
    ForEachTap(x, y, [&](int64_t row, int64_t column, Real weight, Real, Real) HWY_ATTR {
      if (row < begin || row >= end || column < 0) return;
      Real* pixel = out + (row * image_.width + column) * channels();
      for (int64_t c = 0; c < channels(); ++c) pixel[c] += weight * g[c];
    });
  }

  HWY_NOINLINE void SlopesAtEdge(Real x, Real y, const Real* g, Real& by_x, Real& by_y) const {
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
};

// Calls `use(differentiator, Real())` with the best differentiator for the images.
template <class Use>
void WithDifferentiator(const WarpGradient& warp, int64_t index, const Use& use) {
  if (warp.batch.type == ElementType::kFloat64)
    return use(Differentiator<double, 0>(warp, index), 0.0);
  switch (warp.batch.channels) {
    case 1:
      return use(Differentiator<float, 1>(warp, index), 0.0f);
    case 3:
      return use(Differentiator<float, 3>(warp, index), 0.0f);
    default:
      return use(Differentiator<float, 0>(warp, index), 0.0f);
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
    auto* image = static_cast<decltype(real)*>(out) + index * warp.batch.height * stride;
    std::fill(image + begin * stride, image + end * stride, real);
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
