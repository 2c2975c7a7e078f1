// What the host hands to the sampler kernel.
#ifndef TF_PLUGIN_CC_CORE_CUDA_SAMPLER_ARGUMENTS_H_
#define TF_PLUGIN_CC_CORE_CUDA_SAMPLER_ARGUMENTS_H_

#include <cstdint>

#include "cc/core/cuda/threads.h"
#include "cc/core/optimizers/step.h"

namespace tf_plugin::cuda {

// A thread takes four elements, which is what one Philox counter serves.
inline constexpr int kSamplerBlockElements = 4 * kBlockThreads;

struct SamplerOperand {
  void* weights;
  void* slot;
  const void* gradient;
  int64_t size;
  uint32_t id;
  uint32_t first_block;  // The variables lie end to end on the line of blocks.
};

// The list of variables travels with the launch, so nothing is allocated or copied for it.
template <class Real, int kCapacity>
struct SamplerArguments {
  StepFactors<Real> factors;
  uint64_t seed, step;
  int count;
  SamplerOperand operands[kCapacity];
};

}  // namespace tf_plugin::cuda

#endif  // TF_PLUGIN_CC_CORE_CUDA_SAMPLER_ARGUMENTS_H_
