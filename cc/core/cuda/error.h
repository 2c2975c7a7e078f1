// How everything in this folder reports a failure.
#ifndef TF_PLUGIN_CC_CORE_CUDA_ERROR_H_
#define TF_PLUGIN_CC_CORE_CUDA_ERROR_H_

#include <stdexcept>

namespace tf_plugin::cuda {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace tf_plugin::cuda

#endif  // TF_PLUGIN_CC_CORE_CUDA_ERROR_H_
