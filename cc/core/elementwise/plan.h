// How a region is evaluated for inputs of given shapes. Values of one shape are computed in one
// pass over it, a tile at a time, so only values that are smaller than their users are stored.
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
  enum Kind { kInput, kOutput, kConstant, kTemporary };
  Kind kind;
  int index;  // Which input, output or instruction this is.
  int64_t size;
  bool is_bool;
};

// The current tile of a value: in a slot of working memory, or in an array of the pass's shape.
struct Place {
  bool in_slot;
  int index;
};

struct Step {
  enum Kind {
    kCompute,     // `instruction`, from `operands` to `place`.
    kLoad,        // From `array`, broadcast, to `place`.
    kStore,       // From `place` to `array`.
    kAccumulate,  // Adds `place` to `array`, which is smaller.
  };
  Kind kind;
  Place place;
  int array = 0;
  Broadcast broadcast;
  int instruction = 0;
  std::vector<Place> operands;
};

struct Pass {
  int64_t size;
  int slots = 0;
  std::vector<Step> once;  // Loads of scalars, which are the same for every tile.
  std::vector<Step> steps;
  std::vector<int> streams;  // The arrays that are read or written in place.
};

struct Plan {
  std::vector<Shape> output_shapes;
  std::vector<Array> arrays;
  std::vector<int> sums;  // Arrays that start at zero.
  std::vector<Pass> passes;
};

// Returns an error message if the shapes do not fit, or else "". Each vector has an entry for each
// input or output of the region.
std::string MakePlan(const Region& region, const std::vector<Shape>& input_shapes,
                     const std::vector<bool>& bool_inputs, const std::vector<bool>& bool_outputs,
                     Plan& plan);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_PLAN_H_
