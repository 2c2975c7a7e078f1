#include "cc/core/nn/convolution.h"

#include <algorithm>
#include <vector>

#include "cc/core/nn/dense.h"
#include "cc/core/nn/winograd.h"
#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/nn/convolution.cc"
#include "hwy/foreach_target.h"

#include "cc/core/nn/depthwise-inl.h"
#include "cc/core/nn/patches-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

namespace {

// Multiplies patches by a filter, which it reads as a matrix with a row for each tap and channel.
class PatchProduct {
 public:
  PatchProduct(const Pass& pass, const PatchGrid& grid, int64_t groups, int64_t group)
      : pass_(pass),
        inputs_(pass.source.count / groups),
        outputs_(pass.channels / groups),
        group_(group),
        copy_(pass.window(), grid.largest(),
              {pass.source.data + group * inputs_, inputs_, pass.source.stride}, false),
        run_(copy_.taps_adjoin() ? pass.across.axis.taps * inputs_ : inputs_) {}

  // `columns` count from the group's first channel.
  void Run(const Patch& patch, nn::Range columns) {
    copy_.Fill(patch);
    const float* from[PatchGrid::kMostPixels];
    float* to[PatchGrid::kMostPixels];
    int64_t count = 0;
    const int64_t from_step = copy_.column_step(), to_step = pass_.across.spacing * pass_.channels;
    for (int64_t image = 0; image < patch.images.size(); ++image) {
      for (int64_t y = 0; y < patch.rows.size(); ++y) {
        const float* const source = copy_.data() + copy_.RowStart(image, y);
        float* const target =
            pass_.Pixel(patch.images.begin + image, patch.rows.begin + y, patch.columns.begin);
        for (int64_t x = 0; x < patch.columns.size(); ++x, ++count) {
          from[count] = source + x * from_step;
          to[count] = target + x * to_step;
        }
      }
    }
    const int64_t depth = pass_.taps() * inputs_;
    const int64_t column_step = EvenStep(columns.size(), kBlockColumns, kWidth);
    for (int64_t column = columns.begin; column < columns.end; column += column_step) {
      const int64_t width = std::min(column_step, columns.end - column);
      const int64_t channel = group_ * outputs_ + column;
      int64_t k = 0;
      do {
        if (k != packed_row_ || column != packed_column_) PackBlock(k, column, width);
        const int64_t runs = starts_.size(), end = k + runs * length_;
        for (int64_t row = 0; row < count; row += kStripRows) {
          // A short last strip joins the one before it.
          const int64_t rows = count - row < kStripRows + 6 ? count - row : kStripRows;
          AddProduct<float>({from + row, starts_.data(), runs, length_}, rows,
                            space_.For(end - k, width), {to + row, channel, k == 0});
          if (end == depth) FinishRows(pass_.finish, pass_.result, to + row, rows, channel, width);
          if (rows != kStripRows) break;
        }
        k = end;
      } while (k < depth);
    }
  }

 private:
  // A block holds whole runs, or a piece of one.
  void PackBlock(int64_t first, int64_t column, int64_t width) {
    packed_row_ = first;
    packed_column_ = column;
    const int64_t depth = pass_.taps() * inputs_, most = BlockDepth(outputs_);
    if (depth == 0) return;
    length_ = std::min(EvenStep(run_, most), run_ - first % run_);
    const int64_t runs = std::min(EvenStep(depth / run_, std::max<int64_t>(most / run_, 1)),
                                  hwy::DivCeil(depth - first, run_));
    const int64_t end = first + runs * length_;
    starts_.clear();
    for (int64_t k = first; k < end; k += length_) {
      starts_.push_back(copy_.TapStart(k / inputs_) + k % inputs_);
    }
    const Panels<float> panels = space_.For(end - first, width);
    const int64_t stride = pass_.transposed ? pass_.source.count : pass_.channels;
    const int64_t offset = group_ * (pass_.transposed ? inputs_ : outputs_);
    const int64_t taps_across = pass_.across.axis.taps;
    for (int64_t k = first, rows; k < end; k += rows) {
      const int64_t tap = k / inputs_;
      const nn::Matrix weights{pass_.Weights(tap / taps_across, tap % taps_across) + offset, stride,
                               pass_.transposed};
      rows = std::min(inputs_ - k % inputs_, end - k);
      Pack(weights.At(k % inputs_, column), stride, pass_.transposed, rows,
           panels.FromRow(k - first));
    }
  }

  const Pass& pass_;
  const int64_t inputs_, outputs_, group_;
  const PatchCopy copy_;
  const int64_t run_;  // How many elements of a window lie side by side.
  BlockSpace space_;
  // A small filter is one block, which serves every patch.
  int64_t packed_row_ = -1, packed_column_ = -1, length_ = 0;
  std::vector<int64_t> starts_;
};

void RunPasses(const nn::Convolution& c, const std::vector<Pass>& passes, const Workers& workers) {
  if (c.IsDepthwise()) return Depthwise(passes, c.window.down.taps * c.window.across.taps, workers);
  for (const Pass& pass : passes) {
    const PatchGrid grid(pass.window());
    ForEachTask(c.groups, grid.size(), 1, grid.largest().pixels(), pass.taps() * pass.source.count,
                pass.channels / c.groups, false, workers,
                [&](int64_t group, nn::Range patches, nn::Range columns) HWY_ATTR {
                  PatchProduct product(pass, grid, c.groups, group);
                  for (int64_t i = patches.begin; i < patches.end; ++i)
                    product.Run(grid[i], columns);
                });
  }
}

// Adds the patches' share to some rows and columns of one group's gradient.
void AddFilterGradient(const nn::Convolution& c, Channels x, const float* upstream,
                       const PatchGrid& grid, nn::Range patches, nn::Range rows, nn::Range columns,
                       float* gradient) {
  const nn::Axis &down = c.window.down, &across = c.window.across;
  const PatchCopy copy(c.window, grid.largest(), x, true);
  std::vector<const float*> from(rows.size());
  std::vector<float*> to(rows.size());
  for (int64_t r = rows.begin; r < rows.end; ++r) {
    from[r - rows.begin] = copy.data() + copy.TapStart(r / x.count) + r % x.count;
    to[r - rows.begin] = gradient + r * c.outputs;
  }
  BlockSpace space;
  const int64_t column_step = EvenStep(columns.size(), kBlockColumns, kWidth);
  for (int64_t i = patches.begin; i < patches.end; ++i) {
    const Patch patch = grid[i];
    copy.Fill(patch);
    int64_t starts[PatchGrid::kMostPixels], runs = 0;
    for (int64_t image = 0; image < patch.images.size(); ++image) {
      for (int64_t y = 0; y < patch.rows.size(); ++y) starts[runs++] = copy.RowStart(image, y);
    }
    // The pixels of a patch lie side by side.
    const int64_t row = patch.images.begin * down.outputs + patch.rows.begin;
    const float* const given = upstream + (row * across.outputs + patch.columns.begin) * c.outputs;
    for (int64_t column = columns.begin; column < columns.end; column += column_step) {
      const auto panels = space.For(patch.pixels(), std::min(column_step, columns.end - column));
      Pack(given + column, c.outputs, false, patch.pixels(), panels);
      AddProduct<float>({from.data(), starts, runs, patch.columns.size(), copy.column_step()},
                        rows.size(), panels, {to.data(), column, i == patches.begin});
    }
  }
}

void FilterGradient(const nn::Convolution& c, const float* x, const float* upstream,
                    float* gradient, const Workers& workers) {
  const nn::Window& w = c.window;
  const int64_t inputs = c.inputs / c.groups, outputs = c.outputs / c.groups;
  const int64_t rows = w.down.taps * w.across.taps * inputs;
  if (rows * outputs == 0) return;
  if (w.batch == 0 || w.down.outputs == 0 || w.across.outputs == 0) {
    return (void)std::fill_n(gradient, rows * c.outputs, 0.0f);
  }
  if (c.IsDepthwise()) return DepthwiseFilterGradient(c, x, upstream, gradient, workers);
  const PatchGrid grid(w);
  const int64_t pixels = w.batch * w.down.outputs * w.across.outputs;
  const int64_t parts = std::min(grid.size(), PartsOfSum(rows, pixels, c.outputs));
  const PartialSums sums(parts, gradient, rows, c.outputs);
  ForEachTask(parts * c.groups, rows, 2 * kTileRows, 1, pixels * c.groups, outputs, false, workers,
              [&](int64_t task, nn::Range own_rows, nn::Range columns) HWY_ATTR {
                const int64_t part = task / c.groups, group = task % c.groups;
                AddFilterGradient(c, {x + group * inputs, inputs, c.inputs},
                                  upstream + group * outputs, grid,
                                  nn::Piece(grid.size(), part, parts), own_rows, columns,
                                  sums[part] + group * outputs);
              });
  sums.Add(c.outputs, {}, workers);
}

void Convolve(const nn::Convolution& c, const float* source, const float* filter, bool transposed,
              const nn::Finish& finish, float* result, const Workers& workers) {
  const nn::Axis &down = c.window.down, &across = c.window.across;
  const int64_t read = transposed ? c.outputs : c.inputs;
  const int64_t channels = transposed ? c.inputs : c.outputs;
  const int64_t height = transposed ? down.inputs : down.outputs;
  const int64_t width = transposed ? across.inputs : across.outputs;
  if (c.window.batch == 0 || height == 0 || width == 0 || channels == 0) return;
  const auto sweeps = [&](const nn::Axis& axis) {
    return transposed ? nn::Backwards(axis) : std::vector{nn::Forwards(axis)};
  };
  std::vector<Pass> passes;
  for (const nn::Sweep& rows : sweeps(down)) {
    for (const nn::Sweep& columns : sweeps(across)) {
      passes.push_back({c.window.batch,
                        rows,
                        columns,
                        {source, read, read},
                        filter,
                        across.taps,
                        c.inputs / c.groups * c.outputs,
                        transposed,
                        result,
                        height,
                        width,
                        channels,
                        finish});
    }
  }
  RunPasses(c, passes, workers);
}

}  // namespace

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin::nn {

namespace {

// Whether it treats each pixel alone, as a dense layer does.
bool IsPointwise(const Convolution& c) {
  const auto keeps = [](const Axis& a) {
    return a.taps == 1 && a.stride == 1 && a.padding == 0 && a.inputs == a.outputs;
  };
  return c.groups == 1 && keeps(c.window.down) && keeps(c.window.across);
}

int64_t Pixels(const Window& w) { return w.batch * w.down.inputs * w.across.inputs; }

}  // namespace

void Convolve(const Convolution& c, const float* x, const float* filter, const Finish& finish,
              float* y, const Machine& machine) {
  if (IsPointwise(c)) {
    return DenseForward({x, filter, Pixels(c.window), c.inputs, c.outputs, false}, finish, y,
                        machine);
  }
  if (SuitsWinograd(c)) return WinogradConvolve(c, x, filter, false, finish, y, machine);
  TF_PLUGIN_DISPATCH(machine.instruction_set, Convolve)(c, x, filter, false, finish, y,
                                                        machine.workers);
}

void ConvolveBackwards(const Convolution& c, const float* y, const float* filter,
                       const Finish& finish, float* x, const Machine& machine) {
  if (IsPointwise(c)) {
    return DenseForward({y, filter, Pixels(c.window), c.outputs, c.inputs, true}, finish, x,
                        machine);
  }
  if (SuitsWinograd(c)) return WinogradConvolve(c, y, filter, true, finish, x, machine);
  TF_PLUGIN_DISPATCH(machine.instruction_set, Convolve)(c, y, filter, true, finish, x,
                                                        machine.workers);
}

void FilterGradient(const Convolution& c, const float* x, const float* upstream, float* gradient,
                    const Machine& machine) {
  if (IsPointwise(c)) {
    return DenseBackward({x, nullptr, Pixels(c.window), c.inputs, c.outputs, false}, upstream,
                         nullptr, gradient, false, machine);
  }
  if (SuitsWinograd(c)) return WinogradFilterGradient(c, x, upstream, gradient, machine);
  TF_PLUGIN_DISPATCH(machine.instruction_set, FilterGradient)(c, x, upstream, gradient,
                                                              machine.workers);
}

}  // namespace tf_plugin::nn
#endif
