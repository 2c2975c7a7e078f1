// Runs a pass one op at a time, on tiles that fit the L1 cache.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_INTERPRETER_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_INTERPRETER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "cc/core/elementwise/foreign.h"
#include "cc/core/elementwise/operations.h"
#include "cc/core/elementwise/plan.h"

namespace tf_plugin {

// One for each call in a region.
using ForeignFunctions = std::vector<std::shared_ptr<const ForeignFunction>>;

// The memory of an array, or of a part of it that starts at element `first`.
struct View {
  char* data;
  int64_t first, element_bytes;

  char* At(int64_t index) const { return data + (index - first) * element_bytes; }
};

// It reads all of a tile's inputs before it writes, so an output may share an input's memory.
template <class T>
class Interpreter {
 public:
  // The plan and the pass must outlive the interpreter.
  Interpreter(const Plan& plan, const Pass& pass, InstructionSet instruction_set);

  int64_t TileSize(const ForeignFunctions& functions) const;
  int64_t ScratchSize(int64_t tile) const { return slots_ * Stride(tile); }

  // Runs the elements from `first` to `end`, given a view for each access. Reductions add to what
  // is there. Returns an error message if a backend's function fails, or else "".
  std::string Run(const View* views, int64_t first, int64_t end, const ForeignFunctions& functions,
                  int64_t tile, T* scratch) const;

 private:
  static constexpr int kInPlace = -1;
  static int64_t Stride(int64_t tile) { return (tile + 15) / 16 * 16; }

  const Array& ArrayOf(int access) const { return plan_.arrays[pass_.accesses[access].array]; }
  bool IsUniform(const Step& step) const;
  void Read(int access, const View& view, int64_t first, int64_t count, T* tile) const;
  void ReadRuns(int access, const View& view, int64_t first, int64_t count, T* tile) const;
  void Write(int access, const View& view, int64_t first, int64_t count, const T* tile) const;
  void Accumulate(int access, const View& view, int64_t first, int64_t count, const T* tile) const;

  const Plan& plan_;
  const Pass& pass_;
  const InstructionSet instruction_set_;
  const std::vector<Operation<T>>& operations_;
  std::vector<int> slot_of_;     // For each step: the tile that holds its value, or kInPlace.
  std::vector<int> prefetched_;  // Accesses.
  int slots_ = 0;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_INTERPRETER_H_
