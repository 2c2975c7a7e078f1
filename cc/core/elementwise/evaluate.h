// Runs a region's plan. Results do not depend on the number of threads.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_EVALUATE_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_EVALUATE_H_

#include <memory>
#include <string>
#include <vector>

#include "cc/core/elementwise/foreign.h"
#include "cc/core/elementwise/plan.h"
#include "cc/core/runtime/workers.h"
#include "cc/core/simd/instruction_set.h"

namespace tf_plugin {

struct Evaluation {
  const Region& region;
  const Plan& plan;
  // One for each call in the region.
  std::vector<std::shared_ptr<const ForeignFunction>> functions;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
};

// Returns an error message if a backend's function fails, or else "". May throw std::bad_alloc.
template <class T>
std::string Evaluate(const Evaluation& evaluation, const Workers& workers,
                     InstructionSet instruction_set);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_EVALUATE_H_
