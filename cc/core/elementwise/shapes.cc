#include "cc/core/elementwise/shapes.h"

#include <algorithm>

namespace tf_plugin {
namespace {

bool BroadcastInto(Shape& shape, const Shape& other) {
  if (other.size() > shape.size()) shape.insert(shape.begin(), other.size() - shape.size(), 1);
  auto size = shape.rbegin();
  for (auto theirs = other.rbegin(); theirs != other.rend(); ++theirs, ++size) {
    if (*size == 1) *size = *theirs;
    if (*theirs != 1 && *theirs != *size) return false;
  }
  return true;
}

}  // namespace

std::string ShapeText(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ",") + std::to_string(size);
  return "[" + text + "]";
}

int64_t SizeOf(const Shape& shape) {
  if (std::count(shape.begin(), shape.end(), 0) > 0) return 0;
  int64_t size = 1;
  for (const int64_t axis : shape) {
    if (__builtin_mul_overflow(size, axis, &size) || size > int64_t{1} << 56) return -1;
  }
  return size;
}

std::string ApplyAxes(const Instruction& instruction, Shape& shape) {
  const bool inserts = instruction.kind == Instruction::kInsertAxes;
  const size_t rank = shape.size() + inserts * __builtin_popcountll(instruction.axes);
  if (rank > 63 || instruction.axes >> rank != 0) {
    return "an axis is out of range for the shape " + ShapeText(shape);
  }
  Shape result;
  auto size = shape.begin();
  for (size_t back = rank; back-- > 0;) {
    if ((instruction.axes >> back & 1) == 0) {
      result.push_back(*size++);
    } else if (instruction.kind != Instruction::kDropAxes) {
      result.push_back(1);
      size += !inserts;
    } else if (const int64_t dropped = *size++; dropped != 1 && dropped != -1) {
      return "only axes of size 1 can be dropped from the shape " + ShapeText(shape);
    }
  }
  shape = instruction.kind == Instruction::kAxesSize ? Shape() : result;
  return "";
}

std::string FindShapes(const Region& region, const std::vector<Shape>& input_shapes,
                       std::vector<ValueShapes>& shapes) {
  shapes.clear();
  for (const Instruction& instruction : region.instructions) {
    Shape shape;
    if (instruction.kind == Instruction::kInput) shape = input_shapes[instruction.index];
    for (const int32_t operand : instruction.operands) {
      const Shape before = shape;
      if (!BroadcastInto(shape, shapes[operand].result)) {
        return "Incompatible shapes: " + ShapeText(before) + " vs. " +
               ShapeText(shapes[operand].result);
      }
    }
    Shape result =
        instruction.kind == Instruction::kSumTo ? shapes[instruction.operands[1]].result : shape;
    if (instruction.has_axes()) {
      if (std::string fault = ApplyAxes(instruction, result); !fault.empty()) return fault;
    }
    // Reducing an empty axis can leave more elements than there were.
    if (SizeOf(shape) < 0 || SizeOf(result) < 0)
      return "the shape " + ShapeText(shape) + " is too large";
    shapes.push_back({std::move(result), std::move(shape)});
  }
  return "";
}

}  // namespace tf_plugin
