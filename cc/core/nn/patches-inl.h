// Cuts the output of a convolution into patches, and copies what a patch reads. In the copy the
// padding is zeros, so the tile needs no special case at the border.
#if defined(TF_PLUGIN_CC_CORE_NN_PATCHES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_NN_PATCHES_INL_H_
#undef TF_PLUGIN_CC_CORE_NN_PATCHES_INL_H_
#else
#define TF_PLUGIN_CC_CORE_NN_PATCHES_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <vector>

#include "cc/core/nn/blocks-inl.h"
#include "cc/core/nn/window.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A batch of images, of which only some channels are used.
struct Channels {
  const float* data;  // At the first of them.
  int64_t count, stride;
};

struct Patch {
  int64_t pixels() const { return images.size() * rows.size() * columns.size(); }
  nn::Range images, rows, columns;
};

// Patches are parts of a row, whole rows, or whole images.
class PatchGrid {
 public:
  static constexpr int64_t kMostPixels = 256;

  explicit PatchGrid(const nn::Window& window)
      : batch_(window.batch), height_(window.down.outputs), width_(window.across.outputs) {
    columns_ = EvenStep(width_, kMostPixels);
    rows_ = EvenStep(height_, kMostPixels / columns_);
    images_ = EvenStep(batch_, rows_ < height_ ? 1 : kMostPixels / columns_ / rows_);
    if (columns_ < width_) rows_ = images_ = 1;
  }

  int64_t size() const { return hwy::DivCeil(batch_, images_) * Down() * Across(); }
  Patch largest() const { return {{0, images_}, {0, rows_}, {0, columns_}}; }

  Patch operator[](int64_t i) const {
    const auto part = [](int64_t index, int64_t step, int64_t size) {
      return nn::Range{index * step, std::min(size, (index + 1) * step)};
    };
    return {part(i / Across() / Down(), images_, batch_),
            part(i / Across() % Down(), rows_, height_), part(i % Across(), columns_, width_)};
  }

 private:
  int64_t Down() const { return hwy::DivCeil(height_, rows_); }
  int64_t Across() const { return hwy::DivCeil(width_, columns_); }

  const int64_t batch_, height_, width_;
  int64_t images_, rows_, columns_;
};

// The places along one axis of a copy. It holds the whole span that its outputs read or, if that
// is longer, as with a wide dilation, the inputs of each tap one after another.
struct CopiedAxis {
  CopiedAxis(const nn::Axis& axis, int64_t outputs) {
    const int64_t span = (outputs - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
    is_span = axis.taps > 0 && span <= axis.taps * outputs;
    output_step = is_span ? axis.stride : 1;
    tap_step = is_span ? axis.dilation : outputs;
    for (int64_t i = 0; i < (is_span ? span : axis.taps * outputs); ++i) {
      sources.push_back(is_span ? i : i / outputs * axis.dilation + i % outputs * axis.stride);
    }
  }

  bool is_span;
  int64_t output_step, tap_step;
  std::vector<int64_t> sources;  // From the first tap of the first output.
};

class PatchCopy {
 public:
  // `spread` leaves gaps between pixels, for a reader that takes one channel of many of them.
  PatchCopy(const nn::Window& window, const Patch& largest, Channels channels, bool spread)
      : window_(window),
        channels_(channels),
        down_(window.down, largest.rows.size()),
        across_(window.across, largest.columns.size()),
        pixel_(channels.count + (spread && channels.count % 64 == 0 ? 16 : 0)),
        row_(across_.sources.size() * pixel_),
        image_(down_.sources.size() * row_),
        data_(largest.images.size() * image_) {}

  const float* data() const { return data_.data(); }
  int64_t column_step() const { return across_.output_step * pixel_; }
  bool taps_adjoin() const { return across_.tap_step * pixel_ == channels_.count; }

  // Where the window of the first output of a row of the patch begins.
  int64_t RowStart(int64_t image, int64_t row) const {
    return image * image_ + row * down_.output_step * row_;
  }
  int64_t TapStart(int64_t tap) const {
    const int64_t taps = window_.across.taps;
    return tap / taps * down_.tap_step * row_ + tap % taps * across_.tap_step * pixel_;
  }

  void Fill(const Patch& patch) const {
    const nn::Axis &down = window_.down, &across = window_.across;
    const int64_t top = patch.rows.begin * down.stride - down.padding;
    const int64_t left = patch.columns.begin * across.stride - across.padding;
    float* to = data_.data();
    for (int64_t image = patch.images.begin; image < patch.images.end; ++image) {
      for (const int64_t source : down_.sources) {
        if (const int64_t y = top + source; y >= 0 && y < down.inputs) {
          const int64_t pixel = (image * down.inputs + y) * across.inputs;
          FillRow(channels_.data + pixel * channels_.stride, left, to);
        } else {
          std::fill_n(to, row_, 0.0f);
        }
        to += row_;
      }
    }
  }

 private:
  void FillRow(const float* from, int64_t left, float* to) const {
    const int64_t width = window_.across.inputs, size = across_.sources.size();
    const int64_t count = channels_.count, stride = channels_.stride;
    if (across_.is_span && pixel_ == count && stride == count) {
      const int64_t begin = std::clamp<int64_t>(-left, 0, size);
      const int64_t end = std::clamp(width - left, begin, size);
      std::fill_n(to, begin * count, 0.0f);
      if (begin < end) {
        std::copy_n(from + (left + begin) * count, (end - begin) * count, to + begin * count);
      }
      std::fill_n(to + end * count, (size - end) * count, 0.0f);
      return;
    }
    for (const int64_t source : across_.sources) {
      if (const int64_t x = left + source; x >= 0 && x < width) {
        const float* const pixel = from + x * stride;
        ForEachVector<float>(count, [=](auto v) HWY_ATTR { v.Store(v.Load(pixel), to); });
      } else {
        std::fill_n(to, count, 0.0f);
      }
      to += pixel_;
    }
  }

  const nn::Window window_;
  const Channels channels_;
  const CopiedAxis down_, across_;
  const int64_t pixel_, row_, image_;  // Strides.
  const Buffer<float> data_;
};

// A convolution, or one phase of its transpose.
struct Pass {
  nn::Window window() const { return {batch, down.axis, across.axis}; }
  int64_t taps() const { return down.axis.taps * across.axis.taps; }

  // The weights of one of the pass's taps.
  const float* Weights(int64_t y, int64_t x) const {
    const int64_t row = down.first_tap + y * down.tap_step;
    return filter + (row * filter_width + across.first_tap + x * across.tap_step) * tap_size;
  }

  float* Pixel(int64_t image, int64_t y, int64_t x) const {
    const int64_t row = image * height + down.first + y * down.spacing;
    return result + (row * width + across.first + x * across.spacing) * channels;
  }

  int64_t batch;
  nn::Sweep down, across;
  Channels source;
  const float* filter;
  int64_t filter_width, tap_size;
  bool transposed;
  float* result;
  int64_t height, width, channels;  // Of the result.
  nn::Finish finish;
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
