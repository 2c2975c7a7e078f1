#include "cc/core/nn/dense.h"

#include <algorithm>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/nn/dense.cc"
#include "hwy/foreach_target.h"

#include "cc/core/nn/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

namespace {

// With one row, to pack the right-hand matrix would take longer than to use it.
void MultiplyOneRow(const nn::Product& p, nn::Range depth, nn::Range columns, float* out,
                    bool replace) {
  const Floats d;
  const int64_t width = columns.size(), stride = p.right.stride;
  out += columns.begin;
  if (replace) std::fill_n(out, width, 0.0f);
  ForEachRowGroup<4>(depth, [&](auto group) HWY_ATTR {
    constexpr int kRows = decltype(group)::kRows;
    const float* const weights = p.right.At(group.first, columns.begin);
    Vector factors[kRows];
    for (int i = 0; i < kRows; ++i) factors[i] = hn::Set(d, *p.left.At(0, group.first + i));
    ForEachVector<float>(width, [&](auto v) HWY_ATTR {
      Vector sum = hn::Mul(factors[0], v.Load(weights));
      for (int i = 1; i < kRows; ++i)
        sum = hn::MulAdd(factors[i], v.Load(weights + i * stride), sum);
      v.Store(hn::Add(v.Load(out), sum), out);
    });
  });
}

// One task's share. The product's result is `out`, which may hold only a part of the sum.
void MultiplyRanges(const nn::Product& p, nn::Range rows, nn::Range depth, nn::Range columns,
                    float* out, bool replace, const nn::Finish& finish) {
  if (p.rows == 1 && !p.right.transposed) {
    MultiplyOneRow(p, depth, columns, out, replace);
    return FinishRows(finish, out, &out, 1, columns.begin, columns.size());
  }
  constexpr int64_t kStart = 0;
  BlockSpace space;
  alignas(64) float tiles[TilesSize(kStripRows)];
  // Columns that lie far apart, or in few of the cache's sets, are copied before they are read.
  const bool tiled = p.left.transposed && (p.left.stride > 256 || p.left.stride % 128 == 0);
  const int64_t most = p.left.transposed ? (tiled ? 256 : 128) : BlockDepth(p.columns);
  const int64_t depth_step = EvenStep(depth.size(), most);
  const int64_t column_step = EvenStep(columns.size(), kBlockColumns, kWidth);
  const int64_t step = tiled ? kTileRows : p.left.transposed ? p.left.stride : 1;
  for (int64_t column = columns.begin; column < columns.end; column += column_step) {
    const int64_t width = std::min(column_step, columns.end - column);
    int64_t k = depth.begin;
    do {
      const int64_t length = std::min(depth_step, depth.end - k);
      const Panels<float> panels = space.For(length, width);
      Pack(p.right.At(k, column), p.right.stride, p.right.transposed, length, panels);
      for (int64_t row = rows.begin; row < rows.end; row += kStripRows) {
        const int64_t count = std::min(kStripRows, rows.end - row);
        const float* from[kStripRows];
        float* to[kStripRows];
        for (int64_t r = 0; r < count; ++r) {
          from[r] = p.left.At(row + r, k);
          to[r] = out + (row + r) * p.stride;
        }
        if (tiled) {
          PackTiles([&](int64_t i) { return p.left.At(row, k + i); }, length, count, tiles, from);
        }
        if (p.left.transposed && !tiled) {
          // The next block's rows lie in one piece, of which each strip fetches its share.
          const int64_t next = std::min(depth_step, depth.end - k - length);
          if (next > 0) Prefetch(p.left.At(0, k + length) + row * next, count * next);
        }
        AddProduct<float>({from, &kStart, 1, length, step}, count, panels,
                          {to, column, replace && k == depth.begin});
        if (k + length == depth.end) FinishRows(finish, out, to, count, column, width);
      }
    } while ((k += depth_step) < depth.end);
  }
}

void Multiply(const nn::Product& p, const Workers& workers) {
  if (p.rows == 0 || p.columns == 0) return;
  const int64_t parts = PartsOfSum(p.rows, p.depth, p.columns);
  const PartialSums sums(parts, p.result, p.rows, p.stride);
  ForEachTask(parts, p.rows, 2 * kTileRows, 1, p.depth, p.columns, p.left.transposed, workers,
              [&](int64_t part, nn::Range rows, nn::Range columns) HWY_ATTR {
                MultiplyRanges(p, rows, nn::Piece(p.depth, part, parts), columns, sums[part],
                               part > 0 || !p.accumulates, parts == 1 ? p.finish : nn::Finish());
              });
  sums.Add(p.columns, p.finish, workers);
}

void FinishBackward(nn::Activation activation, const float* y, const float* upstream, int64_t rows,
                    int64_t width, float* before, float* bias_gradient, const Workers& workers) {
  const Clamp clamp(activation);
  const bool clamps = activation != nn::Activation::kNone;
  if ((!clamps && !bias_gradient) || width == 0) return;
  const auto add = [=](nn::Range range, float* sums) HWY_ATTR {
    ForEachRowGroup<4>(range, [=](auto group) HWY_ATTR {
      ForEachVector<float>(width, [=](auto v) HWY_ATTR {
        Vector sum = hn::Zero(Floats());
        for (int i = 0; i < decltype(group)::kRows; ++i) {
          const int64_t at = (group.first + i) * width;
          Vector gradient = v.Load(upstream + at);
          if (clamps) v.Store(gradient = clamp.Gradient(v.Load(y + at), gradient), before + at);
          sum = hn::Add(sum, gradient);
        }
        v.Store(hn::Add(v.Load(sums), sum), sums);
      });
    });
  };
  const ChunkSums sums(rows, ChunksOf(rows, width), width, workers, add);
  if (bias_gradient) std::copy_n(sums.Totals().begin(), width, bias_gradient);
}

}  // namespace

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin::nn {

void Multiply(const Product& product, const Machine& machine) {
  TF_PLUGIN_DISPATCH(machine.instruction_set, Multiply)(product, machine.workers);
}

void DenseForward(const Dense& d, const Finish& finish, float* y, const Machine& machine) {
  Multiply({{d.x, d.inputs}, d.Kernel(), d.rows, d.inputs, d.units, y, d.units, false, finish},
           machine);
}

void DenseBackward(const Dense& d, const float* upstream, float* x_gradient, float* kernel_gradient,
                   bool accumulates, const Machine& machine) {
  const Matrix x{d.x, d.inputs}, gradient{upstream, d.units};
  if (kernel_gradient && d.transposed) {
    Multiply({gradient.Transposed(), x, d.units, d.rows, d.inputs, kernel_gradient, d.inputs,
              accumulates},
             machine);
  } else if (kernel_gradient) {
    Multiply({x.Transposed(), gradient, d.inputs, d.rows, d.units, kernel_gradient, d.units,
              accumulates},
             machine);
  }
  if (x_gradient) {
    Multiply({gradient, d.Kernel().Transposed(), d.rows, d.units, d.inputs, x_gradient, d.inputs},
             machine);
  }
}

void FinishBackward(Activation activation, const float* y, const float* upstream, int64_t rows,
                    int64_t width, float* before, float* bias_gradient, const Machine& machine) {
  TF_PLUGIN_DISPATCH(machine.instruction_set, FinishBackward)(
      activation, y, upstream, rows, width, before, bias_gradient, machine.workers);
}

}  // namespace tf_plugin::nn
#endif
