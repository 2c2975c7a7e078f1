#include "cc/core/elementwise/region.h"

#include <algorithm>
#include <cstring>
#include <iterator>

#include "cc/core/elementwise/operations.h"
#include "cc/core/runtime/words.h"

namespace tf_plugin {
namespace {

bool ParseOperands(std::string_view words, size_t below, std::vector<int32_t>& operands) {
  while (!words.empty()) {
    uint32_t operand;
    if (!Parse(Take(words, ' '), operand) || operand >= below) return false;
    operands.push_back(operand);
  }
  return true;
}

// Puts a backend's function in place of an instruction.
std::string DecodeClaim(std::string_view words, Region& region) {
  uint32_t claimed;
  if (!Parse(Take(words, ' '), claimed) || claimed >= region.instructions.size() ||
      region.instructions[claimed].kind != Instruction::kOperation) {
    return "only an earlier operation can be claimed";
  }
  const std::string backend(Take(words, ' ')), pattern(Take(words, ' '));
  Instruction call{Instruction::kCall, static_cast<int>(region.calls.size())};
  if (!ParseOperands(words, claimed, call.operands)) return "an operand is not an earlier value";
  if (call.operands.empty() || call.operands.size() > kMostOperands) {
    return "a claim has from 1 to 8 operands";
  }
  region.calls.push_back({backend, pattern, call.operands.size()});
  region.instructions[claimed] = std::move(call);
  return "";
}

struct AxisOp {
  std::string_view name;
  Instruction::Kind kind;
  Reduction reduction = Reduction::kSum;
};

constexpr AxisOp kAxisOps[] = {{"reduce_sum", Instruction::kReduce, Reduction::kSum},
                               {"reduce_max", Instruction::kReduce, Reduction::kMax},
                               {"reduce_min", Instruction::kReduce, Reduction::kMin},
                               {"drop_axes", Instruction::kDropAxes},
                               {"insert_axes", Instruction::kInsertAxes},
                               {"axes_size", Instruction::kAxesSize}};

std::string DecodeLine(std::string_view words, Region& region) {
  const std::string_view name = Take(words, ' ');
  const size_t earlier = region.instructions.size();
  if (name == "claim") return DecodeClaim(words, region);
  if (name == "output") {
    return ParseOperands(words, earlier, region.outputs) ? "" : "an output is not an earlier value";
  }
  if (earlier == kMostInstructions) return "a region has at most 2^20 values";

  Instruction instruction{Instruction::kOperation};
  size_t arity = 0;
  const AxisOp* const axis_op = std::find_if(std::begin(kAxisOps), std::end(kAxisOps),
                                             [&](const AxisOp& op) { return op.name == name; });
  if (name == "input") {
    instruction = {Instruction::kInput, region.inputs++};
  } else if (name == "constant") {
    uint64_t bits;
    if (!Parse(Take(words, ' '), bits, 16)) return "a constant is a float64's bits, in hexadecimal";
    instruction.kind = Instruction::kConstant;
    std::memcpy(&instruction.constant, &bits, sizeof(bits));
  } else if (name == "sum_to" || name == "broadcast_like") {
    instruction.kind = name == "sum_to" ? Instruction::kSumTo : Instruction::kBroadcastLike;
    arity = 2;
  } else if (axis_op != std::end(kAxisOps)) {
    if (!Parse(Take(words, ' '), instruction.axes, 16)) return "axes are a mask, in hexadecimal";
    instruction.kind = axis_op->kind;
    instruction.reduction = axis_op->reduction;
    arity = 1;
  } else if ((instruction.index = FindOperation(name)) >= 0) {
    arity = Operations<float>(InstructionSet::kBaseline)[instruction.index].arity;
  } else {
    return "this op is unknown. A later tf_plugin may have written it";
  }
  if (!ParseOperands(words, earlier, instruction.operands))
    return "an operand is not an earlier value";
  if (instruction.operands.size() != arity)
    return "expected " + std::to_string(arity) + " operands";
  region.instructions.push_back(std::move(instruction));
  return "";
}

}  // namespace

std::string DecodeRegion(std::string_view text, Region& region) {
  region = {};
  if (!IsPrintable(text)) return "the region is not printable ASCII";
  std::string_view header = Take(text, '\n');
  int version;
  if (Take(header, ' ') != "region" || !Parse(header, version)) {
    return "the region does not start with \"region\" and a version";
  }
  if (version < 1 || version > kRegionVersion) {
    return "the region has version " + std::to_string(version) +
           ", and this tf_plugin reads 1 to " + std::to_string(kRegionVersion);
  }
  for (int64_t number = 2; !text.empty(); ++number) {
    const std::string_view line = Take(text, '\n');
    if (const std::string fault = DecodeLine(line, region); !fault.empty()) {
      return "line " + std::to_string(number) + " of the region, \"" +
             std::string(line.substr(0, 60)) + "\": " + fault;
    }
  }
  return region.outputs.empty() ? "the region has no output" : "";
}

}  // namespace tf_plugin
