#include "cc/core/image/warp_gradient.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "cc/kernels/common/gpu.h"
#include "cc/kernels/image/sampling_kernel.h"
#include "tensorflow/core/util/determinism.h"

namespace tf_plugin {
namespace {

template <bool kProjected>
class GradientKernel : public SamplingKernel {
 public:
  explicit GradientKernel(tf::OpKernelConstruction* context) : SamplingKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("with_respect_to", &target_));
    OP_REQUIRES(context, !antialias() || target_ == "images",
                absl::UnimplementedError("With antialias, with_respect_to must be images"));
  }

 private:
  absl::Status Read(tf::OpKernelContext* context, Problem* problem) const {
    const tf::Tensor& upstream = context->input(3);
    if (!kProjected) {
      TF_PLUGIN_RETURN_IF_ERROR(ReadListed(context, context->input(2), problem));
    } else if (upstream.dims() == 4) {
      TF_PLUGIN_RETURN_IF_ERROR(ReadProjected(context, context->input(2), upstream.dim_size(1),
                                              upstream.dim_size(2), problem));
    } else {
      return InvalidArgument("upstream must have rank 4; got shape ",
                             upstream.shape().DebugString());
    }
    return CheckShape(upstream, "upstream", problem->output_shape);
  }

  std::vector<int64_t> GradientShape(const Problem& problem) const {
    const SourceBatch& source = problem.source;
    if (target_ == "images") return {problem.batch, source.height, source.width, source.channels};
    if (target_ == "fill_value") return {problem.batch, source.channels};
    if (kProjected) return {problem.batch, 8};
    return {problem.batch, problem.positions.points, 2};
  }

  absl::Status Run(tf::OpKernelContext* context) const override {
    Problem problem;
    TF_PLUGIN_RETURN_IF_ERROR(Read(context, &problem));
    tf::Tensor* output = nullptr;
    TF_PLUGIN_RETURN_IF_ERROR(AllocateOutput(context, 0, GradientShape(problem), &output));
    if (output->NumElements() == 0) return absl::OkStatus();
    if (on_gpu()) return DifferentiateOnGpu(context, problem, output);
    if (context->input(3).NumElements() == 0) {
      std::memset(output->data(), 0, output->TotalBytes());
      return absl::OkStatus();
    }

    const WarpGradient warp = {problem.source, problem.positions, context->input(3).data(),
                               antialias()};
    if (target_ == "fill_value") return SumShares(context, problem, warp, FillGradientRows, output);
    if (target_ == "images") {
      Scatter(context, problem, warp, output);
    } else if (kProjected) {
      return SumShares(context, problem, warp, TransformGradientRows, output);
    } else {
      ParallelFor(context, problem.rows(), 2 * problem.cycles_per_row(),
                  [&](int64_t begin, int64_t end) {
                    CoordinateGradientRows(warp, begin, end, output->data(), instruction_set());
                  });
    }
    return absl::OkStatus();
  }

  absl::Status DifferentiateOnGpu(tf::OpKernelContext* context, const Problem& problem,
                                  tf::Tensor* output) const {
    const tf::Tensor& upstream = context->input(3);
    if (upstream.NumElements() == 0) {
      return OnGpuStream(context, [&](cuda::Runtime& gpu, cuda::Stream stream) {
        gpu.Zero(stream, output->data(), output->TotalBytes());
      });
    }
    const cuda::Target target = target_ == "images"      ? cuda::Target::kImages
                                : target_ == "positions" ? cuda::Target::kPositions
                                                         : cuda::Target::kFill;
    if (target == cuda::Target::kImages && tf::OpDeterminismRequired()) {
      return absl::UnimplementedError(
          "The CUDA kernel's gradient to the images is not deterministic. Enable op determinism "
          "before the function is traced, so that stock ops are used.");
    }
    // TensorFlow hands this memory out again only to work that is queued later on the same stream.
    tf::Tensor scratch;
    TF_PLUGIN_RETURN_IF_ERROR(context->allocate_temp(
        tf::DT_DOUBLE, {cuda::ScratchSize(problem.ForGpu(), target)}, &scratch));
    return OnGpuStream(context, [&](cuda::Runtime& gpu, cuda::Stream stream) {
      cuda::Differentiate(gpu, stream, problem.ForGpu(), target, upstream.data(),
                          static_cast<double*>(scratch.data()), output->data());
    });
  }

  // Each thread owns the pixels that it writes. With more threads than images, each image is cut
  // into bands of rows, at the cost of going through its positions once for each band.
  void Scatter(tf::OpKernelContext* context, const Problem& problem, const WarpGradient& warp,
               tf::Tensor* output) const {
    const int64_t threads = IntraOpWorkers(context).count;
    const int64_t height = problem.source.height;
    const int64_t bands = std::max<int64_t>(std::min(threads / problem.batch, height / 16), 1);
    const double cycles_per_band = 2 * problem.cycles_per_row() * problem.positions.rows();
    ParallelFor(context, problem.batch * bands, cycles_per_band, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        ImageGradientRows(warp, i / bands, i % bands * height / bands,
                          (i % bands + 1) * height / bands, output->data(), instruction_set());
      }
    });
  }

  // Rows are worked out in parallel and added up in order.
  absl::Status SumShares(tf::OpKernelContext* context, const Problem& problem,
                         const WarpGradient& warp, decltype(&FillGradientRows) write_shares,
                         tf::Tensor* output) const {
    const int64_t rows = problem.positions.rows(), entries = output->dim_size(1);
    tf::Tensor buffer;
    TF_PLUGIN_RETURN_IF_ERROR(
        context->allocate_temp(tf::DT_DOUBLE, {problem.batch, rows, entries}, &buffer));
    auto shares = buffer.tensor<double, 3>();
    ParallelFor(context, problem.rows(), 2 * problem.cycles_per_row(),
                [&](int64_t begin, int64_t end) {
                  write_shares(warp, begin, end, shares.data(), instruction_set());
                });
    for (int64_t image = 0; image < problem.batch; ++image) {
      for (int64_t entry = 0; entry < entries; ++entry) {
        double sum = 0;
        for (int64_t row = 0; row < rows; ++row) sum += shares(image, row, entry);
        if (output->dtype() == tf::DT_DOUBLE) {
          output->matrix<double>()(image, entry) = sum;
        } else {
          output->matrix<float>()(image, entry) = sum;
        }
      }
    }
    return absl::OkStatus();
  }

  std::string target_;
};

REGISTER_KERNEL_BUILDER(Name("ProjectiveWarpGrad").Device(tf::DEVICE_CPU), GradientKernel<true>);
REGISTER_KERNEL_BUILDER(Name("ResampleGrad").Device(tf::DEVICE_CPU), GradientKernel<false>);

[[maybe_unused]] const bool kWarpGradientOffered[] = {
    OfferGpuKernel<GradientKernel<true>>("ProjectiveWarpGrad"),
    OfferGpuKernel<GradientKernel<false>>("ResampleGrad"),
};

}  // namespace
}  // namespace tf_plugin
