#include "cc/core/nn/pooling.h"

#include <algorithm>
#include <vector>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/nn/pooling.cc"
#include "hwy/foreach_target.h"

#include "cc/core/nn/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

namespace {

// Calls `body(output, inputs, count)` with the offsets of each output of a row, and of its inputs.
template <class Body>
HWY_INLINE void ForEachWindow(const nn::Pooling& p, nn::Range rows, const Body& body) {
  const nn::Axis &down = p.window.down, &across = p.window.across;
  std::vector<int64_t> inputs(std::min(down.taps, down.inputs) *
                              std::min(across.taps, across.inputs));
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t y = row % down.outputs;
    const int64_t top = row / down.outputs * down.inputs + y * down.stride - down.padding;
    const nn::Range taps_down = down.TapsInside(y);
    for (int64_t x = 0; x < across.outputs; ++x) {
      const nn::Range taps = across.TapsInside(x);
      int64_t count = 0;
      for (int64_t i = taps_down.begin; i < taps_down.end; ++i) {
        const int64_t first = (top + i) * across.inputs + x * across.stride - across.padding;
        for (int64_t j = taps.begin; j < taps.end; ++j) inputs[count++] = (first + j) * p.channels;
      }
      body((row * across.outputs + x) * p.channels, inputs.data(), count);
    }
  }
}

double CyclesPerRow(const nn::Pooling& p) {
  return 1.0 * p.window.across.outputs * p.window.down.taps * p.window.across.taps * p.channels / 2;
}

void Pool(const nn::Pooling& p, const float* x, float* y, const Workers& workers) {
  const bool largest = p.takes_largest;
  const auto pool = [=](int64_t output, const int64_t* inputs, int64_t count) HWY_ATTR {
    ForEachVector<float>(p.channels, [=](auto v) HWY_ATTR {
      Vector result = v.Load(x + inputs[0]);
      for (int64_t i = 1; i < count; ++i) {
        const Vector next = v.Load(x + inputs[i]);
        result = largest
                     ? hn::IfThenElse(hn::Or(hn::Gt(next, result), hn::IsNaN(result)), next, result)
                     : hn::Add(result, next);
      }
      v.Store(largest ? result : hn::Div(result, hn::Set(Floats(), count)), y + output);
    });
  };
  nn::ForRanges(p.window.batch * p.window.down.outputs, CyclesPerRow(p), workers,
                [&](nn::Range rows) HWY_ATTR { ForEachWindow(p, rows, pool); });
}

void PoolBackward(const nn::Pooling& p, const float* x, const float* y, const float* upstream,
                  float* gradient, const Workers& workers) {
  const Floats d;
  const bool largest = p.takes_largest;
  // Windows may overlap, so a task takes whole images, or with few of those, some of their
  // channels.
  const int64_t rows = p.window.down.outputs, batch = p.window.batch;
  const int64_t pixels = p.window.down.inputs * p.window.across.inputs;
  const int64_t slices =
      std::max<int64_t>(std::min(workers.count / std::max<int64_t>(batch, 1), p.channels / 32), 1);
  nn::ForRanges(
      batch * slices, rows * CyclesPerRow(p) / slices, workers, [&](nn::Range tasks) HWY_ATTR {
        for (int64_t task = tasks.begin; task < tasks.end; ++task) {
          const int64_t image = task / slices;
          const nn::Range own = nn::Piece(p.channels, task % slices, slices, 16);
          float* const first = gradient + image * pixels * p.channels + own.begin;
          for (int64_t pixel = 0; pixel < (slices > 1 ? pixels : 1); ++pixel) {
            std::fill_n(first + pixel * p.channels, own.size() * (slices > 1 ? 1 : pixels), 0.0f);
          }
          const auto share = [=](int64_t output, const int64_t* inputs, int64_t count) HWY_ATTR {
            ForEachVector<float>(own.size(), [=](auto v) HWY_ATTR {
              v.at += own.begin;
              Vector left = v.Load(upstream + output);
              if (!largest) left = hn::Div(left, hn::Set(d, count));
              for (int64_t i = 0; i < count; ++i) {
                Vector given = left;
                if (largest) {
                  const auto is_largest = hn::Eq(v.Load(x + inputs[i]), v.Load(y + output));
                  given = hn::IfThenElseZero(is_largest, left);
                  left = hn::IfThenZeroElse(is_largest, left);
                }
                v.Store(hn::Add(v.Load(gradient + inputs[i]), given), gradient + inputs[i]);
              }
            });
          };
          ForEachWindow(p, {image * rows, (image + 1) * rows}, share);
        }
      });
}

}  // namespace

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin::nn {

void Pool(const Pooling& pooling, const float* x, float* y, const Machine& machine) {
  TF_PLUGIN_DISPATCH(machine.instruction_set, Pool)(pooling, x, y, machine.workers);
}

void PoolBackward(const Pooling& pooling, const float* x, const float* y, const float* upstream,
                  float* gradient, const Machine& machine) {
  TF_PLUGIN_DISPATCH(machine.instruction_set, PoolBackward)(pooling, x, y, upstream, gradient,
                                                            machine.workers);
}

}  // namespace tf_plugin::nn
#endif
