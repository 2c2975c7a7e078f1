// The kernel of the warp's forward pass.
#ifndef TF_PLUGIN_CC_CORE_CUDA_WARP_DEVICE_H_
#define TF_PLUGIN_CC_CORE_CUDA_WARP_DEVICE_H_

#include <cmath>
#include <type_traits>

#include "cc/core/cuda/tile-device.h"
#include "cc/core/image/interpolate.h"

namespace tf_plugin::cuda {

template <class Tile>
struct WarpKernel {
  using Arguments = WarpArguments;
  using T = typename Tile::Pixel;
  using Real = typename Tile::Real;
  using Footprint = typename Tile::Footprint;
  static constexpr int kTaps = Tile::kTaps;

  static TF_PLUGIN_INLINE void Run(const Arguments& arguments, Thread thread) {
    const Tile tile(arguments, thread);
    T* image = tile.InPoints(static_cast<T*>(arguments.output), tile.channels());
    const float rounding_bias = arguments.source.round_integers ? 0.5f : 0.0f;
#pragma unroll 1
    for (int step = 0; step < Tile::kPoints; ++step) {
      const auto point = tile.PointAt(step);
      if (!point.exists) return;
      T* out = image + point.number * tile.channels();
      const bool sampled =
          tile.template WithFootprint<true>(point, [&](const Footprint& footprint) {
            // Without branches, the loads of all channels are under way together.
            bool finite = true;
            tile.ForOwnChannels(
                [&](int c) { out[c] = Sample<false>(tile, footprint, c, rounding_bias, finite); });
            if (TF_PLUGIN_LIKELY(finite)) return;
            tile.ForOwnChannels(
                [&](int c) { out[c] = Sample<true>(tile, footprint, c, rounding_bias, finite); });
          });
      if (!sampled) tile.ForOwnChannels([&](int c) { out[c] = tile.Fill(c); });
    }
  }

  // Clears `finite` where a bilinear blend must be made again, with care for infinities and NaN.
  template <bool kCareful>
  static TF_PLUGIN_INLINE T Sample(const Tile& tile, const Footprint& footprint, int channel,
                                   float rounding_bias, bool& finite) {
    T pixels[kTaps][kTaps];
    Tile::ForEachTap(
        [&](int i, int j) { pixels[i][j] = tile.Read(footprint.offsets[i][j], channel); });
    if constexpr (kTaps == 1) {
      return pixels[0][0];
    } else {
      Real lines[kTaps];
#pragma unroll
      for (int i = 0; i < kTaps; ++i) lines[i] = Blend<kCareful>(pixels[i], footprint.columns);
      const Real blend = Blend<kCareful>(lines, footprint.rows);
      if constexpr (std::is_integral_v<T>) {
        return ToIntegerPixel(blend, pixels[kTaps / 2 - 1][kTaps / 2 - 1], rounding_bias);
      } else {
        if (kTaps == 2) finite &= std::isfinite(blend);
        return Narrow<T>(blend);
      }
    }
  }

  template <bool kCareful, class U>
  static TF_PLUGIN_INLINE Real Blend(const U (&values)[kTaps], const Taps<Real>& taps) {
    if constexpr (kTaps == 2) {
      const Real a = Widen(values[0]), b = Widen(values[1]);
      return kCareful ? Interpolate(a, b, taps.fraction) : a + taps.fraction * (b - a);
    } else {
      const Real wide[] = {Widen(values[0]), Widen(values[1]), Widen(values[2]), Widen(values[3])};
      return InterpolateCubic(wide, taps);
    }
  }
};

}  // namespace tf_plugin::cuda

#endif  // TF_PLUGIN_CC_CORE_CUDA_WARP_DEVICE_H_
