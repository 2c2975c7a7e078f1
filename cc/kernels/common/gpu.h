// Joins kernels to the CUDA core. They are registered for the GPU only when the user opts in.
#ifndef TF_PLUGIN_CC_KERNELS_COMMON_GPU_H_
#define TF_PLUGIN_CC_KERNELS_COMMON_GPU_H_

#include <functional>
#include <string>
#include <vector>

#include "cc/core/cuda/runtime.h"
#include "cc/kernels/common/native_kernel.h"

namespace tf_plugin {

// Calls `queue` with the op's stream and its GPU's context current, and turns failures into a
// status.
absl::Status OnGpuStream(tf::OpKernelContext* context,
                         const std::function<void(cuda::Runtime&, cuda::Stream)>& queue);

struct GpuKernel {
  std::string op;
  std::vector<std::string> host_inputs;  // Those that the kernel reads itself.
  tf::OpKernel* (*make)(tf::OpKernelConstruction*);
};

// Adds a kernel to those that opting in registers. Call it while the library loads.
bool OfferGpuKernel(GpuKernel kernel);

template <class Kernel>
bool OfferGpuKernel(std::string op, std::vector<std::string> host_inputs = {}) {
  return OfferGpuKernel(
      {std::move(op), std::move(host_inputs),
       [](tf::OpKernelConstruction* context) -> tf::OpKernel* { return new Kernel(context); }});
}

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_KERNELS_COMMON_GPU_H_
