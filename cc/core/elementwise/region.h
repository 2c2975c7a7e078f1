// A fused region, and the decoder of its text. docs/elementwise.md describes the format.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_REGION_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_REGION_H_

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace tf_plugin {

constexpr int kRegionVersion = 2;
constexpr int kMostInstructions = 1 << 20;
constexpr int kMostOperands = 8;

// How the elements of an array lie in memory. kWide is the type that the region computes in.
// An output that is kUnused is not computed.
enum class Storage { kWide, kFloat16, kBfloat16, kBool, kUnused };

template <class T>
constexpr int64_t BytesOf(Storage storage) {
  return storage == Storage::kWide ? sizeof(T) : storage == Storage::kBool ? 1 : 2;
}

enum class Reduction { kSum, kMax, kMin };

// The result of reducing no elements.
constexpr double StartOf(Reduction reduction) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return reduction == Reduction::kSum ? 0 : reduction == Reduction::kMax ? -kInfinity : kInfinity;
}

// A NaN in either is kept.
template <class T>
T Combine(Reduction reduction, T x, T y) {
  if (reduction == Reduction::kSum) return x + y;
  const T best = reduction == Reduction::kMax ? std::max(x, y) : std::min(x, y);
  return y != y ? y : best;
}

struct Instruction {
  enum Kind {
    kInput,
    kConstant,
    kOperation,      // Its shape is the one that its operands broadcast to.
    kCall,           // A backend's function.
    kBroadcastLike,  // The first operand. Only the shape of the second is used.
    kSumTo,          // The first operand, summed down to the shape of the second.
    kReduce,         // The operand, with `axes` reduced to size 1.
    kDropAxes,       // The operand without `axes`, which have size 1.
    kInsertAxes,     // The operand with new axes of size 1, which are the result's `axes`.
    kAxesSize,       // A scalar: the product of the operand's sizes on `axes`.
  };
  Kind kind;
  int index = 0;  // Which input, operation or call this is.
  double constant = 0;
  std::vector<int32_t> operands;  // Earlier instructions.
  uint64_t axes = 0;              // The lowest bit stands for the last axis.
  Reduction reduction = Reduction::kSum;

  // The number of operands whose values are read, and not only their shapes.
  size_t value_operands() const {
    return kind == kAxesSize ? 0 : kind == kBroadcastLike || kind == kSumTo ? 1 : operands.size();
  }
  bool reduces() const { return kind == kSumTo || kind == kReduce; }
  bool reshapes() const { return kind == kDropAxes || kind == kInsertAxes; }
  bool has_axes() const { return kind >= kReduce; }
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
