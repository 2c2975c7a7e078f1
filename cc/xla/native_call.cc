#include "cc/xla/native_call.h"

#include <algorithm>
#include <set>
#include <vector>

#include "cc/xla/hosted_kernel.h"
#include "tensorflow/compiler/tf2xla/shape_util.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/public/version.h"

#include "xla/hlo/builder/xla_builder.h"

namespace tf_plugin {
namespace {

// By the op's shape function.
absl::StatusOr<std::vector<xla::Shape>> OutputShapes(tf::XlaOpKernelContext* context) {
  std::vector<xla::Shape> shapes;
  if (context->num_outputs() == 0) return shapes;
  std::vector<tf::PartialTensorShape> input_shapes;
  std::vector<std::optional<tf::Tensor>> constants(context->num_inputs());
  std::vector<const tf::Tensor*> constant_pointers;
  for (int i = 0; i < context->num_inputs(); ++i) {
    input_shapes.push_back(ShapeOf(context, i));
    if (context->input_type(i) == tf::DT_INT32) constants[i] = SmallConstant(context, i);
    constant_pointers.push_back(constants[i] ? &*constants[i] : nullptr);
  }
  const tf::OpRegistrationData& op =
      *tf::OpRegistry::Global()->LookUp(context->op_kernel().type_string());
  tf::shape_inference::InferenceContext inference(TF_GRAPH_DEF_VERSION, context->op_kernel().def(),
                                                  op.op_def, input_shapes, constant_pointers, {},
                                                  {});
  absl::Status status = inference.construction_status();
  if (status.ok()) status = inference.Run(op.shape_inference_fn);
  for (int i = 0; status.ok() && i < context->num_outputs(); ++i) {
    if (!inference.FullyDefined(inference.output(i))) return NeedsStaticShapes(context);
    tf::TensorShapeProto proto;
    tf::TensorShape shape;
    inference.ShapeHandleToProto(inference.output(i), &proto);
    // XLA aborts the process where a size in bytes overflows, even that of an empty array's rows.
    double elements = 1;
    for (const auto& axis : proto.dim()) elements *= std::max<int64_t>(axis.size(), 1);
    if (elements > 0x1p56) {
      return absl::InvalidArgumentError(
          "an output of shape " + inference.DebugString(inference.output(i)) + " is too large");
    }
    status = tf::TensorShape::BuildTensorShape(proto, &shape);
    status.Update(tf::TensorShapeToXLAShape(context->op_kernel().output_type(i), shape,
                                            &shapes.emplace_back()));
  }
  if (!status.ok()) return status;
  return shapes;
}

}  // namespace

absl::Status CallNativeKernel(tf::XlaOpKernelContext* context) {
  std::vector<xla::XlaOp> operands(context->num_inputs());
  std::vector<xla::Shape> operand_shapes;
  absl::StatusOr<std::vector<xla::Shape>> result_shapes = OutputShapes(context);
  if (!result_shapes.ok()) return result_shapes.status();
  std::vector<std::pair<xla::ShapeIndex, std::pair<int64_t, xla::ShapeIndex>>> aliases;
  std::vector<tf::DataType> variable_types;
  std::set<const tf::XlaResource*> variables;
  for (int i = 0; i < context->num_inputs(); ++i) {
    tf::DataType dtype = context->input_type(i);
    tf::TensorShape shape = ShapeOf(context, i);
    const bool is_variable = dtype == tf::DT_RESOURCE;
    if (is_variable) {
      if (!variables.insert(context->InputExpression(i).resource()).second) {
        return absl::InvalidArgumentError("two inputs are the same variable");
      }
      absl::Status status = context->GetVariableTypeAndShape(i, &dtype, &shape);
      if (status.ok()) status = context->ReadVariableInput(i, dtype, &shape, &operands[i]);
      if (!status.ok()) return status;
    } else {
      operands[i] = context->Input(i);
    }
    const absl::StatusOr<xla::Shape> actual = context->builder()->GetShape(operands[i]);
    if (!actual.ok()) return actual.status();
    if (!actual->is_static()) return NeedsStaticShapes(context);
    operand_shapes.push_back(xla::ShapeUtil::MakeShapeWithDescendingLayout(actual->element_type(),
                                                                           actual->dimensions()));
    if (is_variable) {
      auto& [result, operand] = aliases.emplace_back();
      result.push_back(result_shapes->size());
      operand.first = i;
      result_shapes->push_back(operand_shapes.back());
      variable_types.push_back(dtype);
    }
  }
  const xla::XlaOp results =
      xla::CustomCallWithLayout(context->builder(), HostedKernelTarget(), operands,
                                xla::ShapeUtil::MakeTupleShape(*result_shapes), operand_shapes,
                                "{node = \"" + Describe(context->op_kernel().def()) + "\"}", false,
                                aliases, nullptr, xla::SCHEDULE_NONE, xla::API_VERSION_TYPED_FFI);
  const int outputs = context->num_outputs();
  for (int i = 0; i < outputs; ++i) context->SetOutput(i, xla::GetTupleElement(results, i));
  absl::Status status;
  for (size_t i = 0; i < variable_types.size(); ++i) {
    status.Update(
        context->AssignVariable(i, variable_types[i], xla::GetTupleElement(results, outputs + i)));
  }
  return status;
}

}  // namespace tf_plugin
