// Loads kernels and queues work, through the CUDA driver. Every call is for the calling thread's
// current context, returns without waiting for the GPU, and throws Error if it fails.
#ifndef TF_PLUGIN_CC_CORE_CUDA_RUNTIME_H_
#define TF_PLUGIN_CC_CORE_CUDA_RUNTIME_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "cc/core/cuda/compiler.h"
#include "cc/core/cuda/shared_library.h"

namespace tf_plugin::cuda {

struct Stream {
  void* handle;  // A CUstream.
};

struct Kernel {
  void* handle;  // A CUfunction.
};

// One instance serves every GPU and thread of a process.
class Runtime {
 public:
  Runtime(const std::string& driver_path, const std::string& nvrtc_path)
      : driver_(driver_path), compiler_(nvrtc_path) {}

  // Compiles the kernel the first time that a context asks for it.
  Kernel Load(const KernelName& name);

  // `arguments` points to the kernel's `Arguments`, which are copied before this returns.
  void Launch(Stream stream, Kernel kernel, int64_t blocks, const void* arguments) const;

  void Zero(Stream stream, void* memory, size_t bytes) const;
  void Copy(Stream stream, void* to, const void* from, size_t bytes) const;

 private:
  template <class... Arguments>
  void Call(const char* name, Arguments... arguments) const;
  int Capability() const;

  const SharedLibrary driver_;
  const Compiler compiler_;
  std::mutex mutex_;
  std::map<std::pair<int, std::string>, std::string> images_;   // By capability and type.
  std::map<std::pair<uint64_t, std::string>, Kernel> kernels_;  // By context and type.
};

}  // namespace tf_plugin::cuda

#endif  // TF_PLUGIN_CC_CORE_CUDA_RUNTIME_H_
