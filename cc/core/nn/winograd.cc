#include "cc/core/nn/winograd.h"

#include <algorithm>
#include <array>
#include <vector>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/nn/winograd.cc"
#include "hwy/foreach_target.h"

#include "cc/core/nn/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

namespace {

// The transforms along one axis. The last two serve the filter's gradient, and are the transposes
// of the two before them.
struct OfInputs {
  static constexpr int kFrom = 4, kTo = 4;
  static HWY_INLINE void Apply(const Vector* d, Vector* to) {
    to[0] = hn::Sub(d[0], d[2]), to[1] = hn::Add(d[1], d[2]);
    to[2] = hn::Sub(d[2], d[1]), to[3] = hn::Sub(d[1], d[3]);
  }
};

struct OfFilter {
  static constexpr int kFrom = 3, kTo = 4;
  static HWY_INLINE void Apply(const Vector* g, Vector* to) {
    const Vector ends = hn::Add(g[0], g[2]), half = hn::Set(Floats(), 0.5f);
    to[0] = g[0], to[1] = hn::Mul(hn::Add(ends, g[1]), half);
    to[2] = hn::Mul(hn::Sub(ends, g[1]), half), to[3] = g[2];
  }
};

struct ToOutputs {
  static constexpr int kFrom = 4, kTo = 2;
  static HWY_INLINE void Apply(const Vector* m, Vector* to) {
    to[0] = hn::Add(hn::Add(m[1], m[2]), m[0]), to[1] = hn::Sub(hn::Sub(m[1], m[2]), m[3]);
  }
};

struct OfUpstream {
  static constexpr int kFrom = 2, kTo = 4;
  static HWY_INLINE void Apply(const Vector* y, Vector* to) {
    to[0] = y[0], to[1] = hn::Add(y[0], y[1]), to[2] = hn::Sub(y[0], y[1]), to[3] = hn::Neg(y[1]);
  }
};

struct ToFilter {
  static constexpr int kFrom = 4, kTo = 3;
  static HWY_INLINE void Apply(const Vector* u, Vector* to) {
    const Vector half = hn::Set(Floats(), 0.5f), mean = hn::Mul(hn::Add(u[1], u[2]), half);
    to[0] = hn::Add(u[0], mean), to[1] = hn::Mul(hn::Sub(u[1], u[2]), half);
    to[2] = hn::Add(mean, u[3]);
  }
};

// Transforms a square along both axes. `load(i)` and `store(i, vector)` count along its rows.
template <class Kind, class Load, class Store>
HWY_INLINE void Transform(const Load& load, const Store& store) {
  constexpr int kFrom = Kind::kFrom, kTo = Kind::kTo;
  Vector halfway[kFrom][kTo], given[kFrom], found[kTo];
#pragma GCC unroll 4
  for (int row = 0; row < kFrom; ++row) {
#pragma GCC unroll 4
    for (int i = 0; i < kFrom; ++i) given[i] = load(row * kFrom + i);
    Kind::Apply(given, halfway[row]);
  }
#pragma GCC unroll 4
  for (int column = 0; column < kTo; ++column) {
#pragma GCC unroll 4
    for (int i = 0; i < kFrom; ++i) given[i] = halfway[i][column];
    Kind::Apply(given, found);
#pragma GCC unroll 4
    for (int i = 0; i < kTo; ++i) store(i * kTo + column, found[i]);
  }
}

// The tiles that cover the outputs.
class Tiling {
 public:
  explicit Tiling(const nn::Window& w)
      : w_(w), down_(hwy::DivCeil(w.down.outputs, 2)), across_(hwy::DivCeil(w.across.outputs, 2)) {}

  int64_t size() const { return w_.batch * down_ * across_; }

  // A tile's 4x4 inputs or 2x2 outputs. `outside` stands for the pixels beyond the image.
  template <int kSide, class T>
  HWY_INLINE std::array<T*, kSide * kSide> Pixels(int64_t tile, T* images, int64_t channels,
                                                  T* outside) const {
    constexpr bool kInputs = kSide == 4;
    const int64_t height = kInputs ? w_.down.inputs : w_.down.outputs;
    const int64_t width = kInputs ? w_.across.inputs : w_.across.outputs;
    const int64_t row = tile / across_, image = row / down_;
    const int64_t top = 2 * (row % down_) - kInputs * w_.down.padding;
    const int64_t left = 2 * (tile % across_) - kInputs * w_.across.padding;
    const int64_t first = ((image * height + top) * width + left) * channels;
    const bool is_whole = top >= 0 && left >= 0 && top + kSide <= height && left + kSide <= width;
    std::array<T*, kSide * kSide> pixels;
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) {
        const bool is_inside =
            is_whole || (top + y >= 0 && top + y < height && left + x >= 0 && left + x < width);
        pixels[y * kSide + x] = is_inside ? images + (first + (y * width + x) * channels) : outside;
      }
    }
    return pixels;
  }

 private:
  const nn::Window w_;
  const int64_t down_, across_;
};

// A matrix for each of a tile's 16 places. Each begins in another of the cache's sets.
class Planes {
 public:
  explicit Planes(int64_t size) : stride(16 * (hwy::DivCeil(size, 16) | 1)), data_(16 * stride) {}
  float* operator[](int place) const { return data_.data() + place * stride; }

  const int64_t stride;

 private:
  const Buffer<float> data_;
};

// Gives each plane a row of `count` channels for each tile.
void TransformInputs(const Tiling& tiling, nn::Range tiles, const float* images, int64_t channels,
                     int64_t count, const float* zeros, const Planes& planes, int64_t row_size) {
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
    const auto pixels = tiling.Pixels<4>(tile, images, channels, zeros);
    float* const row = planes[0] + (tile - tiles.begin) * row_size;
    ForEachVector<float>(count, [&, stride = planes.stride](auto v) HWY_ATTR {
      Transform<OfInputs>([&](int i) HWY_ATTR { return v.Load(pixels[i]); },
                          [&](int i, Vector x) HWY_ATTR { v.Store(x, row + i * stride); });
    });
  }
}

void TransformFilter(const nn::Convolution& c, const float* filter, bool transposed,
                     const Planes& planes, const Workers& workers) {
  const int64_t depth = transposed ? c.outputs : c.inputs;
  const int64_t columns = transposed ? c.inputs : c.outputs, size = depth * kWidth;
  nn::ForRanges(hwy::DivCeil(columns, kWidth), 6 * size, workers, [&](nn::Range panels) HWY_ATTR {
    const Planes taps(size);
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const int64_t column = panel * kWidth, width = std::min(kWidth, columns - column);
      for (int tap = 0; tap < 9; ++tap) {
        const float* const weights = filter + (transposed ? 8 - tap : tap) * c.inputs * c.outputs;
        if (width < kWidth) std::fill_n(taps[tap], size, 0.0f);
        Pack<float>(weights + column * (transposed ? c.outputs : 1), c.outputs, transposed, depth,
                    {taps[tap], 0, width});
      }
      ForEachVector<float>(size, [&](auto v) HWY_ATTR {
        Transform<OfFilter>([&](int i) HWY_ATTR { return v.Load(taps[i]); },
                            [&](int i, Vector x)
                                HWY_ATTR { v.Store(x, planes[i] + panel * size); });
      });
    }
  });
}

void WinogradConvolve(const nn::Convolution& c, const float* source, const float* filter,
                      bool transposed, const nn::Finish& finish, float* result,
                      const Workers& workers) {
  constexpr int64_t kMostTiles = 96, kColumns = 64, kStart = 0;
  const auto axis = [&](const nn::Axis& a) { return transposed ? nn::Backwards(a)[0].axis : a; };
  const Tiling tiling({c.window.batch, axis(c.window.down), axis(c.window.across)});
  const int64_t depth = transposed ? c.outputs : c.inputs;
  const int64_t channels = transposed ? c.inputs : c.outputs;
  const Planes weights(depth * hwy::RoundUpTo(channels, kWidth));
  TransformFilter(c, filter, transposed, weights, workers);
  const std::vector<float> zeros(depth);
  // Weights that do not stay in cache must serve more tiles each time that they are read.
  const int64_t most = depth * channels <= 2048 ? 24 : depth * channels <= 32768 ? 48 : kMostTiles;
  const auto task = [&](int64_t, nn::Range own, nn::Range columns) HWY_ATTR {
    const int64_t step = EvenStep(own.size(), most, kTileRows),
                  row_size = std::min<int64_t>(kColumns, hwy::RoundUpTo(channels, 16));
    const Planes inputs(step * depth), products(step * row_size);
    std::vector<float> spare(channels);
    for (int64_t first = own.begin; first < own.end; first += step) {
      const int64_t count = std::min(step, own.end - first);
      TransformInputs(tiling, {first, first + count}, source, depth, depth, zeros.data(), inputs,
                      depth);
      for (int64_t column = columns.begin; column < columns.end; column += kColumns) {
        const int64_t width = std::min(kColumns, columns.end - column);
        for (int place = 0; place < 16; ++place) {
          const float* from[kMostTiles];
          float* to[kMostTiles];
          for (int64_t i = 0; i < count; ++i) {
            from[i] = inputs[place] + i * depth;
            to[i] = products[place] + i * row_size;
          }
          AddProduct<float>({from, &kStart, 1, depth}, count,
                            {weights[place] + column * depth, depth * kWidth, width},
                            {to, 0, true});
        }
        for (int64_t i = 0; i < count; ++i) {
          auto pixels = tiling.Pixels<2>(first + i, result, channels, spare.data());
          const float* const row = products[0] + i * row_size;
          ForEachVector<float>(width, [&, stride = products.stride](auto v) HWY_ATTR {
            Transform<ToOutputs>([&](int j) HWY_ATTR { return v.Load(row + j * stride); },
                                 [&](int j, Vector y) HWY_ATTR { v.Store(y, pixels[j] + column); });
          });
          const auto end = std::remove(pixels.begin(), pixels.end(), spare.data());
          FinishRows(finish, result, pixels.data(), end - pixels.begin(), column, width);
        }
      }
    }
  };
  ForEachTask(1, tiling.size(), 2 * kTileRows, 1, 16 * depth, channels, false, workers, task);
}

void WinogradFilterGradient(const nn::Convolution& c, const float* x, const float* upstream,
                            float* gradient, const Workers& workers) {
  constexpr int64_t kStart = 0;
  const Tiling tiling(c.window);
  const int64_t size = c.inputs * c.outputs, most = size <= 1024 ? 48 : 96;
  const int64_t parts = PartsOfSum(4 * c.inputs, tiling.size(), c.outputs);
  const Planes totals(size);
  const PartialSums sums(parts, totals[0], 16, totals.stride);
  const std::vector<float> zeros(std::max(c.inputs, c.outputs));
  const auto task = [&](int64_t part, nn::Range rows, nn::Range columns) HWY_ATTR {
    const nn::Range own = nn::Piece(tiling.size(), part, parts);
    const int64_t step = EvenStep(own.size(), most), panel_size = step * kWidth;
    const int64_t row_size = 16 * (hwy::DivCeil(rows.size(), 16) | 1);
    const Planes inputs(step * row_size), given(hwy::DivCeil(columns.size(), kWidth) * panel_size);
    std::vector<const float*> from(rows.size());
    std::vector<float*> to(rows.size());
    for (int64_t first = own.begin; first < own.end; first += step) {
      const int64_t count = std::min(step, own.end - first);
      TransformInputs(tiling, {first, first + count}, x + rows.begin, c.inputs, rows.size(),
                      zeros.data(), inputs, row_size);
      for (int64_t i = 0; i < count; ++i) {
        const auto pixels =
            tiling.Pixels<2>(first + i, upstream + columns.begin, c.outputs, zeros.data());
        ForEachVector<float>(columns.size(), [&, stride = given.stride](auto v) HWY_ATTR {
          float* const place = given[0] + v.at / kWidth * panel_size + i * kWidth + v.at % kWidth;
          Transform<OfUpstream>([&](int j) HWY_ATTR { return v.Load(pixels[j]); },
                                [&](int j, Vector z)
                                    HWY_ATTR { hn::Store(z, Floats(), place + j * stride); });
        });
      }
      for (int place = 0; place < 16; ++place) {
        for (int64_t r = 0; r < rows.size(); ++r) {
          from[r] = inputs[place] + r;
          to[r] = sums[part] + place * totals.stride + (rows.begin + r) * c.outputs;
        }
        AddProduct<float>({from.data(), &kStart, 1, count, row_size}, rows.size(),
                          {given[place], panel_size, columns.size()},
                          {to.data(), columns.begin, first == own.begin});
      }
    }
  };
  ForEachTask(parts, c.inputs, 48, 16, tiling.size(), c.outputs, true, workers, task);
  sums.Add(size, {}, workers);
  nn::ForRanges(size, 8, workers, [&](nn::Range range) HWY_ATTR {
    ForEachVector<float>(range.size(), [&](auto v) HWY_ATTR {
      v.at += range.begin;
      Transform<ToFilter>([&](int i) HWY_ATTR { return v.Load(totals[i]); },
                          [&](int i, Vector g) HWY_ATTR { v.Store(g, gradient + i * size); });
    });
  });
}

}  // namespace

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin::nn {

bool SuitsWinograd(const Convolution& c) {
  const Axis &down = c.window.down, &across = c.window.across;
  const auto fits = [](const Axis& a) {
    return a.taps == 3 && a.stride == 1 && a.dilation == 1 && a.inputs >= 4 && a.outputs >= 4;
  };
  // The filter's own transform must be shared by enough tiles.
  const double tiles = 0.25 * c.window.batch * down.outputs * across.outputs;
  return c.groups == 1 && fits(down) && fits(across) && std::min(c.inputs, c.outputs) >= 24 &&
         tiles >= 64;
}

void WinogradConvolve(const Convolution& c, const float* source, const float* filter,
                      bool transposed, const Finish& finish, float* result,
                      const Machine& machine) {
  TF_PLUGIN_DISPATCH(machine.instruction_set, WinogradConvolve)(c, source, filter, transposed,
                                                                finish, result, machine.workers);
}

void WinogradFilterGradient(const Convolution& c, const float* x, const float* upstream,
                            float* gradient, const Machine& machine) {
  TF_PLUGIN_DISPATCH(machine.instruction_set, WinogradFilterGradient)(c, x, upstream, gradient,
                                                                      machine.workers);
}

}  // namespace tf_plugin::nn
#endif
