// Which vector instructions the kernels run on.
#ifndef TF_PLUGIN_CC_CORE_SIMD_INSTRUCTION_SET_H_
#define TF_PLUGIN_CC_CORE_SIMD_INSTRUCTION_SET_H_

#include <string>
#include <string_view>
#include <vector>

namespace tf_plugin {

// kBaseline is what every CPU of the architecture has: SSE2 on x86-64. On aarch64 that is NEON,
// which goes by its own name.
enum class InstructionSet { kBaseline, kNeon, kAvx2, kAvx512 };

std::string_view Name(InstructionSet instruction_set);

// Those this CPU can run, narrowest first. Never empty.
std::vector<InstructionSet> SupportedInstructionSets();

struct InstructionSetChoice {
  InstructionSet instruction_set;
  std::string error;  // Empty unless the cap was not understood.
};

// The widest of `supported` that is no wider than the one named `cap`. An empty cap allows all.
InstructionSetChoice ChooseInstructionSet(std::string_view cap,
                                          const std::vector<InstructionSet>& supported);

// The choice for this CPU under TF_PLUGIN_SIMD, as the variable stood when the library loaded.
const InstructionSetChoice& ActiveInstructionSet();

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_SIMD_INSTRUCTION_SET_H_
