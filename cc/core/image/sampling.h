// How an image is read between and beyond its pixels. docs/image.md has the definitions.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_SAMPLING_H_
#define TF_PLUGIN_CC_CORE_IMAGE_SAMPLING_H_

#include <cstdint>

#include "cc/core/runtime/element_type.h"

namespace tf_plugin {

enum class Interpolation { kNearest, kBilinear, kBicubic };
enum class FillMode { kConstant, kNearest, kReflect, kWrap, kMirror };

// Coordinates are float32, which cannot tell pixels apart beyond this.
inline constexpr int64_t kMaxImageSide = int64_t{1} << 24;

// One dense image of [height, width, channels].
template <class T>
struct SourceImage {
  const T* pixels;
  int64_t height, width, channels;
  FillMode fill_mode;
  const T* fill;        // One value for each channel.
  float rounding_bias;  // Added away from zero before an integer result is truncated.

  int64_t row_stride() const { return width * channels; }
  int64_t size() const { return height * row_stride(); }
  // A negative index stands for the fill.
  const T* Pixel(int64_t row, int64_t column) const {
    return (row | column) < 0 ? fill : pixels + (row * width + column) * channels;
  }
};

// Images of one shape, and how to sample them. A side may be zero, and at most kMaxImageSide.
struct SourceBatch {
  ElementType type;    // Of `pixels` and `fill`.
  const void* pixels;  // [batch, height, width, channels]
  int64_t height, width, channels;
  Interpolation interpolation;
  FillMode fill_mode;
  const void* fill;     // One value for each channel.
  int64_t fill_stride;  // `channels`, or 0 where one fill serves the batch.
  bool round_integers;

  template <class T>
  SourceImage<T> Image(int64_t index) const {
    return {static_cast<const T*>(pixels) + index * height * width * channels,
            height,
            width,
            channels,
            fill_mode,
            static_cast<const T*>(fill) + index * fill_stride,
            round_integers ? 0.5f : 0.0f};
  }
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_SAMPLING_H_
