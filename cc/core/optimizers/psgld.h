// One step of preconditioned stochastic gradient Langevin dynamics (Li et al. 2016).
#ifndef TF_PLUGIN_CC_CORE_OPTIMIZERS_PSGLD_H_
#define TF_PLUGIN_CC_CORE_OPTIMIZERS_PSGLD_H_

#include <cstdint>

#include "cc/core/simd/element_type.h"
#include "cc/core/simd/instruction_set.h"

namespace tf_plugin {

struct PsgldStep {
  double learning_rate;
  double temperature;
  double data_size;
  double prior_stddev;  // Infinite for no prior.
  double rho;
  double epsilon;
  int64_t freeze_after;  // Negative for never.
  int64_t seed;
  int64_t step;  // How many steps came before this one.
};

struct PsgldVariable {
  ElementType type;  // Of `weights` and `gradient`; a floating-point type.
  void* weights;
  const void* gradient;
  // float64 for float64 weights, else float32: squared gradients do not fit in 16 bits.
  void* mean_square;
  int64_t id;  // Selects the noise stream.
};

// Updates elements [begin, end). The result does not depend on how a variable is cut into ranges.
void ApplyPsgld(const PsgldStep& step, const PsgldVariable& variable, int64_t begin, int64_t end,
                InstructionSet instruction_set);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_OPTIMIZERS_PSGLD_H_
