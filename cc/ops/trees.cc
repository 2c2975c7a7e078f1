#include "absl/status/status.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tf_plugin {
namespace {

using ::tensorflow::shape_inference::DimensionHandle;
using ::tensorflow::shape_inference::InferenceContext;
using ::tensorflow::shape_inference::ShapeHandle;

constexpr char kTreeCell[] = "cell: {'child_sum', 'nary', 'top_down'}";

absl::Status ScheduleShape(InferenceContext* c) {
  ShapeHandle parents;
  absl::Status status = c->WithRankAtMost(c->input(0), 2, &parents);
  if (!status.ok()) return status;
  c->set_output(0, c->Vector(c->NumElements(parents)));
  for (int output = 1; output < 4; ++output) c->set_output(output, parents);
  return absl::OkStatus();
}

absl::Status LstmShape(InferenceContext* c) {
  ShapeHandle nodes, kernel, state, gates;
  DimensionHandle units;
  absl::Status status = c->WithRankAtLeast(c->input(0), 2, &nodes);
  status.Update(c->WithRank(c->input(2), 2, &kernel));
  if (status.ok()) status = c->Subshape(nodes, 0, -1, &nodes);
  if (status.ok()) status = c->Merge(nodes, c->input(1), &nodes);
  if (status.ok()) status = c->Divide(c->Dim(kernel, 1), 4, true, &units);
  if (status.ok()) status = c->Concatenate(nodes, c->Vector(units), &state);
  if (status.ok()) status = c->Concatenate(nodes, c->Vector(c->Dim(kernel, 1)), &gates);
  if (!status.ok()) return status;
  c->set_output(0, state);
  c->set_output(1, state);
  c->set_output(2, gates);
  return absl::OkStatus();
}

absl::Status LstmGradientShape(InferenceContext* c) {
  bool with_x;
  const absl::Status status = c->GetAttr("with_x", &with_x);
  if (!status.ok()) return status;
  c->set_output(0, with_x ? c->input(0) : c->Vector(0));
  for (int output = 1; output < 4; ++output) c->set_output(output, c->input(output + 1));
  return absl::OkStatus();
}

absl::Status DecodeShape(InferenceContext* c) {
  ShapeHandle strings;
  DimensionHandle splits;
  absl::Status status = c->WithRank(c->input(0), 1, &strings);
  if (status.ok()) status = c->Add(c->Dim(strings, 0), 1, &splits);
  if (!status.ok()) return status;
  c->set_output(0, c->Vector(splits));
  const ShapeHandle nodes = c->Vector(c->UnknownDim());
  for (int output = 1; output < 5; ++output) c->set_output(output, nodes);
  return absl::OkStatus();
}

REGISTER_OP("DecodeTrees")
    .Input("strings: string")
    .Output("row_splits: int64")
    .Output("parents: int32")
    .Output("labels: string")
    .Output("tokens: string")
    .Output("edges: string")
    .Attr("format: {'ptb', 'brackets', 'sexp', 'tree-sitter', 'json', 'py150'} = 'ptb'")
    .Attr("tree_key: string = ''")
    .Attr("label_key: string = ''")
    .Attr("children_key: string = ''")
    .Attr("token_key: string = ''")
    .Attr("edge_key: string = ''")
    .SetShapeFn(DecodeShape)
    .Doc(R"doc(
Parses trees that are written in brackets or in JSON. The nodes of each tree come in preorder, unless
its JSON lists another numbering.

strings: [trees]. Each is UTF-8 text that holds exactly one tree.
row_splits: [trees + 1]. Where each tree's nodes start in the other outputs, and then their length.
parents: [nodes]. An index within the node's tree, or -1 for its root.
tree_key: The key under which a JSON record holds its tree, or '' if the string is the tree itself.
label_key: This and the three keys below are as in `tf_plugin.trees.read`. '' gives the default.
)doc");

REGISTER_OP("TreeSchedule")
    .Input("parents: int32")
    .Output("order: int32")
    .Output("levels: int32")
    .Output("roots: int32")
    .Output("positions: int32")
    .Attr("direction: {'up', 'down'} = 'up'")
    .Attr("arity: int >= 0 = 0")
    .SetShapeFn(ScheduleShape)
    .Doc(R"doc(
Checks a batch of trees, and groups the nodes of all of them by level.

parents: [nodes] or [batch, nodes]. An index within the row, -1 for a root or -2 for padding.
order: Indices into the flattened `parents`, sorted by level, with padding last.
levels: Like `parents`: each node's height for 'up' or depth for 'down'. -1 for padding.
roots: Like `parents`: the index of each node's root within the row. -1 for padding.
positions: Like `parents`: how many siblings come before each node. -1 for padding.
arity: The most children that a node may have, or 0 for any number.
)doc");

REGISTER_OP("TreeLSTM")
    .Input("x: T")
    .Input("parents: int32")
    .Input("kernel: T")
    .Input("recurrent_kernel: T")
    .Input("bias: T")
    .Output("h: T")
    .Output("c: T")
    .Output("gates: T")
    .Attr("T: {float, double}")
    .Attr(kTreeCell)
    .Attr("leaf_inputs_only: bool = false")
    .Attr("with_initial_state: bool = false")
    .SetShapeFn(LstmShape)
    .Doc(R"doc(
Runs a Tree-LSTM over a batch of trees. Gates lie in the order input, output, update, forget.

x: The shape of `parents`, then features.
parents: As for TreeSchedule.
kernel: [features, 4 units].
recurrent_kernel: [arity * units, (3 + arity) * units], where arity is 1 unless the cell is 'nary'.
bias: [4 units].
h: The shape of `parents`, then units. Zero for padding.
gates: For TreeLSTMGrad alone. No gradient flows through it.
leaf_inputs_only: Whether the rows of `x` for nodes with children count as zeros.
with_initial_state: For 'top_down'. Whether each row of `x` ends with 2 units more, which for a root
  are the h and c that it gets in place of a parent's.
)doc");

REGISTER_OP("TreeLSTMGrad")
    .Input("x: T")
    .Input("parents: int32")
    .Input("kernel: T")
    .Input("recurrent_kernel: T")
    .Input("bias: T")
    .Input("h: T")
    .Input("c: T")
    .Input("gates: T")
    .Input("h_gradient: T")
    .Input("c_gradient: T")
    .Output("x_gradient: T")
    .Output("kernel_gradient: T")
    .Output("recurrent_kernel_gradient: T")
    .Output("bias_gradient: T")
    .Attr("T: {float, double}")
    .Attr(kTreeCell)
    .Attr("leaf_inputs_only: bool = false")
    .Attr("with_x: bool = true")
    .Attr("with_initial_state: bool = false")
    .SetShapeFn(LstmGradientShape)
    .Doc(R"doc(
The gradients of TreeLSTM, given its inputs and outputs.

x_gradient: Like `x`, or of shape [0] unless `with_x`.
)doc");

}  // namespace
}  // namespace tf_plugin
