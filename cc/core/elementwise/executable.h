// A region made ready for inputs of given shapes: its plan, and the code for each pass.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_EXECUTABLE_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_EXECUTABLE_H_

#include <optional>
#include <string>
#include <vector>

#include "cc/core/elementwise/code_cache.h"
#include "cc/core/elementwise/interpreter.h"
#include "cc/core/elementwise/rows.h"

namespace tf_plugin {

// Says why no code is generated for the region, or returns "" if it is.
std::string WhyInterpreted(const Region& region);

template <class T>
struct Executable {
  // Of the code and the interpreter, a pass has one. An empty pass has neither.
  struct ReadyPass {
    CodeCache::Code code;
    std::optional<Rows> rows;
    std::optional<Interpreter<T>> interpreter;
    int64_t cost;  // Of one element, in additions.
  };

  Executable() = default;
  Executable(const Executable&) = delete;

  // Returns an error message if the shapes do not fit, or else "". Without `cache`, it interprets.
  std::string Prepare(const Region& region, const Signature& signature,
                      const std::vector<Shape>& shapes, InstructionSet instruction_set,
                      CodeCache* cache);

  Plan plan;
  std::vector<ReadyPass> passes;
  std::vector<int>
      overwritable_inputs;   // For each output, an input whose memory it may share, or -1.
  bool awaits_code = false;  // Whether preparing again later might give faster code.
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_EXECUTABLE_H_
