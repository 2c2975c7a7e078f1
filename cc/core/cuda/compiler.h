// Compiles one kernel at a time with NVRTC. It needs no GPU.
#ifndef TF_PLUGIN_CC_CORE_CUDA_COMPILER_H_
#define TF_PLUGIN_CC_CORE_CUDA_COMPILER_H_

#include <string>

#include "cc/core/cuda/shared_library.h"
#include "cc/core/runtime/element_type.h"

namespace tf_plugin::cuda {

// A kernel is a type with `static void Run(const Arguments&, Thread)`.
struct KernelName {
  const char* header;  // Within this folder.
  std::string type;    // With its template arguments.
};

// How a kernel's template arguments spell an element type.
const char* TypeName(ElementType type);

// The name of the one function in a compiled image.
inline constexpr char kEntryPoint[] = "TfPluginKernel";

class Compiler {
 public:
  explicit Compiler(const std::string& nvrtc_path) : nvrtc_(nvrtc_path) {}

  // An image for the driver to load. `capability` is 90 for compute capability 9.0.
  std::string Compile(const KernelName& kernel, int capability) const;

 private:
  template <class... Arguments>
  void Call(const char* name, Arguments... arguments) const;
  std::string Read(void* program, const std::string& part) const;
  int NewestArchitectureUpTo(int capability) const;

  SharedLibrary nvrtc_;
};

}  // namespace tf_plugin::cuda

#endif  // TF_PLUGIN_CC_CORE_CUDA_COMPILER_H_
