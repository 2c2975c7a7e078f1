// The text of every header that the kernels include, held in the library for NVRTC.
#ifndef TF_PLUGIN_CC_CORE_CUDA_SOURCES_H_
#define TF_PLUGIN_CC_CORE_CUDA_SOURCES_H_

#include <vector>

namespace tf_plugin::cuda {

struct Header {
  const char* name;  // As it is written in an #include.
  const char* text;
};

std::vector<Header> KernelHeaders();

}  // namespace tf_plugin::cuda

#endif  // TF_PLUGIN_CC_CORE_CUDA_SOURCES_H_
