// Takes a fused optimizer's step: runs regions on many variables, in place.
#ifndef TF_PLUGIN_CC_CORE_OPTIMIZERS_UPDATE_H_
#define TF_PLUGIN_CC_CORE_OPTIMIZERS_UPDATE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "cc/core/elementwise/executable_cache.h"
#include "cc/core/optimizers/update_jobs.h"
#include "cc/core/runtime/element_type.h"
#include "cc/core/runtime/workers.h"

namespace tf_plugin {

constexpr ElementType kTruthType = ElementType::kUint8;

struct UpdateTensor {
  void* data;
  Shape shape;
  ElementType type;
};

struct UpdateArguments {
  std::vector<UpdateTensor> variables, inputs;
  uint64_t seed = 0, step = 0;  // Of the noise.
};

// Returns an error message, and changes nothing, if a tensor does not fit. Otherwise it returns ""
// and sets the `jobs.totals` elements of `totals`. No result depends on the number of threads.
std::string ApplyUpdate(const UpdateJobs& jobs, const UpdateArguments& arguments,
                        InstructionSet instruction_set, ExecutableCache& cache,
                        const Workers& workers, double* totals);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_OPTIMIZERS_UPDATE_H_
