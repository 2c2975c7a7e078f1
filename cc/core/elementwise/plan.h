// How a region is evaluated for inputs of given shapes. Values of one shape are computed in one
// pass over it. Only the values that another pass needs are stored.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_PLAN_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_PLAN_H_

#include <cstdint>
#include <string>
#include <vector>

#include "cc/core/elementwise/broadcast.h"
#include "cc/core/elementwise/region.h"

namespace tf_plugin {

// A whole value in memory.
struct Array {
  enum Kind { kInput, kOutput, kScalar, kTemporary };
  Kind kind;
  int index;  // Which input or output this is.
  int64_t size;
  Storage storage = Storage::kWide;
  double scalar = 0;
  // For a temporary that one stage both writes and reads: only a block of it exists at a time.
  bool in_blocks = false;
};

// A pass's use of an array, whose shape broadcasts to the pass's.
struct Access {
  enum Kind { kRead, kWrite, kReduce };
  Kind kind;
  int array;
  Shape shape;
  Broadcast broadcast;
  Reduction reduction = Reduction::kSum;
  int step = 0;  // The step that reads the array, or whose value goes into it.
};

struct Step {
  enum Kind { kRead, kConstant, kOperation, kCall };
  Kind kind;
  int index;  // Which access, operation or call this is.
  double constant = 0;
  std::vector<int> operands;  // Earlier steps.
};

struct Pass {
  Shape shape;
  int64_t size;
  std::vector<Access> accesses;
  std::vector<Step> steps;
};

// Whether the pass has an op that takes long enough for memory to be idle.
bool IsSlow(const Pass& pass);

// Passes that take turns on a block of rows, so that what one stores is still in the cache for the
// next. Every pass's elements are cut into `rows` equal parts.
struct Stage {
  std::vector<int> passes;
  int64_t rows;
};

struct Plan {
  std::vector<Shape> output_shapes;
  std::vector<Array> arrays;
  std::vector<Pass> passes;
  std::vector<Stage> stages;
};

struct Signature {
  std::vector<Storage> inputs, outputs;
};

// Returns an error message if the shapes do not fit, or else "".
std::string MakePlan(const Region& region, const Signature& signature,
                     const std::vector<Shape>& input_shapes, Plan& plan);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_PLAN_H_
