#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tf_plugin {
namespace {

using ::tensorflow::shape_inference::BroadcastBinaryOpOutputShapeFnHelper;
using ::tensorflow::shape_inference::InferenceContext;
using ::tensorflow::shape_inference::ShapeHandle;

// Whatever works with a graph's shapes may abort the process if their product overflows.
absl::Status CheckSize(InferenceContext* c, ShapeHandle shape) {
  double elements = 1;
  for (int axis = 0; axis < c->Rank(shape); ++axis)
    elements *= std::max<int64_t>(c->Value(c->Dim(shape, axis)), 1);
  if (elements <= 0x1p56) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("an output of shape ", c->DebugString(shape), " is too large"));
}

absl::Status CFunctionShapes(InferenceContext* c) {
  int shapes;
  std::vector<tensorflow::DataType> arrays;
  absl::Status status = c->GetAttr("N", &shapes);
  status.Update(c->GetAttr("Tin", &arrays));
  if (!status.ok()) return status;
  if (shapes != 0 && c->num_outputs() != shapes) {
    return absl::InvalidArgumentError(
        absl::StrCat("there are ", shapes, " shapes for ", c->num_outputs(), " outputs"));
  }
  ShapeHandle shape = c->Scalar();
  for (size_t i = 0; status.ok() && shapes == 0 && i < arrays.size(); ++i)
    status = BroadcastBinaryOpOutputShapeFnHelper(c, shape, c->input(i), true, &shape);
  for (int i = 0; status.ok() && i < c->num_outputs(); ++i) {
    if (shapes != 0) status = c->MakeShapeFromShapeTensor(c->num_inputs() - shapes + i, &shape);
    if (status.ok()) status = CheckSize(c, shape);
    if (status.ok()) c->set_output(i, shape);
  }
  return status;
}

REGISTER_OP("CFunction")
    .Input("inputs: Tin")
    .Input("scalars: Tscalars")
    .Input("shapes: N * int32")
    .Output("outputs: Tout")
    .Attr("T: {float, double}")
    .Attr("Tin: list(type) >= 0")
    .Attr("Tscalars: list({float, double, int64, int32, uint8}) >= 0")
    .Attr("N: int >= 0")
    .Attr("Tout: list(type)")
    .Attr("op_name: string")
    .Attr("function: string")
    .Attr("defined_in: string")
    .SetShapeFn(CFunctionShapes)
    .Doc(R"doc(
Calls one of the C functions that tf_plugin.extend.c_op has registered in this process.

scalars: What never broadcasts: scalars of type T or int64, which are passed by value, and the lists
  and strings of attributes, as vectors.
shapes: The shape of each output, for a function of whole tensors. With none, the function is
  element-wise: its inputs broadcast, and they and its outputs are of type T.
op_name: The name that c_op was given.
function: Which of the op's functions to call, with the kinds of its arguments.
defined_in: The Python module that defines the op. It is used only in error messages.
)doc");

}  // namespace
}  // namespace tf_plugin
