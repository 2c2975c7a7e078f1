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

#include "cc/core/image/axis.h"
#include "cc/core/image/interpolate.h"
#include "cc/core/image/sampling.h"
#include "cc/core/simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// `anchor` is the pixel that the blend started from.
template <class T>
HWY_INLINE T ToPixel(Wide<T> blend, T anchor, float rounding_bias) {
  if constexpr (std::is_integral_v<T>) {
    return ToIntegerPixel(blend, anchor, rounding_bias);
  } else {
    return Narrow<T>(blend);
  }
}

template <class T>
HWY_INLINE void BlendPixel(const SourceImage<T>& image, const T* top_left, const T* top_right,
                           const T* bottom_left, const T* bottom_right, Wide<T> across,
                           Wide<T> down, T* out) {
  for (int64_t c = 0; c < image.channels; ++c) {
    const Wide<T> top = Interpolate(Widen(top_left[c]), Widen(top_right[c]), across);
    const Wide<T> bottom = Interpolate(Widen(bottom_left[c]), Widen(bottom_right[c]), across);
    out[c] = ToPixel(Interpolate(top, bottom, down), top_left[c], image.rounding_bias);
  }
}

template <class T>
HWY_INLINE void BlendCubic(const SourceImage<T>& image, double x, double y, T* out) {
  const auto rows = FindTaps<Wide<T>>(y, image.height, Interpolation::kBicubic, image.fill_mode);
  const auto columns = FindTaps<Wide<T>>(x, image.width, Interpolation::kBicubic, image.fill_mode);
  const T* pixels[4][4];
  for (int i = 0; i < 4; ++i) {
    for (int j = 0; j < 4; ++j) pixels[i][j] = image.Pixel(rows.index[i], columns.index[j]);
  }
  for (int64_t c = 0; c < image.channels; ++c) {
    Wide<T> across[4], down[4];
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < 4; ++j) across[j] = Widen(pixels[i][j][c]);
      down[i] = InterpolateCubic(across, columns);
    }
    out[c] = ToPixel(InterpolateCubic(down, rows), pixels[1][1][c], image.rounding_bias);
  }
}

// The image is not empty.
template <class T>
void SamplePixel(const SourceImage<T>& image, Interpolation interpolation, double x, double y,
                 T* out) {
  if (!std::isfinite(x) || !std::isfinite(y)) {
    std::copy_n(image.fill, image.channels, out);
  } else if (interpolation == Interpolation::kNearest) {
    std::copy_n(image.Pixel(NearestIndex(y, image.height, image.fill_mode),
                            NearestIndex(x, image.width, image.fill_mode)),
                image.channels, out);
  } else if (interpolation == Interpolation::kBicubic) {
    BlendCubic(image, x, y, out);
  } else {
    // Folded first, as the vector code does, so that both round alike.
    const auto find = [&](double position, int64_t size) HWY_ATTR {
      return FindTaps<Wide<T>>(Fold(position, size, image.fill_mode), size,
                               Interpolation::kBilinear, image.fill_mode);
    };
    const auto rows = find(y, image.height), columns = find(x, image.width);
    BlendPixel(image, image.Pixel(rows.index[0], columns.index[0]),
               image.Pixel(rows.index[0], columns.index[1]),
               image.Pixel(rows.index[1], columns.index[0]),
               image.Pixel(rows.index[1], columns.index[1]), columns.fraction, rows.fraction, out);
  }
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
