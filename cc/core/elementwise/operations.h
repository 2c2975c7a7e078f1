// The built-in evaluator of each op in tf_plugin/_regions/table.py, found by its name.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_OPERATIONS_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_OPERATIONS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "cc/core/elementwise/region.h"
#include "cc/core/simd/instruction_set.h"

namespace tf_plugin {

constexpr int kPrefetchStreams = 2;

// Truth values are 0 and 1. `out` may be one of the operands.
template <class T>
struct Operation {
  std::string_view name;
  int arity;
  // A slow op also prefetches `size` elements from each of `ahead`, so that memory is not idle.
  bool slow;
  void (*evaluate)(const T* const* operands, T* out, int64_t size, const T* const* ahead);
};

// The operations come in the same order for float and double, and on every instruction set.
template <class T>
const std::vector<Operation<T>>& Operations(InstructionSet instruction_set);

// Returns an index into Operations, or -1 for an unknown name.
int FindOperation(std::string_view name);

// The index of the operation that combines two values of a reduction.
int OperationOf(Reduction reduction);

// `size` must not be 0.
template <class T>
T Reduce(Reduction reduction, const T* values, int64_t size, InstructionSet instruction_set);

// These convert between float32 and a 16-bit `storage`.
void Widen(Storage storage, const void* from, int64_t size, float* to, InstructionSet set);
void Narrow(Storage storage, const float* from, int64_t size, void* to, InstructionSet set);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_OPERATIONS_H_
