// The pixels that a filter reads for each output, in images of [batch, height, width, channels].
#ifndef TF_PLUGIN_CC_CORE_IMAGE_FILTER_WINDOW_H_
#define TF_PLUGIN_CC_CORE_IMAGE_FILTER_WINDOW_H_

#include <cstdint>

namespace tf_plugin {

// As in tf.pad: kSymmetric repeats the pixel at the edge, and kReflect does not.
enum class Padding { kConstant, kReflect, kSymmetric };

struct FilterAxis {
  // An even number of taps reaches further after its pixel than before it.
  int64_t before() const { return (taps - 1) / 2; }
  int64_t after() const { return taps / 2; }

  // The padding is one mirror image at most.
  bool Fits(Padding padding) const {
    return padding == Padding::kConstant || after() <= size - (padding == Padding::kReflect);
  }

  // The pixel that is read at `position`, or -1 for the fill.
  int64_t Source(int64_t position, Padding padding) const {
    if (position >= 0 && position < size) return position;
    if (padding == Padding::kConstant) return -1;
    const int64_t skipped = padding == Padding::kReflect;
    return position < 0 ? skipped - 1 - position : 2 * size - 1 - skipped - position;
  }

  int64_t size, taps;
};

// No size is zero, and both axes fit the padding.
struct FilterWindow {
  int64_t row_size() const { return across.size * channels; }

  FilterAxis down, across;
  int64_t channels;
  Padding padding;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_FILTER_WINDOW_H_
