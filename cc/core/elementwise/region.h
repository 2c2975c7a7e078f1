// A fused region, and the decoder of its text. docs/elementwise.md describes the format.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_REGION_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_REGION_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tf_plugin {

constexpr int kRegionVersion = 1;
constexpr int kMostInstructions = 1 << 20;
constexpr int kMostOperands = 8;

// An instruction's value has the shape that its operands broadcast to, except for kSumTo.
struct Instruction {
  enum Kind {
    kInput,
    kConstant,
    kOperation,
    kCall,           // A backend's function.
    kBroadcastLike,  // The first operand. Only the shape of the second is used.
    kSumTo,          // The first operand, summed down to the shape of the second.
  };
  Kind kind;
  int index = 0;  // Which input, operation or call this is.
  double constant = 0;
  std::vector<int32_t> operands;  // Earlier instructions.

  // The number of operands whose values are read, and not only their shapes.
  size_t value_operands() const {
    return kind == kBroadcastLike || kind == kSumTo ? 1 : operands.size();
  }
};

struct Region {
  struct Call {
    std::string backend, pattern;
    size_t arity;
  };
  std::vector<Instruction> instructions;
  std::vector<Call> calls;
  std::vector<int32_t> outputs;
  int inputs = 0;
};

// Returns an error message if the text is invalid, or else "".
std::string DecodeRegion(std::string_view text, Region& region);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_REGION_H_
