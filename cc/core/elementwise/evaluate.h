// Runs a region on threads. Results do not depend on their number.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_EVALUATE_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_EVALUATE_H_

#include <string>
#include <vector>

#include "cc/core/elementwise/executable.h"
#include "cc/core/runtime/workers.h"

namespace tf_plugin {

struct Arguments {
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  ForeignFunctions functions;
};

// Returns an error message if a backend's function fails, or else "". May throw std::bad_alloc.
template <class T>
std::string Evaluate(const Executable<T>& executable, const Arguments& arguments,
                     const Workers& workers);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_EVALUATE_H_
