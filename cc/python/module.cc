// tf_plugin._native._core: the parts of the core that Python reaches without TensorFlow.
#include <string>
#include <vector>

#include "cc/core/simd/instruction_set.h"
#include "pybind11/pybind11.h"
#include "pybind11/stl.h"

namespace tf_plugin {
namespace {

std::string_view ActiveName() {
  const InstructionSetChoice& choice = ActiveInstructionSet();
  if (!choice.error.empty()) throw pybind11::value_error(choice.error);
  return Name(choice.instruction_set);
}

std::vector<std::string_view> SupportedNames() {
  std::vector<std::string_view> names;
  for (const InstructionSet supported : SupportedInstructionSets())
    names.push_back(Name(supported));
  return names;
}

}  // namespace
}  // namespace tf_plugin

PYBIND11_MODULE(_core, module) {
  module.def("instruction_set", &tf_plugin::ActiveName, "The instruction set the kernels run on.");
  module.def("supported_instruction_sets", &tf_plugin::SupportedNames,
             "Those this CPU can run, narrowest first.");
}
