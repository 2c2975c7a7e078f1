#include <cstring>
#include <string>

#include "cc/core/image/warp.h"
#include "cc/kernels/native_kernel.h"

namespace tf_plugin {
namespace {

absl::Status CheckInputs(const tf::Tensor& images, const tf::Tensor& transforms,
                         const tf::Tensor& output_shape, const tf::Tensor& fill) {
  if (images.dims() != 4) {
    return InvalidArgument("images must have shape [batch, height, width, channels]; got ",
                           images.shape().DebugString());
  }
  if (images.dim_size(1) > kMaxImageSide || images.dim_size(2) > kMaxImageSide) {
    return InvalidArgument("images must have a height and width of at most ", kMaxImageSide,
                           "; got shape ", images.shape().DebugString());
  }
  if (transforms.dims() != 2 || transforms.dim_size(1) != 8 ||
      (transforms.dim_size(0) != 1 && transforms.dim_size(0) != images.dim_size(0))) {
    return InvalidArgument("transforms must have shape [1,8] or [", images.dim_size(0), ",8]; got ",
                           transforms.shape().DebugString());
  }
  if (output_shape.dims() != 1 || output_shape.dim_size(0) != 2) {
    return InvalidArgument("output_shape must hold a height and a width; got shape ",
                           output_shape.shape().DebugString());
  }
  for (int i = 0; i < 2; ++i) {
    if (const int32_t side = output_shape.vec<int32_t>()(i); side < 0 || side > kMaxImageSide) {
      return InvalidArgument("output_shape must be from 0 to ", kMaxImageSide, "; got ", side);
    }
  }
  const tf::TensorShape& shape = fill.shape();
  if (shape.dims() > 2 ||
      (shape.dims() > 0 && shape.dim_size(shape.dims() - 1) != images.dim_size(3)) ||
      (shape.dims() == 2 && shape.dim_size(0) != images.dim_size(0))) {
    return InvalidArgument("fill_value must have shape [], [channels] or [batch,channels]; got ",
                           shape.DebugString(), " for images of shape ",
                           images.shape().DebugString());
  }
  return absl::OkStatus();
}

absl::Status FillForEachChannel(tf::OpKernelContext* context, const tf::Tensor& fill,
                                int64_t channels, tf::Tensor* per_channel) {
  if (fill.dims() > 0) {
    *per_channel = fill;
    return absl::OkStatus();
  }
  TF_PLUGIN_RETURN_IF_ERROR(context->allocate_temp(fill.dtype(), {channels}, per_channel));
  const size_t size = fill.TotalBytes();
  for (int64_t c = 0; c < channels; ++c) {
    std::memcpy(static_cast<char*>(per_channel->data()) + c * size, fill.data(), size);
  }
  return absl::OkStatus();
}

class ProjectiveWarpKernel : public NativeKernel {
 public:
  explicit ProjectiveWarpKernel(tf::OpKernelConstruction* context) : NativeKernel(context) {
    std::string interpolation, fill_mode;
    OP_REQUIRES_OK(context, context->GetAttr("interpolation", &interpolation));
    OP_REQUIRES_OK(context, context->GetAttr("fill_mode", &fill_mode));
    OP_REQUIRES_VALUE(type_, context, ToElementType(context->input_type(0)));
    interpolation_ =
        interpolation == "nearest" ? Interpolation::kNearest : Interpolation::kBilinear;
    fill_mode_ = fill_mode == "constant"  ? FillMode::kConstant
                 : fill_mode == "nearest" ? FillMode::kNearest
                 : fill_mode == "reflect" ? FillMode::kReflect
                                          : FillMode::kWrap;
  }

 private:
  absl::Status Run(tf::OpKernelContext* context) const override {
    const tf::Tensor& images = context->input(0);
    const tf::Tensor& transforms = context->input(1);
    TF_PLUGIN_RETURN_IF_ERROR(
        CheckInputs(images, transforms, context->input(2), context->input(3)));
    const int64_t batch = images.dim_size(0), channels = images.dim_size(3);
    const int64_t height = context->input(2).vec<int32_t>()(0);
    const int64_t width = context->input(2).vec<int32_t>()(1);

    tf::Tensor* output = nullptr;
    TF_PLUGIN_RETURN_IF_ERROR(
        AllocateOutput(context, 0, {batch, height, width, channels}, &output));
    if (output->NumElements() == 0) return absl::OkStatus();
    tf::Tensor fill;
    TF_PLUGIN_RETURN_IF_ERROR(FillForEachChannel(context, context->input(3), channels, &fill));

    const SourceBatch source = {type_,
                                images.data(),
                                images.dim_size(1),
                                images.dim_size(2),
                                channels,
                                interpolation_,
                                fill_mode_,
                                fill.data(),
                                fill.dims() == 2 ? channels : 0};
    const Warp warp = {source,
                       transforms.flat<float>().data(),
                       transforms.dim_size(0) == 1 ? 0 : 8,
                       height,
                       width,
                       output->data()};
    ParallelFor(context, batch * height, width * (4.0 + channels),
                [&](int64_t begin, int64_t end) { WarpRows(warp, begin, end, instruction_set()); });
    return absl::OkStatus();
  }

  ElementType type_;
  Interpolation interpolation_;
  FillMode fill_mode_;
};

REGISTER_KERNEL_BUILDER(Name("ProjectiveWarp").Device(tf::DEVICE_CPU), ProjectiveWarpKernel);

}  // namespace
}  // namespace tf_plugin
