// Antialiased sampling of projected rows, and its gradient to the image.
#if defined(TF_PLUGIN_CC_CORE_IMAGE_ANTIALIAS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_IMAGE_ANTIALIAS_INL_H_
#undef TF_PLUGIN_CC_CORE_IMAGE_ANTIALIAS_INL_H_
#else
#define TF_PLUGIN_CC_CORE_IMAGE_ANTIALIAS_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "cc/core/image/cubic-inl.h"
#include "cc/core/image/footprint-inl.h"
#include "cc/core/image/pixel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Blends down each column and then across. Both sum changes from the middle tap, so that a flat
// region keeps its value.
template <class T>
class Antialiaser {
  using Real = Wide<T>;

 public:
  // `image` is not empty.
  Antialiaser(const SourceImage<T>& image, Interpolation interpolation)
      : image_(image), footprints_(image, interpolation) {}

  void SampleRow(const PositionRow& row, T* out) {
    const SourceImage<T> image = image_;  // A copy cannot alias the stores below.
    const int64_t channels = image.channels, size = row.length() * channels;
    const int64_t lookahead = row.Lookahead(image.row_stride(), channels);
    footprints_.ForEach(
        row,
        [&](int64_t x, const Footprint<Real>& down, const Footprint<Real>& across) HWY_ATTR {
          if constexpr (kHasVectors) {
            const int64_t corner = (down.first * image.width + across.first) * channels;
            const int64_t length = across.count * channels;
            if (HWY_LIKELY(down.Within(image.height) && across.Within(image.width) &&
                           corner + (down.count - 1) * image.row_stride() + length + kFloatLanes <=
                               image.size())) {
              PrefetchAt(image.pixels, corner + lookahead);
              BlendDown(image.pixels + corner, image.row_stride(), length, down);
              return BlendAcross(across, channels, size - x * channels, out + x * channels);
            }
          }
          BlendAnywhere(down, across, out + x * channels);
        },
        [&](int64_t x) HWY_ATTR { std::copy_n(image.fill, channels, out + x * channels); });
  }

 private:
  static constexpr bool kHasVectors = !std::is_same_v<T, int32_t> && !std::is_same_v<T, int64_t>;

  // Blends `length` elements of each row into `line_`.
  HWY_INLINE void BlendDown(const T* corner, int64_t row_stride, int64_t length,
                            const Footprint<Real>& down) {
    const hn::ScalableTag<Real> d;
    if (HWY_UNLIKELY(line_.size() < size_t(length + kFloatLanes))) {
      line_.resize(length + kFloatLanes);
    }
    for (int64_t i = 0; i < length; i += hn::Lanes(d)) {
      const auto middle = LoadWide(d, corner + down.count / 2 * row_stride + i);
      auto change = hn::Zero(d);
      for (int r = 0; r < down.count; ++r) {
        const auto value = LoadWide(d, corner + r * row_stride + i);
        change = hn::Add(change, hn::Mul(hn::Set(d, down.weight(r)), hn::Sub(value, middle)));
      }
      hn::StoreU(hn::Add(middle, change), d, line_.data() + i);
    }
  }

  // Spare lanes spill into the next pixels, up to `room` elements from `out`.
  HWY_INLINE void BlendAcross(const Footprint<Real>& across, int64_t channels, int64_t room,
                              T* out) const {
    const hn::CappedTag<Real, 4> d;
    const int64_t lanes = hn::Lanes(d);
    for (int64_t c = 0; c < channels; c += lanes) {
      const Real* line = line_.data() + c;
      const auto middle = hn::LoadU(d, line + across.count / 2 * channels);
      auto change = hn::Zero(d);
      for (int j = 0; j < across.count; ++j) {
        const auto value = hn::LoadU(d, line + j * channels);
        change = hn::Add(change, hn::Mul(hn::Set(d, across.weight(j)), hn::Sub(value, middle)));
      }
      const auto value = RoundAndSaturate<T>(d, hn::Add(middle, change), image_.rounding_bias);
      if (HWY_LIKELY(room - c >= lanes)) {
        StoreNarrow(value, d, out + c);
      } else {
        StoreNarrowN(value, d, out + c, room - c);
      }
    }
  }

  // The same sums, for taps that lie across an edge.
  HWY_NOINLINE void BlendAnywhere(const Footprint<Real>& down, const Footprint<Real>& across,
                                  T* out) {
    const int64_t* rows = footprints_.rows.Indices(down);
    const int64_t* columns = footprints_.columns.Indices(across);
    const int64_t middle_row = rows[down.count / 2], middle_column = columns[across.count / 2];
    for (int64_t c = 0; c < image_.channels; ++c) {
      const auto blend_down = [&](int64_t column) HWY_ATTR {
        const Real middle = Widen(image_.Pixel(middle_row, column)[c]);
        Real change = 0;
        for (int r = 0; r < down.count; ++r) {
          change += down.weight(r) * (Widen(image_.Pixel(rows[r], column)[c]) - middle);
        }
        return middle + change;
      };
      const Real middle = blend_down(middle_column);
      Real change = 0;
      for (int j = 0; j < across.count; ++j) {
        if (j != across.count / 2) change += across.weight(j) * (blend_down(columns[j]) - middle);
      }
      out[c] = ToPixel(middle + change, image_.Pixel(middle_row, middle_column)[c],
                       image_.rounding_bias);
    }
  }

  SourceImage<T> image_;
  Footprints<Real> footprints_;
  std::vector<Real> line_;
};

// Adds the gradient of all of one image's samples to its rows [begin, end) in `out`.
template <class Real>
void ScatterAntialiased(const SourceImage<Real>& image, Interpolation interpolation,
                        const Positions& positions, int64_t index, const Real* upstream,
                        int64_t begin, int64_t end, Real* out) {
  Footprints<Real> footprints(image, interpolation);
  const int64_t channels = image.channels;
  std::vector<Real> line;
  for (int64_t number = 0; number < positions.rows(); ++number) {
    const PositionRow row(positions, index, number);
    const auto scatter = [&](int64_t x, const Footprint<Real>& down,
                             const Footprint<Real>& across) HWY_ATTR {
      const Real* g = upstream + (row.first_point() + x) * channels;
      const int64_t length = across.count * channels;
      if (line.size() < size_t(length)) line.resize(length);
      Real* HWY_RESTRICT shares = line.data();
      for (int j = 0; j < across.count; ++j) {
        for (int64_t c = 0; c < channels; ++c) shares[j * channels + c] = across.weight(j) * g[c];
      }
      const int64_t* columns =
          across.Within(image.width) ? nullptr : footprints.columns.Indices(across);
      for (int r = 0; r < down.count; ++r) {
        const int64_t y = Extend(down.first + r, image.height, image.fill_mode);
        if (y < begin || y >= end) continue;
        const Real weight = down.weight(r);
        const auto add = [&](int64_t column, const Real* from, int64_t count) HWY_ATTR {
          Real* HWY_RESTRICT to = out + (y * image.width + column) * channels;
          for (int64_t i = 0; i < count; ++i) to[i] += weight * from[i];
        };
        if (columns == nullptr) add(across.first, shares, length);
        for (int j = 0; columns != nullptr && j < across.count; ++j) {
          if (columns[j] != kFillIndex) add(columns[j], shares + j * channels, channels);
        }
      }
    };
    footprints.ForEach(row, scatter, [](int64_t) {});
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
