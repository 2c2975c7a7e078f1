// Runs a region on threads. Results do not depend on their number.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_EVALUATE_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_EVALUATE_H_

#include <functional>
#include <string>
#include <vector>

#include "cc/core/elementwise/executable.h"
#include "cc/core/runtime/workers.h"

namespace tf_plugin {

// Writes `count` elements of an input from `first` on, in the type that the region computes in.
using Source = std::function<void(int64_t first, int64_t count, void* out)>;

struct Arguments {
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  ForeignFunctions functions;
  // Empty, or one for each input. An input that has a source is made a block at a time, as needed.
  std::vector<Source> sources;
};

// Returns an error message if a backend's function fails, or else "". May throw std::bad_alloc.
template <class T>
std::string Evaluate(const Executable<T>& executable, const Arguments& arguments,
                     const Workers& workers);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_EVALUATE_H_
