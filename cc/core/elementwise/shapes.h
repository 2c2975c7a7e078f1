// The shapes of a region's values.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_SHAPES_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_SHAPES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "cc/core/elementwise/broadcast.h"
#include "cc/core/elementwise/region.h"

namespace tf_plugin {

// Returns the number of elements, or -1 if no memory could hold them.
int64_t SizeOf(const Shape& shape);

// Such as "[2,3]".
std::string ShapeText(const Shape& shape);

// Applies the axes of a kReduce, kDropAxes, kInsertAxes or kAxesSize to its operand's shape, where
// -1 is an unknown size. Returns an error message if they do not fit, or else "".
std::string ApplyAxes(const Instruction& instruction, Shape& shape);

struct ValueShapes {
  Shape result;
  Shape operands;  // What the operands broadcast to.
};

// Gives each instruction its shapes. Returns an error message if they do not fit, or else "".
std::string FindShapes(const Region& region, const std::vector<Shape>& input_shapes,
                       std::vector<ValueShapes>& shapes);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_SHAPES_H_
