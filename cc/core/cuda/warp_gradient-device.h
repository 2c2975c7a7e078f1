// The kernels of the warp's gradients, for float32 and float64.
#ifndef TF_PLUGIN_CC_CORE_CUDA_WARP_GRADIENT_DEVICE_H_
#define TF_PLUGIN_CC_CORE_CUDA_WARP_GRADIENT_DEVICE_H_

#include <cmath>

#include "cc/core/cuda/tile-device.h"

namespace tf_plugin::cuda {

// The first of each `kThreads` neighbouring threads gets their sum. The whole group must call it.
template <int kThreads, class Real>
TF_PLUGIN_INLINE Real SumOverThreads(Real value) {
#pragma unroll
  for (int distance = kThreads / 2; distance > 0; distance /= 2) {
    value += __shfl_down_sync(0xFFFFFFFFu, value, distance);
  }
  return value;
}

template <class Tile>
struct GradientKernel {
  using Arguments = WarpArguments;
  using Real = typename Tile::Real;
  using Point = typename Tile::Point;
  using Footprint = typename Tile::Footprint;

  struct Slopes {
    Real by_x, by_y;
  };

  static TF_PLUGIN_INLINE const Real* Upstream(const Arguments& arguments, const Tile& tile,
                                               const Point& point) {
    return tile.InPoints(static_cast<const Real*>(arguments.upstream), tile.channels()) +
           point.number * tile.channels();
  }

  // What the thread's channels add to the derivatives by the point's coordinates.
  static TF_PLUGIN_INLINE Slopes SlopesAt(const Arguments& arguments, const Tile& tile,
                                          const Point& point) {
    Slopes slopes = {};
    if (!point.exists) return slopes;
    const Real* upstream = Upstream(arguments, tile, point);
    tile.WithFootprint(point, [&](const Footprint& footprint) {
      // Slopes sum to zero, so differences from any one pixel serve, and are exact where it is
      // flat.
      const auto anchor = footprint.offsets[0][0];
      Real changes[Tile::kTaps][Tile::kTaps] = {};
      tile.ForOwnChannels([&](int c) {
        const Real g = ReadOnly(upstream + c), base = tile.Read(anchor, c);
        Tile::ForEachTap([&](int i, int j) {
          changes[i][j] = std::fma(g, tile.Read(footprint.offsets[i][j], c) - base, changes[i][j]);
        });
      });
      const auto &rows = footprint.rows, &columns = footprint.columns;
      Tile::ForEachTap([&](int i, int j) {
        if (footprint.offsets[i][j] == anchor) return;
        slopes.by_x = std::fma(rows.weight[i] * columns.slope[j], changes[i][j], slopes.by_x);
        slopes.by_y = std::fma(rows.slope[i] * columns.weight[j], changes[i][j], slopes.by_y);
      });
    });
    return slopes;
  }

  // Writes the group's share of one of its image's `entries` sums. SumKernel adds the shares up.
  static TF_PLUGIN_INLINE void WriteShare(const Arguments& arguments, const Tile& tile,
                                          Thread thread, int entry, int entries, Real value) {
    value = SumOverThreads<kGroupThreads>(value);
    if (thread.index % kGroupThreads != 0) return;
    const int64_t tiles = arguments.tiles_across * arguments.tiles_down;
    const int64_t block = (int64_t{tile.image()} * entries + entry) * tiles + tile.number();
    static_cast<double*>(arguments.output)[block * kBlockGroups + thread.index / kGroupThreads] =
        value;
  }
};

// Adds to an output that starts at zero. The order of the additions varies from run to run.
template <class Tile>
struct ImageGradientKernel : GradientKernel<Tile> {
  using Real = typename Tile::Real;

  static TF_PLUGIN_INLINE void Run(const WarpArguments& arguments, Thread thread) {
    const Tile tile(arguments, thread);
    Real* image = tile.InImages(static_cast<Real*>(arguments.output));
#pragma unroll 1
    for (int step = 0; step < Tile::kPoints; ++step) {
      const auto point = tile.PointAt(step);
      if (!point.exists) return;
      const Real* upstream = GradientKernel<Tile>::Upstream(arguments, tile, point);
      tile.WithFootprint(point, [&](const typename Tile::Footprint& footprint) {
        tile.ForOwnChannels([&](int c) {
          const Real g = ReadOnly(upstream + c);
          Tile::ForEachTap([&](int i, int j) {
            if (footprint.offsets[i][j] < 0) return;
            const Real weight = footprint.rows.weight[i] * footprint.columns.weight[j];
            atomicAdd(image + footprint.offsets[i][j] + c, weight * g);
          });
        });
      });
    }
  }
};

template <class Tile>
struct CoordinateGradientKernel : GradientKernel<Tile> {
  using Real = typename Tile::Real;

  static TF_PLUGIN_INLINE void Run(const WarpArguments& arguments, Thread thread) {
    const Tile tile(arguments, thread);
    Real* xy = tile.InPoints(static_cast<Real*>(arguments.output), 2);
#pragma unroll 1
    for (int step = 0; step < Tile::kPoints; ++step) {
      const auto point = tile.PointAt(step);
      const auto slopes = GradientKernel<Tile>::SlopesAt(arguments, tile, point);
      const Real by_x = SumOverThreads<Tile::kThreadsPerPixel>(slopes.by_x);
      const Real by_y = SumOverThreads<Tile::kThreadsPerPixel>(slopes.by_y);
      if (point.exists && thread.index % Tile::kThreadsPerPixel == 0) {
        xy[2 * point.number] = by_x;
        xy[2 * point.number + 1] = by_y;
      }
    }
  }
};

// With u = n / k: du/dt is x/k, y/k and 1/k for n's entries, and -u x/k and -u y/k for k's.
template <class Tile>
struct TransformGradientKernel : GradientKernel<Tile> {
  using Real = typename Tile::Real;

  static TF_PLUGIN_INLINE void Run(const WarpArguments& arguments, Thread thread) {
    const Tile tile(arguments, thread);
    // For the two numerators and the divisor. A thread's points all lie in one row.
    Real sums[3] = {}, moments[3] = {};
#pragma unroll 1
    for (int step = 0; step < Tile::kPoints; ++step) {
      const auto point = tile.PointAt(step);
      if (!point.exists || !std::isfinite(point.x) || !std::isfinite(point.y)) continue;
      auto [by_u, by_v] = GradientKernel<Tile>::SlopesAt(arguments, tile, point);
      if (point.divisor != 1) {
        by_u /= point.divisor;
        by_v /= point.divisor;
      }
      const Real terms[] = {by_u, by_v, -(by_u * point.x + by_v * point.y)};
#pragma unroll
      for (int i = 0; i < 3; ++i) {
        sums[i] += terms[i];
        moments[i] = std::fma(terms[i], static_cast<Real>(point.column), moments[i]);
      }
    }
    const Real y = tile.row();
    const Real entries[] = {moments[0],  sums[0] * y, sums[0],    moments[1],
                            sums[1] * y, sums[1],     moments[2], sums[2] * y};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      GradientKernel<Tile>::WriteShare(arguments, tile, thread, i, 8, entries[i]);
    }
  }
};

// Each thread takes every channel of its points.
template <class Tile>
struct FillGradientKernel : GradientKernel<Tile> {
  using Real = typename Tile::Real;
  static_assert(Tile::kThreadsPerPixel == 1);

  static TF_PLUGIN_INLINE void Run(const WarpArguments& arguments, Thread thread) {
    const Tile tile(arguments, thread);
    Real weights[Tile::kPoints] = {};
    const Real* upstream[Tile::kPoints] = {};
    for (int step = 0; step < Tile::kPoints; ++step) {
      const auto point = tile.PointAt(step);
      if (!point.exists) break;
      upstream[step] = GradientKernel<Tile>::Upstream(arguments, tile, point);
      weights[step] = WeightOfFill(tile, point);
    }
    tile.ForOwnChannels([&](int c) {
      Real sum = 0;
      for (int step = 0; step < Tile::kPoints; ++step) {
        if (weights[step] != 0) sum = std::fma(weights[step], upstream[step][c], sum);
      }
      GradientKernel<Tile>::WriteShare(arguments, tile, thread, c, tile.channels(), sum);
    });
  }

  static TF_PLUGIN_INLINE Real WeightOfFill(const Tile& tile, const typename Tile::Point& point) {
    Real weight = 0;
    const bool sampled = tile.WithFootprint(point, [&](const typename Tile::Footprint& footprint) {
      Tile::ForEachTap([&](int i, int j) {
        if (footprint.offsets[i][j] >= 0) return;
        weight += footprint.rows.weight[i] * footprint.columns.weight[j];
      });
    });
    return sampled ? weight : 1;
  }
};

// One group of threads makes each sum, in an order that never varies.
template <class Real>
struct SumKernel {
  using Arguments = SumArguments;

  static TF_PLUGIN_INLINE void Run(const Arguments& arguments, Thread thread) {
    const int64_t index = int64_t{thread.block} * kBlockGroups + thread.index / kGroupThreads;
    if (index >= arguments.sums) return;
    const double* shares = arguments.shares + index * arguments.length;
    double sum = 0;
#pragma unroll 8
    for (int64_t i = thread.index % kGroupThreads; i < arguments.length; i += kGroupThreads) {
      sum += shares[i];
    }
    sum = SumOverThreads<kGroupThreads>(sum);
    if (thread.index % kGroupThreads == 0) static_cast<Real*>(arguments.output)[index] = sum;
  }
};

}  // namespace tf_plugin::cuda

#endif  // TF_PLUGIN_CC_CORE_CUDA_WARP_GRADIENT_DEVICE_H_
