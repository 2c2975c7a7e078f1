#include "cc/kernels/common/gpu.h"
#include "cc/kernels/image/sampling_kernel.h"

namespace tf_plugin {
namespace {

class ProjectiveWarpKernel : public SamplingKernel {
 public:
  using SamplingKernel::SamplingKernel;

 private:
  absl::Status Run(tf::OpKernelContext* context) const override {
    return WarpProjectively(context, context->input(3));
  }
};

class ResampleKernel : public SamplingKernel {
 public:
  using SamplingKernel::SamplingKernel;

 private:
  absl::Status Run(tf::OpKernelContext* context) const override {
    Problem problem;
    TF_PLUGIN_RETURN_IF_ERROR(ReadListed(context, context->input(2), &problem));
    return Sample(context, problem);
  }
};

REGISTER_KERNEL_BUILDER(Name("ProjectiveWarp").Device(tf::DEVICE_CPU), ProjectiveWarpKernel);
REGISTER_KERNEL_BUILDER(Name("Resample").Device(tf::DEVICE_CPU), ResampleKernel);

[[maybe_unused]] const bool kWarpOffered[] = {
    OfferGpuKernel<ProjectiveWarpKernel>("ProjectiveWarp", {"output_shape"}),
    OfferGpuKernel<ResampleKernel>("Resample"),
};

}  // namespace
}  // namespace tf_plugin
