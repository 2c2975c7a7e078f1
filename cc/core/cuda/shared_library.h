// NVIDIA's libraries are opened at run time, so that building needs no CUDA toolkit.
#ifndef TF_PLUGIN_CC_CORE_CUDA_SHARED_LIBRARY_H_
#define TF_PLUGIN_CC_CORE_CUDA_SHARED_LIBRARY_H_

#include <dlfcn.h>

#include <string>

#include "cc/core/cuda/error.h"

namespace tf_plugin::cuda {

// It is never closed, since kernels may be running while the process exits.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_NOW)) {
    if (handle_ == nullptr) throw Error(dlerror());
  }

  // Calls the function `name`, whose parameters must have exactly the types of `arguments`.
  template <class Result = int, class... Arguments>
  Result Call(const char* name, Arguments... arguments) const {
    void* function = dlsym(handle_, name);
    if (function == nullptr) throw Error(dlerror());
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
  }

 private:
  void* handle_;
};

}  // namespace tf_plugin::cuda

#endif  // TF_PLUGIN_CC_CORE_CUDA_SHARED_LIBRARY_H_
