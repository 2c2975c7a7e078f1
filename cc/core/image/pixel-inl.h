// Samples one pixel at a time, for any coordinate, value and image size. The vector code leaves
// its hard cases to this, and otherwise gives the same bits.
#if defined(TF_PLUGIN_CC_CORE_IMAGE_PIXEL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_IMAGE_PIXEL_INL_H_
#undef TF_PLUGIN_CC_CORE_IMAGE_PIXEL_INL_H_
#else
#define TF_PLUGIN_CC_CORE_IMAGE_PIXEL_INL_H_
#endif

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "cc/core/image/sampling.h"
#include "cc/core/simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

inline constexpr int64_t kFillIndex = -1;

// The exact remainder, with the sign of `position`.
HWY_INLINE double Remainder(double position, double period) {
  return std::abs(position) < period ? position : std::fmod(position, period);
}

// Moves a finite position onto [0, size - 1] for the nearest and reflect modes, without rounding.
HWY_INLINE double Fold(double position, int64_t size, FillMode mode) {
  if (mode == FillMode::kReflect) {
    position = Remainder(position, 2.0 * size);
    if (position < 0) position = -1 - position;
    position = std::min(position, 2.0 * size - 1 - position);
  }
  return std::clamp(position, 0.0, size - 1.0);
}

// The pixel nearest to `position` along an axis that is not empty, or kFillIndex.
HWY_INLINE int64_t NearestIndex(float position, int64_t size, FillMode mode) {
  if (!std::isfinite(position)) return kFillIndex;
  if (mode == FillMode::kConstant) {
    return position > -0.5 && position < size - 0.5 ? static_cast<int64_t>(position + 0.5)
                                                    : kFillIndex;
  }
  if (mode != FillMode::kWrap) return static_cast<int64_t>(Fold(position, size, mode) + 0.5);
  // The sum is rounded to float32, so that ties fall as they do in the stock op.
  float wrapped = static_cast<float>(Remainder(position, size));
  if (wrapped < 0) wrapped += static_cast<float>(size);
  const int64_t index = static_cast<int64_t>(wrapped + 0.5);
  return index == size ? 0 : index;
}

// The pixels on either side of a position. At a whole pixel both are that pixel.
struct Neighbours {
  int64_t low, high;
  double fraction;
};

// `position` is finite and the axis is not empty.
HWY_INLINE Neighbours FindNeighbours(double position, int64_t size, FillMode mode) {
  if (mode == FillMode::kConstant) {
    if (position <= -1 || position >= size) return {kFillIndex, kFillIndex, 0};
  } else {
    position = mode == FillMode::kWrap ? Remainder(position, size) : Fold(position, size, mode);
  }
  int64_t low = static_cast<int64_t>(position);
  low -= position < low;
  const double fraction = position - low;
  if (mode == FillMode::kWrap && low < 0) low += size;
  int64_t high = low + (fraction > 0);
  if (high == size) high = mode == FillMode::kWrap ? 0 : kFillIndex;
  return {low, high, fraction};
}

// This form is exact where a equals b, so flat regions keep their value.
template <class Real>
HWY_INLINE Real Interpolate(Real a, Real b, Real fraction) {
  const Real blend = a + fraction * (b - a);
  if (HWY_LIKELY(std::isfinite(blend))) return blend;
  if (fraction == 0) return a;
  const bool overflowed = std::isfinite(a) && std::isfinite(b);
  return overflowed ? (1 - fraction) * a + fraction * b : a + b;
}

template <class T>
HWY_INLINE void BlendPixel(const T* top_left, const T* top_right, const T* bottom_left,
                           const T* bottom_right, Wide<T> across, Wide<T> down, int64_t channels,
                           T* out) {
  for (int64_t c = 0; c < channels; ++c) {
    const Wide<T> top = Interpolate(Widen(top_left[c]), Widen(top_right[c]), across);
    const Wide<T> bottom = Interpolate(Widen(bottom_left[c]), Widen(bottom_right[c]), across);
    const Wide<T> blend = Interpolate(top, bottom, down);
    if constexpr (std::is_same_v<T, int64_t>) {
      // Beyond 2^53 float64 rounds, possibly out of range. The neighbours bound the true value.
      const auto [least, most] =
          std::minmax({top_left[c], top_right[c], bottom_left[c], bottom_right[c]});
      out[c] = blend <= Widen(least) ? least : blend >= Widen(most) ? most : Narrow<T>(blend);
    } else {
      out[c] = Narrow<T>(blend);
    }
  }
}

template <class T>
void SamplePixel(const SourceImage<T>& image, Interpolation interpolation, float x, float y,
                 T* out) {
  if (!std::isfinite(x) || !std::isfinite(y)) {
    std::copy_n(image.fill, image.channels, out);
  } else if (interpolation == Interpolation::kNearest) {
    std::copy_n(image.Pixel(NearestIndex(y, image.height, image.fill_mode),
                            NearestIndex(x, image.width, image.fill_mode)),
                image.channels, out);
  } else {
    const Neighbours rows = FindNeighbours(y, image.height, image.fill_mode);
    const Neighbours columns = FindNeighbours(x, image.width, image.fill_mode);
    BlendPixel(image.Pixel(rows.low, columns.low), image.Pixel(rows.low, columns.high),
               image.Pixel(rows.high, columns.low), image.Pixel(rows.high, columns.high),
               columns.fraction, rows.fraction, image.channels, out);
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
