#include "cc/kernels/image/sampling_kernel.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "cc/core/image/warp.h"
#include "cc/kernels/common/gpu.h"

namespace tf_plugin {
namespace {

// `names` is in the enumeration's order. Case is ignored, since the stock op uses capitals.
template <class Enumeration>
absl::Status ReadChoice(tf::OpKernelConstruction* context, const char* attribute,
                        const std::vector<std::string>& names, Enumeration* choice) {
  std::string name;
  TF_PLUGIN_RETURN_IF_ERROR(context->GetAttr(attribute, &name));
  const auto found = std::find(names.begin(), names.end(), absl::AsciiStrToLower(name));
  if (found == names.end()) {
    return InvalidArgument(attribute, " must be one of ", absl::StrJoin(names, ", "), "; got ",
                           name);
  }
  *choice = static_cast<Enumeration>(found - names.begin());
  return absl::OkStatus();
}

absl::Status CheckSource(const tf::TensorShape& images, const tf::TensorShape& fill) {
  if (images.dims() != 4) {
    return InvalidArgument("images must have shape [batch, height, width, channels]; got ",
                           images.DebugString());
  }
  if (images.dim_size(1) > kMaxImageSide || images.dim_size(2) > kMaxImageSide) {
    return InvalidArgument("images must have a height and width of at most ", kMaxImageSide,
                           "; got shape ", images.DebugString());
  }
  // An empty tensor can have any number, and a scalar fill is repeated for each.
  if (images.dim_size(3) > kMaxImageSide) {
    return InvalidArgument("images has too many channels: at most ", kMaxImageSide, "; got shape ",
                           images.DebugString());
  }
  if (fill.dims() > 2 ||
      (fill.dims() > 0 && fill.dim_size(fill.dims() - 1) != images.dim_size(3)) ||
      (fill.dims() == 2 && fill.dim_size(0) != images.dim_size(0))) {
    return InvalidArgument("fill_value must have shape [], [channels] or [batch,channels]; got ",
                           fill.DebugString(), " for images of shape ", images.DebugString());
  }
  return absl::OkStatus();
}

}  // namespace

SamplingKernel::SamplingKernel(tf::OpKernelConstruction* context) : NativeKernel(context) {
  OP_REQUIRES_VALUE(type_, context, ToElementType(context->input_type(0)));
  OP_REQUIRES_OK(context, ReadAttributes(context));
}

absl::Status SamplingKernel::ReadAttributes(tf::OpKernelConstruction* context) {
  if (context->HasAttr("round_integers")) {
    TF_PLUGIN_RETURN_IF_ERROR(context->GetAttr("round_integers", &round_integers_));
  }
  if (context->HasAttr("antialias")) {
    TF_PLUGIN_RETURN_IF_ERROR(context->GetAttr("antialias", &antialias_));
  }
  if (antialias_ && on_gpu()) {
    return absl::UnimplementedError(
        "The CUDA kernels do not antialias. Trace the function for the GPU, so that stock ops are "
        "used.");
  }
  TF_PLUGIN_RETURN_IF_ERROR(
      ReadChoice(context, "interpolation", {"nearest", "bilinear", "bicubic"}, &interpolation_));
  return ReadChoice(context, "fill_mode", {"constant", "nearest", "reflect", "wrap", "mirror"},
                    &fill_mode_);
}

absl::Status SamplingKernel::ReadSource(tf::OpKernelContext* context, const tf::Tensor& fill,
                                        Problem* problem) const {
  const tf::Tensor& images = context->input(0);
  TF_PLUGIN_RETURN_IF_ERROR(CheckSource(images.shape(), fill.shape()));
  problem->batch = images.dim_size(0);
  const int64_t channels = images.dim_size(3);
  problem->fill = fill;
  // The CPU code wants a value for each channel.
  if (fill.dims() == 0 && problem->batch > 0 && !on_gpu()) {
    TF_PLUGIN_RETURN_IF_ERROR(context->allocate_temp(fill.dtype(), {channels}, &problem->fill));
    const size_t size = fill.TotalBytes();
    for (int64_t c = 0; c < channels; ++c) {
      std::memcpy(static_cast<char*>(problem->fill.data()) + c * size, fill.data(), size);
    }
  }
  problem->source = {type_,
                     images.data(),
                     images.dim_size(1),
                     images.dim_size(2),
                     channels,
                     interpolation_,
                     fill_mode_,
                     problem->fill.data(),
                     fill.dims() == 2 ? channels : 0,
                     round_integers_};
  return absl::OkStatus();
}

absl::Status SamplingKernel::ReadProjected(tf::OpKernelContext* context, const tf::Tensor& fill,
                                           int64_t height, int64_t width, Problem* problem) const {
  TF_PLUGIN_RETURN_IF_ERROR(ReadSource(context, fill, problem));
  const tf::Tensor& transforms = context->input(1);
  if (transforms.dims() != 2 || transforms.dim_size(1) != 8 ||
      (transforms.dim_size(0) != 1 && transforms.dim_size(0) != problem->batch)) {
    return InvalidArgument("transforms must have shape [1,8] or [", problem->batch, ",8]; got ",
                           transforms.shape().DebugString());
  }
  if (std::min(height, width) < 0 || std::max(height, width) > kMaxImageSide) {
    return InvalidArgument("output_shape must be from 0 to ", kMaxImageSide, "; got ", height,
                           " by ", width);
  }
  problem->positions = Positions::Projected(transforms.flat<float>().data(),
                                            transforms.dim_size(0) == 1 ? 0 : 8, height, width);
  problem->output_shape = {problem->batch, height, width, problem->source.channels};
  return absl::OkStatus();
}

absl::Status SamplingKernel::ReadProjectedToSize(tf::OpKernelContext* context,
                                                 const tf::Tensor& fill, Problem* problem) const {
  const tf::Tensor& size = context->input(2);
  if (size.dims() != 1 || size.dim_size(0) != 2) {
    return InvalidArgument("output_shape must hold a height and a width; got shape ",
                           size.shape().DebugString());
  }
  return ReadProjected(context, fill, size.vec<int32_t>()(0), size.vec<int32_t>()(1), problem);
}

absl::Status SamplingKernel::ReadListed(tf::OpKernelContext* context, const tf::Tensor& fill,
                                        Problem* problem) const {
  TF_PLUGIN_RETURN_IF_ERROR(ReadSource(context, fill, problem));
  const tf::Tensor& coordinates = context->input(1);
  if (coordinates.dims() != 3 || coordinates.dim_size(0) != problem->batch ||
      coordinates.dim_size(2) != 2) {
    return InvalidArgument("coordinates must have shape [", problem->batch, ",points,2]; got ",
                           coordinates.shape().DebugString());
  }
  if ((coordinates.dtype() == tf::DT_DOUBLE) != (type_ == ElementType::kFloat64)) {
    return InvalidArgument("coordinates must be float64 for float64 images, and else float32; got ",
                           DtypeName(coordinates.dtype()));
  }
  problem->positions = Positions::Listed(coordinates.data(), coordinates.dim_size(1));
  problem->output_shape = {problem->batch, coordinates.dim_size(1), problem->source.channels};
  return absl::OkStatus();
}

absl::Status SamplingKernel::Sample(tf::OpKernelContext* context, const Problem& problem) const {
  tf::Tensor* output = nullptr;
  TF_PLUGIN_RETURN_IF_ERROR(AllocateOutput(context, 0, problem.output_shape, &output));
  if (output->NumElements() == 0) return absl::OkStatus();
  if (on_gpu()) {
    return OnGpuStream(context, [&](cuda::Runtime& gpu, cuda::Stream stream) {
      cuda::Sample(gpu, stream, problem.ForGpu(), output->data());
    });
  }
  const Warp warp = {problem.source, problem.positions, output->data(), antialias_};
  ParallelFor(context, problem.rows(), problem.cycles_per_row(),
              [&](int64_t begin, int64_t end) { WarpRows(warp, begin, end, instruction_set()); });
  return absl::OkStatus();
}

absl::Status SamplingKernel::WarpProjectively(tf::OpKernelContext* context,
                                              const tf::Tensor& fill) const {
  Problem problem;
  TF_PLUGIN_RETURN_IF_ERROR(ReadProjectedToSize(context, fill, &problem));
  return Sample(context, problem);
}

}  // namespace tf_plugin
