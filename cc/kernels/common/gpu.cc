#include "cc/kernels/common/gpu.h"

#include <atomic>
#include <mutex>

#include "tensorflow/core/framework/kernel_def_builder.h"
#include "xla/stream_executor/activate_context.h"
#include "xla/stream_executor/stream.h"
#include "xla/stream_executor/stream_executor.h"

namespace tf_plugin {
namespace {

// Set before any kernel is registered, and never freed, since kernels cannot be unregistered.
std::atomic<cuda::Runtime*> runtime = nullptr;

std::vector<GpuKernel>& OfferedKernels() {
  static std::vector<GpuKernel> kernels;
  return kernels;
}

}  // namespace

bool OfferGpuKernel(GpuKernel kernel) {
  OfferedKernels().push_back(std::move(kernel));
  return true;
}

absl::Status OnGpuStream(tf::OpKernelContext* context,
                         const std::function<void(cuda::Runtime&, cuda::Stream)>& queue) {
  const tf::DeviceContext* device = context->op_device_context();
  if (device == nullptr || device->stream() == nullptr) {
    return absl::InternalError("TensorFlow gave the op no GPU stream");
  }
  const auto active = device->stream()->parent()->Activate();
  try {
    queue(*runtime, {device->stream()->platform_specific_handle().stream});
  } catch (const cuda::Error& error) {
    return absl::InternalError(error.what());
  }
  return absl::OkStatus();
}

// Returns null, or why a library could not be opened. Only the first success has any effect.
extern "C" __attribute__((visibility("default"))) const char* TfPluginRegisterGpuKernels(
    const char* driver_path, const char* nvrtc_path) {
  static std::mutex mutex;
  static thread_local std::string cause;
  const std::lock_guard<std::mutex> lock(mutex);
  if (runtime != nullptr) return nullptr;
  try {
    runtime = new cuda::Runtime(driver_path, nvrtc_path);
  } catch (const cuda::Error& error) {
    return (cause = error.what()).c_str();
  }
  for (const GpuKernel& kernel : OfferedKernels()) {
    tf::KernelDefBuilder builder(kernel.op.c_str());
    builder.Device(tf::DEVICE_GPU);
    for (const std::string& input : kernel.host_inputs) builder.HostMemory(input.c_str());
    tf::kernel_factory::OpKernelRegistrar(builder.Build(), kernel.op, kernel.make);
  }
  return nullptr;
}

}  // namespace tf_plugin
