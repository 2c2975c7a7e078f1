#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cc/core/elementwise/shapes.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tf_plugin {
namespace {

using ::tensorflow::shape_inference::BroadcastBinaryOpOutputShapeFnHelper;
using ::tensorflow::shape_inference::InferenceContext;
using ::tensorflow::shape_inference::ShapeHandle;

absl::Status ApplyAxes(InferenceContext* c, const Instruction& instruction, ShapeHandle& shape) {
  if (!c->RankKnown(shape)) {
    if (instruction.kind == Instruction::kAxesSize) shape = c->Scalar();
    return absl::OkStatus();
  }
  Shape sizes;
  for (int axis = 0; axis < c->Rank(shape); ++axis) sizes.push_back(c->Value(c->Dim(shape, axis)));
  if (const std::string fault = ApplyAxes(instruction, sizes); !fault.empty()) {
    return absl::InvalidArgumentError(fault);
  }
  return c->MakeShapeFromPartialTensorShape(tensorflow::PartialTensorShape(sizes), &shape);
}

absl::Status RegionShapes(InferenceContext* c) {
  std::string text;
  Region region;
  absl::Status status = c->GetAttr("region", &text);
  if (!status.ok()) return status;
  if (const std::string fault = DecodeRegion(text, region); !fault.empty()) {
    return absl::InvalidArgumentError(fault);
  }
  if (region.inputs != c->num_inputs() ||
      static_cast<int>(region.outputs.size()) != c->num_outputs()) {
    return absl::InvalidArgumentError(absl::StrCat("the region has ", region.inputs, " inputs and ",
                                                   region.outputs.size(), " outputs; got ",
                                                   c->num_inputs(), " and ", c->num_outputs()));
  }
  std::vector<ShapeHandle> shapes;
  for (const Instruction& instruction : region.instructions) {
    ShapeHandle shape =
        instruction.kind == Instruction::kInput ? c->input(instruction.index) : c->Scalar();
    for (const int32_t operand : instruction.operands) {
      status = BroadcastBinaryOpOutputShapeFnHelper(c, shape, shapes[operand], true, &shape);
      if (!status.ok()) return status;
    }
    if (instruction.has_axes() && !(status = ApplyAxes(c, instruction, shape)).ok()) return status;
    shapes.push_back(instruction.kind == Instruction::kSumTo ? shapes[instruction.operands[1]]
                                                             : shape);
  }
  for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, shapes[region.outputs[i]]);
  return absl::OkStatus();
}

REGISTER_OP("FusedElementwise")
    .Input("inputs: Tin")
    .Output("outputs: Tout")
    .Attr("T: {float, double}")
    .Attr("Tin: list({float, double, bool, half, bfloat16}) >= 0")
    .Attr("Tout: list({float, double, bool, half, bfloat16})")
    .Attr("region: string")
    .SetShapeFn(RegionShapes)
    .Doc(R"doc(
Evaluates element-wise ops and reductions together, with the backends that the region names.

inputs: Each is of type T or bool, as is each output. If T is float, it may also have 16 bits.
region: The ops, as text with a version.
)doc");

}  // namespace
}  // namespace tf_plugin
