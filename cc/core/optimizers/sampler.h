// One step of a stochastic gradient sampler. docs/optimizers.md has the update rules.
#ifndef TF_PLUGIN_CC_CORE_OPTIMIZERS_SAMPLER_H_
#define TF_PLUGIN_CC_CORE_OPTIMIZERS_SAMPLER_H_

#include <cstdint>

#include "cc/core/optimizers/sparse_rows.h"
#include "cc/core/optimizers/step.h"
#include "cc/core/runtime/element_type.h"
#include "cc/core/simd/instruction_set.h"

namespace tf_plugin {

struct SamplerVariable {
  ElementType type;  // Of `weights` and `gradient`; a floating-point type.
  void* weights;
  // pSGLD's mean square or SGHMC's velocity; SGLD has none. It is float64 for float64 weights,
  // else float32: squared gradients do not fit in 16 bits.
  void* slot;
  const void* gradient;
  int64_t id;  // Selects the noise stream.
  // If set, `gradient` holds one slice for each of its indices, and is zero in other rows.
  const SparseRows* rows = nullptr;
  // Leaves the rows without a slice as they are, and counts elements over the others only.
  bool lazy = false;
};

// Updates elements [begin, end). The result does not depend on how a variable is cut into ranges.
void ApplySampler(const SamplerStep& step, const SamplerVariable& variable, int64_t begin,
                  int64_t end, InstructionSet instruction_set);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_OPTIMIZERS_SAMPLER_H_
