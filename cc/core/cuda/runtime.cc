#include "cc/core/cuda/runtime.h"

#include <limits>

#include "cc/core/cuda/threads.h"

namespace tf_plugin::cuda {
namespace {

// Driver 530, from CUDA 12.1, is the first that takes more than 4 KB of arguments.
constexpr int kLeastDriverVersion = 12010;
constexpr int kMajorCapabilityAttribute = 75, kMinorCapabilityAttribute = 76;
constexpr void* kNone = nullptr;

}  // namespace

template <class... Arguments>
void Runtime::Call(const char* name, Arguments... arguments) const {
  if (const int result = driver_.Call(name, arguments...); result != 0) {
    const char* cause = nullptr;
    driver_.Call("cuGetErrorString", result, &cause);
    throw Error(std::string(name) + ": " + (cause ? cause : "error " + std::to_string(result)));
  }
}

int Runtime::Capability() const {
  int version = 0, device = 0, major = 0, minor = 0;
  Call("cuDriverGetVersion", &version);
  if (version < kLeastDriverVersion)
    throw Error("The CUDA kernels need NVIDIA driver 530 or later");
  Call("cuCtxGetDevice", &device);
  Call("cuDeviceGetAttribute", &major, kMajorCapabilityAttribute, device);
  Call("cuDeviceGetAttribute", &minor, kMinorCapabilityAttribute, device);
  return 10 * major + minor;
}

Kernel Runtime::Load(const KernelName& name) {
  uint64_t context = 0;  // Unlike a context's address, its id is never used again.
  Call("cuCtxGetId", kNone, &context);
  const std::lock_guard<std::mutex> lock(mutex_);
  Kernel& kernel = kernels_[{context, name.type}];
  if (kernel.handle == nullptr) {
    const int capability = Capability();
    std::string& image = images_[{capability, name.type}];
    if (image.empty()) image = compiler_.Compile(name, capability);
    void* module = nullptr;
    Call("cuModuleLoadData", &module, image.data());
    Call("cuModuleGetFunction", &kernel.handle, module, kEntryPoint);
  }
  return kernel;
}

void Runtime::Launch(Stream stream, Kernel kernel, int64_t blocks, const void* arguments) const {
  if (blocks == 0) return;
  if (blocks > std::numeric_limits<int32_t>::max()) {
    throw Error("The input is too large for the GPU: it takes 2^31 blocks of threads or more");
  }
  Call("cuLaunchKernel", kernel.handle, static_cast<unsigned>(blocks), 1u, 1u,
       unsigned{kBlockThreads}, 1u, 1u, /*shared memory*/ 0u, stream.handle, &arguments, kNone);
}

void Runtime::Zero(Stream stream, void* memory, size_t bytes) const {
  if (bytes > 0) Call("cuMemsetD8Async", memory, uint8_t{0}, bytes, stream.handle);
}

void Runtime::Copy(Stream stream, void* to, const void* from, size_t bytes) const {
  if (bytes > 0) Call("cuMemcpyDtoDAsync_v2", to, from, bytes, stream.handle);
}

}  // namespace tf_plugin::cuda
