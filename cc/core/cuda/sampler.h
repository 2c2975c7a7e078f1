// One dense step of a sampler on a GPU.
#ifndef TF_PLUGIN_CC_CORE_CUDA_SAMPLER_H_
#define TF_PLUGIN_CC_CORE_CUDA_SAMPLER_H_

#include <cstdint>
#include <vector>

#include "cc/core/cuda/runtime.h"
#include "cc/core/optimizers/sampler.h"

namespace tf_plugin::cuda {

// The variables are dense, lie in device memory, and have `sizes` elements. One launch updates up
// to 800 of one type. If a kernel does not compile, no variable changes.
void ApplySampler(Runtime& runtime, Stream stream, const SamplerStep& step,
                  const std::vector<SamplerVariable>& variables, const std::vector<int64_t>& sizes);

}  // namespace tf_plugin::cuda

#endif  // TF_PLUGIN_CC_CORE_CUDA_SAMPLER_H_
