// Antialiased sampling of projected rows, and its gradient to the image.
#if defined(TF_PLUGIN_CC_CORE_IMAGE_ANTIALIAS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_IMAGE_ANTIALIAS_INL_H_
#undef TF_PLUGIN_CC_CORE_IMAGE_ANTIALIAS_INL_H_
#else
#define TF_PLUGIN_CC_CORE_IMAGE_ANTIALIAS_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#include "cc/core/image/cubic-inl.h"
#include "cc/core/image/footprint-inl.h"
#include "cc/core/image/pixel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Blends down each column and then across. Both sum changes from the first tap, so that a flat
// region keeps its value. Every way of blending gives the same bits.
template <class T>
class Antialiaser {
  using Real = Wide<T>;

 public:
  // `image` is not empty.
  Antialiaser(const SourceImage<T>& image, Interpolation interpolation)
      : image_(image), footprints_(image, interpolation) {}

  void SampleRow(const PositionRow& row, T* out) {
    if constexpr (std::is_same_v<T, uint8_t> || std::is_same_v<T, float>) {
      switch (CanPlan(image_) ? image_.channels : 0) {
        case 1:
          return SampleByPixel<1>(row, out);
        case 2:
          return SampleByPixel<2>(row, out);
        case 3:
          return SampleByPixel<3>(row, out);
        case 4:
          return SampleByPixel<4>(row, out);
      }
    }
    SampleByChannel(row, out);
  }

 private:
  static constexpr bool kHasVectors = !std::is_same_v<T, int32_t> && !std::is_same_v<T, int64_t>;

  // Pixels in the lanes.
  template <int kChannels>
  void SampleByPixel(const PositionRow& row, T* out) {
    const int64_t lookahead = row.Lookahead(image_.row_stride(), kChannels);
    footprints_.ForEach(
        row,
        [&](int64_t first, int count, const SpanCoordinates<float>& at) HWY_ATTR {
          HWY_ALIGN T blended[4 * kSpan];
          uint64_t done = 0;
          for (int i = 0; i < count; i += kFloatLanes) {
            done |= BlendVector<kChannels>(at, i, lookahead, blended + i * kChannels) << i;
          }
          std::memcpy(out + first * kChannels, blended, count * kChannels * sizeof(T));
          return done;
        },
        [&](int64_t x, const Footprint<Real>& down, const Footprint<Real>& across)
            HWY_ATTR { BlendAnywhere<kChannels>(down, across, out + x * kChannels); },
        [&](int64_t x) HWY_ATTR { std::copy_n(image_.fill, kChannels, out + x * kChannels); });
  }

  // Returns the set of lanes whose taps are all within the image, and whose result is finite.
  template <int kChannels>
  HWY_INLINE uint64_t BlendVector(const SpanCoordinates<float>& at, int i, int64_t lookahead,
                                  T* out) const {
    const Floats d;
    const Offsets di;
    const AxisFootprints<float>&rows = footprints_.rows, &columns = footprints_.columns;
    const int height = rows.MostTaps(i), width = columns.MostTaps(i);
    const int64_t stride = image_.row_stride();
    const int64_t last = image_.size() - (height - 1) * stride - (width - 1) / 4 * 4 * kChannels -
                         CubicReach(kChannels);
    if (last < 0) return 0;
    const auto x = columns.FirstTaps(i), y = rows.FirstTaps(i);
    auto regular = hn::And(hn::Le(x, hn::Set(d, image_.width - width)),
                           hn::Le(y, hn::Set(d, image_.height - height)));
    regular = hn::And(regular, hn::Ge(hn::Min(x, y), hn::Zero(d)));
    regular = hn::And(regular, hn::IsFinite(hn::Add(hn::Load(d, at.x + i), hn::Load(d, at.y + i))));
    const auto corner = hn::Add(hn::Mul(hn::ConvertTo(di, y), hn::Set(di, stride)),
                                hn::Mul(hn::ConvertTo(di, x), hn::Set(di, kChannels)));
    regular = hn::And(regular, hn::RebindMask(d, hn::Le(corner, hn::Set(di, last))));
    if (hn::AllFalse(d, regular)) return 0;
    HWY_ALIGN int32_t offsets[kFloatLanes];
    hn::Store(hn::IfThenElseZero(hn::RebindMask(di, regular), corner), di, offsets);
    for (int j = 0; j < kFloatLanes; j += 2) PrefetchAt(image_.pixels, offsets[j] + lookahead);

    hn::Vec<Floats> first[kChannels], values[kChannels];
    for (int c = 0; c < kChannels; ++c) first[c] = values[c] = hn::Zero(d);
    // Takes taken columns from `left` on.
    const auto add_columns = [&](int left, auto taken) HWY_ATTR {
      constexpr int kTaken = decltype(taken)::value * kChannels;
      const T* pixels = image_.pixels + left * kChannels;
      hn::Vec<Floats> top[4 * kChannels], change[4 * kChannels];
      const NeighbourRow<T, kChannels> top_row(pixels, offsets);
      HWY_UNROLL(16)
      for (int e = 0; e < kTaken; ++e) {
        top[e] = top_row.At(e / kChannels, e % kChannels);
        change[e] = hn::Zero(d);
      }
      for (int r = 1; r < height; ++r) {
        const NeighbourRow<T, kChannels> row(pixels + r * stride, offsets);
        const auto weight = rows.Weights(i, r);
        HWY_UNROLL(16)
        for (int e = 0; e < kTaken; ++e) {
          const auto value = row.At(e / kChannels, e % kChannels);
          change[e] = hn::Add(change[e], hn::Mul(weight, hn::Sub(value, top[e])));
        }
      }
      HWY_UNROLL(16)
      for (int e = 0; e < kTaken; ++e) {
        const int j = left + e / kChannels, c = e % kChannels;
        if (j >= width) break;
        const auto column = hn::Add(top[e], change[e]);
        if (j == 0) first[c] = column;
        values[c] = hn::Add(values[c], hn::Mul(columns.Weights(i, j), hn::Sub(column, first[c])));
      }
    };
    for (int left = 0; left < width; left += 4) {
      if (width - left > 2) {
        add_columns(left, std::integral_constant<int, 4>());
      } else {
        add_columns(left, std::integral_constant<int, 2>());
      }
    }
    for (int c = 0; c < kChannels; ++c) {
      values[c] = RoundAndSaturate<T>(d, hn::Add(first[c], values[c]), image_.rounding_bias);
      if constexpr (std::is_same_v<T, float>) regular = hn::And(regular, hn::IsFinite(values[c]));
    }
    StorePixels(values, out);
    return hn::BitsFromMask(d, regular);
  }

  // One pixel at a time, with the elements of a row of taps in the lanes.
  void SampleByChannel(const PositionRow& row, T* out) {
    const SourceImage<T> image = image_;  // A copy cannot alias the stores below.
    const int64_t channels = image.channels, size = row.length() * channels;
    footprints_.ForEach(
        row, [](int64_t, int, const auto&) { return uint64_t{0}; },
        [&](int64_t x, const Footprint<Real>& down, const Footprint<Real>& across) HWY_ATTR {
          if constexpr (kHasVectors) {
            const int64_t corner = (down.first * image.width + across.first) * channels;
            const int64_t length = across.count * channels;
            if (HWY_LIKELY(down.Within(image.height) && across.Within(image.width) &&
                           corner + (down.count - 1) * image.row_stride() + length + kFloatLanes <=
                               image.size())) {
              BlendDown(image.pixels + corner, image.row_stride(), length, down);
              return BlendAcross(across, channels, size - x * channels, out + x * channels);
            }
          }
          BlendAnywhere<1>(down, across, out + x * channels);
        },
        [&](int64_t x) HWY_ATTR { std::copy_n(image.fill, channels, out + x * channels); });
  }

  // Blends `length` elements of each row into `line_`.
  HWY_INLINE void BlendDown(const T* corner, int64_t row_stride, int64_t length,
                            const Footprint<Real>& down) {
    const hn::ScalableTag<Real> d;
    if (HWY_UNLIKELY(line_.size() < size_t(length + kFloatLanes))) {
      line_.resize(length + kFloatLanes);
    }
    for (int64_t i = 0; i < length; i += hn::Lanes(d)) {
      const auto first = LoadWide(d, corner + i);
      auto change = hn::Zero(d);
      for (int r = 1; r < down.count; ++r) {
        const auto value = LoadWide(d, corner + r * row_stride + i);
        change = hn::Add(change, hn::Mul(hn::Set(d, down.weight(r)), hn::Sub(value, first)));
      }
      hn::StoreU(hn::Add(first, change), d, line_.data() + i);
    }
  }

  // Spare lanes spill into the next pixels, up to `room` elements from `out`.
  HWY_INLINE void BlendAcross(const Footprint<Real>& across, int64_t channels, int64_t room,
                              T* out) const {
    const hn::CappedTag<Real, 4> d;
    const int64_t lanes = hn::Lanes(d);
    for (int64_t c = 0; c < channels; c += lanes) {
      const Real* line = line_.data() + c;
      const auto first = hn::LoadU(d, line);
      auto change = hn::Zero(d);
      for (int j = 0; j < across.count; ++j) {
        const auto value = hn::LoadU(d, line + j * channels);
        change = hn::Add(change, hn::Mul(hn::Set(d, across.weight(j)), hn::Sub(value, first)));
      }
      const auto value = RoundAndSaturate<T>(d, hn::Add(first, change), image_.rounding_bias);
      if (HWY_LIKELY(room - c >= lanes)) {
        StoreNarrow(value, d, out + c);
      } else {
        StoreNarrowN(value, d, out + c, room - c);
      }
    }
  }

  // The same sums, for taps that may lie across an edge. Channels are taken kGroup at a time.
  template <int kGroup>
  HWY_NOINLINE void BlendAnywhere(const Footprint<Real>& down, const Footprint<Real>& across,
                                  T* out) {
    const SourceImage<T> image = image_;
    const int64_t* rows = footprints_.rows.Indices(down);
    const int64_t* columns = footprints_.columns.Indices(across);
    for (int64_t start = 0; start < image.channels; start += kGroup) {
      Real first[kGroup] = {}, sum[kGroup] = {};
      for (int j = 0; j < across.count; ++j) {
        const T* top = image.Pixel(rows[0], columns[j]) + start;
        Real change[kGroup] = {};
        for (int r = 1; r < down.count; ++r) {
          const T* pixel = image.Pixel(rows[r], columns[j]) + start;
          for (int c = 0; c < kGroup; ++c) {
            change[c] += down.weight(r) * (Widen(pixel[c]) - Widen(top[c]));
          }
        }
        for (int c = 0; c < kGroup; ++c) {
          const Real column = Widen(top[c]) + change[c];
          if (j == 0) first[c] = column;
          sum[c] += across.weight(j) * (column - first[c]);
        }
      }
      const T* anchor = image.Pixel(rows[0], columns[0]) + start;
      for (int c = 0; c < kGroup; ++c) {
        out[start + c] = ToPixel(first[c] + sum[c], anchor[c], image.rounding_bias);
      }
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
    const auto take_none = [](int64_t, int, const auto&) { return uint64_t{0}; };
    footprints.ForEach(row, take_none, scatter, [](int64_t) {});
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
