#include "cc/core/cuda/warp.h"

#include <algorithm>
#include <string>

#include "cc/core/cuda/warp_arguments.h"

namespace tf_plugin::cuda {
namespace {

// Each number of channels up to this one gets a kernel of its own.
constexpr int kFewChannels = 4;

enum class Pass { kWarp, kImageGradient, kCoordinateGradient, kTransformGradient, kFillGradient };

bool IsListed(const Warp& warp) { return warp.positions.transforms == nullptr; }

Pass PassFor(const Warp& warp, Target target) {
  if (target == Target::kImages) return Pass::kImageGradient;
  if (target == Target::kFill) return Pass::kFillGradient;
  return IsListed(warp) ? Pass::kCoordinateGradient : Pass::kTransformGradient;
}

Tiling TilingFor(const Warp& warp, Pass pass) {
  const int64_t channels = warp.source.channels;
  int pixel_threads = 1;
  if (pass != Pass::kFillGradient && (channels > kFewChannels || pass == Pass::kImageGradient)) {
    while (pixel_threads < std::min<int64_t>(channels, kGroupThreads)) pixel_threads *= 2;
  }
  if (IsListed(warp)) return {pixel_threads, kBlockThreads / pixel_threads, 4};
  return {pixel_threads, 8, 4};
}

// One launch over the tiles of every output image.
class TiledLaunch {
 public:
  TiledLaunch(const Warp& warp, Pass pass)
      : warp_(warp), pass_(pass), tiling_(TilingFor(warp, pass)) {
    const Positions& positions = warp.positions;
    rows_ = IsListed(warp) ? 1 : positions.rows();
    columns_ = IsListed(warp) ? positions.points : positions.row_length;
    tiles_across_ = DivideUp(columns_, tiling_.width());
    tiles_down_ = DivideUp(rows_, tiling_.height());
  }

  // How many values the gradient has for each image, where they are sums over all of its points.
  int64_t sums_per_image() const {
    if (pass_ == Pass::kTransformGradient) return 8;
    return pass_ == Pass::kFillGradient ? warp_.source.channels : 0;
  }
  int64_t shares_per_sum() const { return tiles_across_ * tiles_down_ * kBlockGroups; }

  void Run(Runtime& runtime, Stream stream, const void* upstream, void* output) const {
    const int64_t blocks = warp_.batch * tiles_across_ * tiles_down_;
    if (blocks == 0) return;
    const WarpArguments arguments = {warp_.source,
                                     warp_.scalar_fill ? 0 : 1,
                                     warp_.positions,
                                     rows_,
                                     columns_,
                                     static_cast<uint32_t>(tiles_across_),
                                     static_cast<uint32_t>(tiles_down_),
                                     upstream,
                                     output};
    runtime.Launch(stream, runtime.Load(Name()), blocks, &arguments);
  }

 private:
  KernelName Name() const {
    // In the order of the passes.
    constexpr const char* kKernels[] = {"WarpKernel", "ImageGradientKernel",
                                        "CoordinateGradientKernel", "TransformGradientKernel",
                                        "FillGradientKernel"};
    const SourceBatch& source = warp_.source;
    // 32-bit offsets are quicker. The margin is for the tiles that reach beyond the output.
    const int64_t pixels = std::max(source.height * source.width, warp_.positions.points);
    const bool small = pixels < (int64_t{1} << 30) / std::max<int64_t>(source.channels, 2);
    const auto number = [](auto value) { return std::to_string(static_cast<int>(value)); };
    return {pass_ == Pass::kWarp ? "warp-device.h" : "warp_gradient-device.h",
            std::string(kKernels[static_cast<int>(pass_)]) + "<Tile<" + TypeName(source.type) +
                (small ? ", int32_t, " : ", int64_t, ") + (IsListed(warp_) ? "true" : "false") +
                ", Interpolation(" + number(source.interpolation) + "), FillMode(" +
                number(source.fill_mode) + "), " +
                number(source.channels <= kFewChannels ? source.channels : 0) + ", " +
                number(tiling_.pixel_threads) + ", " + number(tiling_.step_width) + ", " +
                number(tiling_.steps) + ">>"};
  }

  const Warp& warp_;
  const Pass pass_;
  const Tiling tiling_;
  int64_t rows_, columns_, tiles_across_, tiles_down_;
};

}  // namespace

void Sample(Runtime& runtime, Stream stream, const Warp& warp, void* output) {
  TiledLaunch(warp, Pass::kWarp).Run(runtime, stream, nullptr, output);
}

int64_t ScratchSize(const Warp& warp, Target target) {
  const TiledLaunch launch(warp, PassFor(warp, target));
  return warp.batch * launch.sums_per_image() * launch.shares_per_sum();
}

void Differentiate(Runtime& runtime, Stream stream, const Warp& warp, Target target,
                   const void* upstream, double* scratch, void* output) {
  const SourceBatch& source = warp.source;
  const TiledLaunch launch(warp, PassFor(warp, target));
  if (target == Target::kImages) {
    const size_t element = source.type == ElementType::kFloat64 ? sizeof(double) : sizeof(float);
    runtime.Zero(stream, output,
                 element * warp.batch * source.height * source.width * source.channels);
  }
  const int64_t sums = warp.batch * launch.sums_per_image();
  if (sums == 0) return launch.Run(runtime, stream, upstream, output);

  launch.Run(runtime, stream, upstream, scratch);
  const SumArguments arguments = {scratch, sums, launch.shares_per_sum(), output};
  const Kernel sum = runtime.Load(
      {"warp_gradient-device.h", std::string("SumKernel<") + TypeName(source.type) + ">"});
  runtime.Launch(stream, sum, DivideUp(sums, kBlockGroups), &arguments);
}

}  // namespace tf_plugin::cuda
