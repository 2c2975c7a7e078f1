#include "cc/core/nn/batch_norm.h"

#include <array>
#include <cmath>
#include <vector>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/nn/batch_norm.cc"
#include "hwy/foreach_target.h"

#include "cc/core/nn/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

namespace {

// Each group of rows is centred on its own mean, and merged by the formula of Chan, Golub and
// LeVeque (1979). So one pass is enough, however large the mean is.
void Measure(const nn::BatchNorm& norm, float* mean, float* variance, const Workers& workers) {
  const Floats d;
  const int64_t width = norm.channels, chunks = ChunksOf(norm.rows, width);
  const float* const x = norm.x;
  const auto add = [=](nn::Range rows, float* means) HWY_ATTR {
    float* const squares = means + width;
    ForEachRowGroup<8>(rows, [=](auto group) HWY_ATTR {
      constexpr int kRows = decltype(group)::kRows;
      const float before = group.first - rows.begin, share = kRows / (before + kRows);
      ForEachVector<float>(width, [=](auto v) HWY_ATTR {
        // The running mean is of the differences from the first row, which keep more digits.
        Vector values[kRows], sum = hn::Zero(d), spread = hn::Zero(d);
        const Vector origin = v.Load(x + rows.begin * width);
        for (int i = 0; i < kRows; ++i) {
          values[i] = hn::Sub(v.Load(x + (group.first + i) * width), origin);
          sum = hn::Add(sum, values[i]);
        }
        const Vector own = hn::Mul(sum, hn::Set(d, 1.0f / kRows));
        for (int i = 0; i < kRows; ++i) {
          const Vector deviation = hn::Sub(values[i], own);
          spread = hn::MulAdd(deviation, deviation, spread);
        }
        const Vector shift = hn::Sub(own, v.Load(means));
        v.Store(hn::MulAdd(shift, hn::Set(d, share), v.Load(means)), means);
        spread = hn::MulAdd(hn::Mul(shift, hn::Set(d, before * share)), shift, spread);
        v.Store(hn::Add(v.Load(squares), spread), squares);
      });
    });
  };
  const ChunkSums sums(norm.rows, chunks, 2 * width, workers, add);
  std::vector<double> means(width), squares(width);
  for (int64_t chunk = 0; chunk < chunks && norm.rows > 0; ++chunk) {
    const nn::Range rows = nn::Piece(norm.rows, chunk, chunks);
    const double share = 1.0 * rows.size() / rows.end, weight = rows.begin * share;
    const float *const own = sums[chunk], *const origin = x + rows.begin * width;
    for (int64_t c = 0; c < width; ++c) {
      const double shift = double{origin[c]} + own[c] - means[c];
      means[c] += shift * share;
      squares[c] += own[width + c] + shift * shift * weight;
    }
  }
  for (int64_t c = 0; c < width; ++c) {
    mean[c] = norm.rows > 0 ? means[c] : NAN;
    variance[c] = squares[c] / norm.rows;
  }
}

// What multiplies the centred values.
std::vector<float> Gains(const nn::BatchNorm& norm, const float* variance) {
  std::vector<float> gains(norm.channels);
  for (int64_t c = 0; c < norm.channels; ++c) {
    gains[c] = norm.finish.scale[c] / std::sqrt(variance[c] + norm.epsilon);
  }
  return gains;
}

// Calls `body(vector, offsets)` for groups of rows, so that each channel's numbers are loaded once
// for the group.
template <class Body>
HWY_INLINE void ForEachColumn(nn::Range rows, int64_t width, const Body& body) {
  ForEachRowGroup<4>(rows, [&](auto group) HWY_ATTR {
    std::array<int64_t, decltype(group)::kRows> offsets;
    for (size_t i = 0; i < offsets.size(); ++i) offsets[i] = (group.first + i) * width;
    ForEachVector<float>(width, [&](auto v) HWY_ATTR { body(v, offsets); });
  });
}

void BatchNormForward(const nn::BatchNorm& norm, float* y, float* mean, float* variance,
                      const Workers& workers) {
  Measure(norm, mean, variance, workers);
  const std::vector<float> gains = Gains(norm, variance);
  nn::ForRanges(norm.rows, norm.channels, workers, [&](nn::Range rows) HWY_ATTR {
    const float *x = norm.x, *residual = norm.finish.residual, *biases = norm.finish.bias;
    const Clamp clamp(norm.finish.activation);
    ForEachColumn(rows, norm.channels, [=, gains = gains.data()](auto v, auto offsets) HWY_ATTR {
      const Vector centre = v.Load(mean), gain = v.Load(gains), bias = v.Load(biases);
      for (const int64_t at : offsets) {
        Vector result = hn::MulAdd(hn::Sub(v.Load(x + at), centre), gain, bias);
        if (residual) result = hn::Add(result, v.Load(residual + at));
        v.Store(clamp(result), y + at);
      }
    });
  });
}

void BatchNormBackward(const nn::BatchNorm& norm, const float* y, const float* mean,
                       const float* variance, const nn::BatchNormGradients& gradients,
                       const Workers& workers) {
  const int64_t width = norm.channels;
  const std::vector<float> all_gains = Gains(norm, variance);
  const float *x = norm.x, *biases = norm.finish.bias, *gains = all_gains.data();
  const float* upstream = gradients.of_y;
  float* const of_residual = gradients.of_residual;
  const Clamp clamp(norm.finish.activation);
  const bool clamps = norm.finish.activation != nn::Activation::kNone;
  // Without a residual, the activation's input is computed again, which spares reading `y`.
  const bool recomputes = clamps && !of_residual;
  const auto add = [=](nn::Range rows, float* sums) HWY_ATTR {
    ForEachColumn(rows, width, [=](auto v, auto offsets) HWY_ATTR {
      const Vector centre = v.Load(mean), gain = v.Load(gains), bias = v.Load(biases);
      Vector sum = hn::Zero(Floats()), moment = sum;
      for (const int64_t at : offsets) {
        const Vector centred = hn::Sub(v.Load(x + at), centre);
        Vector gradient = v.Load(upstream + at);
        if (recomputes) {
          gradient = clamp.Gradient(hn::MulAdd(centred, gain, bias), gradient);
        } else if (clamps) {
          gradient = clamp.Gradient(v.Load(y + at), gradient);
        }
        if (of_residual && (clamps || of_residual != upstream)) v.Store(gradient, of_residual + at);
        sum = hn::Add(sum, gradient);
        moment = hn::MulAdd(gradient, centred, moment);
      }
      v.Store(hn::Add(v.Load(sums), sum), sums);
      v.Store(hn::Add(v.Load(sums + width), moment), sums + width);
    });
  };
  const std::vector<double> totals =
      ChunkSums(norm.rows, ChunksOf(norm.rows, width), 2 * width, workers, add).Totals();

  // The input's gradient is gain * gradient + slope * centred + level.
  std::vector<float> line(2 * width);
  float *const slopes = line.data(), *const levels = slopes + width;
  for (int64_t c = 0; c < width; ++c) {
    const float spread = variance[c] + norm.epsilon, sum = totals[c], moment = totals[width + c];
    gradients.of_bias[c] = sum;
    gradients.of_scale[c] = moment / std::sqrt(spread);
    slopes[c] = (2 * gradients.of_variance[c] - gains[c] * moment / spread) / norm.rows;
    levels[c] = (gradients.of_mean[c] - gains[c] * sum) / norm.rows;
  }
  if (of_residual) upstream = of_residual;
  nn::ForRanges(norm.rows, width, workers, [=, of_x = gradients.of_x](nn::Range rows) HWY_ATTR {
    ForEachColumn(rows, width, [=](auto v, auto offsets) HWY_ATTR {
      const Vector centre = v.Load(mean), gain = v.Load(gains), bias = v.Load(biases);
      const Vector slope = v.Load(slopes), level = v.Load(levels);
      for (const int64_t at : offsets) {
        const Vector centred = hn::Sub(v.Load(x + at), centre);
        Vector gradient = v.Load(upstream + at);
        if (recomputes) gradient = clamp.Gradient(hn::MulAdd(centred, gain, bias), gradient);
        v.Store(hn::MulAdd(gradient, gain, hn::MulAdd(centred, slope, level)), of_x + at);
      }
    });
  });
}

}  // namespace

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin::nn {

void BatchNormForward(const BatchNorm& norm, float* y, float* mean, float* variance,
                      const Machine& machine) {
  if (norm.channels == 0) return;
  TF_PLUGIN_DISPATCH(machine.instruction_set, BatchNormForward)(norm, y, mean, variance,
                                                                machine.workers);
}

void BatchNormBackward(const BatchNorm& norm, const float* y, const float* mean,
                       const float* variance, const BatchNormGradients& gradients,
                       const Machine& machine) {
  if (norm.channels == 0) return;
  TF_PLUGIN_DISPATCH(machine.instruction_set, BatchNormBackward)(norm, y, mean, variance, gradients,
                                                                 machine.workers);
}

}  // namespace tf_plugin::nn
#endif
