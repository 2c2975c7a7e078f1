// Turns a pass into one vector loop in LLVM's language, which keeps its values in registers.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_GENERATOR_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_GENERATOR_H_

#include <cstdint>
#include <string>
#include <vector>

#include "cc/core/elementwise/plan.h"
#include "cc/core/simd/instruction_set.h"

namespace tf_plugin {

// Runs a pass on rows of elements; there is at least one. For each access, it is given the address
// of the first element and the bytes from a row to the next. Reductions add to what is there.
// kPrefetchStreams more addresses and strides follow, of memory that a slow pass prefetches.
using RowKernel = void (*)(char* const* addresses, const int64_t* strides, int64_t rows,
                           int64_t columns);

// What the code needs to know of an access, besides its kind.
struct Stream {
  Storage storage;
  bool moves;  // Whether it goes along a row, or else stays at one element.
};

// Returns a module whose function "kernel" is a RowKernel. The pass must not call a backend.
template <class T>
std::string Generate(const Pass& pass, const std::vector<Stream>& streams, InstructionSet set);

// Two calls of Generate give the same module if they have the same key. No size is part of it.
template <class T>
std::string KeyOfCode(const Pass& pass, const std::vector<Stream>& streams, InstructionSet set);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_GENERATOR_H_
