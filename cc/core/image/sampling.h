// How an image is read between and beyond its pixels. docs/image.md has the definitions.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_SAMPLING_H_
#define TF_PLUGIN_CC_CORE_IMAGE_SAMPLING_H_

#include <cstdint>

namespace tf_plugin {

enum class Interpolation { kNearest, kBilinear };
enum class FillMode { kConstant, kNearest, kReflect, kWrap };

// Coordinates are float32, which cannot tell pixels apart beyond this.
inline constexpr int64_t kMaxImageSide = int64_t{1} << 24;

// One dense image of [height, width, channels].
template <class T>
struct SourceImage {
  const T* pixels;
  int64_t height, width, channels;
  FillMode fill_mode;
  const T* fill;  // One value for each channel.

  int64_t row_stride() const { return width * channels; }
  int64_t size() const { return height * row_stride(); }
  // A negative index stands for the fill.
  const T* Pixel(int64_t row, int64_t column) const {
    return (row | column) < 0 ? fill : pixels + (row * width + column) * channels;
  }
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_SAMPLING_H_
