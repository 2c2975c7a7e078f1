// One thread's view of a warp: its points, where they fall in the image, and the pixels there.
#ifndef TF_PLUGIN_CC_CORE_CUDA_TILE_DEVICE_H_
#define TF_PLUGIN_CC_CORE_CUDA_TILE_DEVICE_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "cc/core/cuda/numbers-device.h"
#include "cc/core/cuda/warp_arguments.h"
#include "cc/core/image/axis.h"

namespace tf_plugin::cuda {

// The template's arguments are what a kernel is compiled for. `Offset` can count the elements of
// one image, and `kChannels` is 0 where the number is known only at run time.
template <class T, class Offset, bool kListed, Interpolation kInterpolation, FillMode kFillMode,
          int kChannels, int kPixelThreads, int kStepWidth, int kSteps>
class Tile {
 public:
  using Pixel = T;
  using Real = Wide<T>;
  using Index = Offset;
  using Coordinate = std::conditional_t<kListed && std::is_same_v<T, double>, double, float>;
  static constexpr int kThreadsPerPixel = kPixelThreads, kPoints = kSteps;
  static constexpr int kTaps = kInterpolation == Interpolation::kNearest    ? 1
                               : kInterpolation == Interpolation::kBilinear ? 2
                                                                            : 4;

  struct Point {
    bool exists;  // A tile may reach beyond the output.
    Offset column;
    Offset number;  // Among the image's points.
    Coordinate x, y;
    float divisor;  // Of a projected point.
  };

  // The pixels that one point reads.
  struct Footprint {
    Taps<Real> rows, columns;
    Offset offsets[kTaps][kTaps];  // Of each pixel's first channel, or negative for the fill.
  };

  TF_PLUGIN_INLINE Tile(const WarpArguments& arguments, Thread thread)
      : arguments_(arguments), first_channel_(thread.index % kPixelThreads) {
    constexpr Tiling kTiling = {kPixelThreads, kStepWidth, kSteps};
    const uint32_t tiles = arguments.tiles_across * arguments.tiles_down;
    const uint32_t place = thread.index / kPixelThreads;
    image_ = thread.block / tiles;
    number_ = thread.block - image_ * tiles;
    const uint32_t down = number_ / arguments.tiles_across;
    const uint32_t across = number_ - down * arguments.tiles_across;
    row_ = static_cast<Offset>(down) * kTiling.height() + place / kStepWidth;
    first_column_ = static_cast<Offset>(across) * kTiling.width() + place % kStepWidth;
    pixels_ = InImages(static_cast<const T*>(source().pixels));
    fill_ = static_cast<const T*>(source().fill) + image_ * source().fill_stride;
    if constexpr (!kListed) {
      const Positions& positions = arguments.positions;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        transform_[i] = __ldg(positions.transforms + image_ * positions.transform_stride + i);
      }
    }
  }

  TF_PLUGIN_INLINE uint32_t image() const { return image_; }
  TF_PLUGIN_INLINE uint32_t number() const { return number_; }  // Among the image's tiles.
  TF_PLUGIN_INLINE Offset row() const { return row_; }
  TF_PLUGIN_INLINE int channels() const { return kChannels ? kChannels : source().channels; }

  // Where this image starts in a batch shaped like the images, and in one with `entries` a point.
  template <class U>
  TF_PLUGIN_INLINE U* InImages(U* batch) const {
    return batch + image_ * (source().height * source().width * channels());
  }
  template <class U>
  TF_PLUGIN_INLINE U* InPoints(U* batch, int entries) const {
    return batch + image_ * (arguments_.positions.points * entries);
  }

  template <class Visit>
  TF_PLUGIN_INLINE void ForOwnChannels(const Visit& visit) const {
    if constexpr (kChannels == 0) {
      for (int c = first_channel_; c < channels(); c += kPixelThreads) visit(c);
    } else {
#pragma unroll
      for (int c = 0; c < kChannels; c += kPixelThreads) {
        if (c + first_channel_ < kChannels) visit(c + first_channel_);
      }
    }
  }

  // The thread's point in one of the tile's patches.
  TF_PLUGIN_INLINE Point PointAt(int step) const {
    const Offset column = first_column_ + step * kStepWidth, columns = arguments_.columns;
    Point point = {row_ < static_cast<Offset>(arguments_.rows) && column < columns, column};
    if (!point.exists) return point;
    point.number = row_ * columns + column;
    if constexpr (kListed) {
      const auto* xy = static_cast<const Coordinate*>(arguments_.positions.coordinates);
      xy = InPoints(xy, 2) + 2 * point.number;
      point.x = xy[0];
      point.y = xy[1];
    } else {
      // The order of operations is the CPU kernel's, which decides the nearest pixel at ties.
      const float (&t)[8] = transform_;
      const float x = column, y = row_;
      point.x = (t[0] * x + t[1] * y) + t[2];
      point.y = (t[3] * x + t[4] * y) + t[5];
      point.divisor = 1;
      if (t[6] != 0 || t[7] != 0) {
        point.divisor = (t[6] * x + t[7] * y) + 1;
        point.x /= point.divisor;
        point.y /= point.divisor;
      }
    }
    return point;
  }

  // Calls `use(footprint)` and returns true, unless the point shows nothing but the fill. With
  // `kFolded`, a bilinear position is first moved into the image, as the CPU's forward pass does.
  template <bool kFolded = false, class Use>
  TF_PLUGIN_INLINE bool WithFootprint(const Point& point, const Use& use) const {
    const int height = source().height, width = source().width;
    if (TF_PLUGIN_LIKELY(IsInterior(point.x, width) && IsInterior(point.y, height))) {
      Footprint footprint = {InteriorTaps(point.y), InteriorTaps(point.x)};
      const Offset first = OffsetOf(footprint.rows.index[0], footprint.columns.index[0]);
      ForEachTap([&](int i, int j) {
        footprint.offsets[i][j] = first + OffsetOf(i, j);
        __builtin_assume(footprint.offsets[i][j] >= 0);  // Drops the tests for the fill.
      });
      use(footprint);
      return true;
    }
    if (ShowsOnlyFill(point)) return false;
    const auto taps = [](double position, int size) {
      if (kFolded && kTaps == 2) position = Fold(position, size, kFillMode);
      return FindTaps<Real>(position, size, kInterpolation, kFillMode);
    };
    Footprint footprint = {taps(point.y, height), taps(point.x, width)};
    ForEachTap([&](int i, int j) {
      const Offset row = footprint.rows.index[i], column = footprint.columns.index[j];
      const bool outside = kFillMode == FillMode::kConstant && (row | column) < 0;
      footprint.offsets[i][j] = outside ? -1 : OffsetOf(row, column);
    });
    use(footprint);
    return true;
  }

  template <class Visit>
  static TF_PLUGIN_INLINE void ForEachTap(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < kTaps; ++i) {
#pragma unroll
      for (int j = 0; j < kTaps; ++j) visit(i, j);
    }
  }

  TF_PLUGIN_INLINE T Fill(int channel) const {
    return ReadOnly(fill_ + channel * arguments_.fill_step);
  }

  TF_PLUGIN_INLINE T Read(Offset offset, int channel) const {
    if (kFillMode != FillMode::kConstant) return ReadOnly(pixels_ + offset + channel);
    // Selecting between two values takes fewer instructions than between two addresses.
    const T pixel = ReadOnly(pixels_ + std::max<Offset>(offset, 0) + channel);
    const T fill = Fill(channel);
    return offset < 0 ? fill : pixel;
  }

 private:
  TF_PLUGIN_INLINE const SourceBatch& source() const { return arguments_.source; }

  TF_PLUGIN_INLINE Offset OffsetOf(Offset row, Offset column) const {
    return (row * static_cast<Offset>(source().width) + column) * channels();
  }

  // Whether every tap lies within the axis. Such points need no float64, which many GPUs do slowly.
  static TF_PLUGIN_INLINE bool IsInterior(Coordinate position, int size) {
    constexpr int kMargin = kTaps == 4;
    return position >= kMargin && position < size - 1 - kMargin;
  }

  static TF_PLUGIN_INLINE Taps<Real> InteriorTaps(Coordinate position) {
    const int whole = static_cast<int>(position);
    const Coordinate fraction = position - whole;
    if constexpr (kTaps == 1) {
      return {1, 0, {whole + (fraction >= 0.5f)}, {1}, {0}};
    } else {
      return TapsAround<Real>(whole, fraction, kInterpolation);
    }
  }

  TF_PLUGIN_INLINE bool ShowsOnlyFill(const Point& point) const {
    const int height = source().height, width = source().width;
    if (height == 0 || width == 0) return true;
    if (kFillMode != FillMode::kConstant) return !std::isfinite(point.x) || !std::isfinite(point.y);
    constexpr int kReach = kTaps == 4 ? 2 : 1;
    return !(point.x >= -kReach && point.x <= width + kReach - 1 && point.y >= -kReach &&
             point.y <= height + kReach - 1);
  }

  const WarpArguments& arguments_;
  const int first_channel_;
  uint32_t image_, number_;
  Offset row_, first_column_;
  const T *pixels_, *fill_;
  float transform_[8];
};

}  // namespace tf_plugin::cuda

#endif  // TF_PLUGIN_CC_CORE_CUDA_TILE_DEVICE_H_
