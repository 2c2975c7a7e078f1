#include "cc/xla/portable_form.h"

#include <memory>
#include <string>
#include <vector>

#include "tensorflow/core/common_runtime/function_body.h"
#include "tensorflow/core/common_runtime/function_def_utils.h"
#include "tensorflow/core/common_runtime/graph_constructor.h"

#include "xla/hlo/builder/xla_builder.h"

namespace tf_plugin {

absl::StatusOr<tf::FunctionDefLibrary> Trace(tf::XlaOpKernelContext* context, Tracer tracer) {
  tf::NodeDef request = context->op_kernel().def();
  (*request.mutable_attr())["_on_cpu"].set_b(OnCpu(context));
  auto& inputs = *(*request.mutable_attr())["_inputs"].mutable_list();
  for (int i = 0; i < context->num_inputs(); ++i) {
    const absl::StatusOr<xla::Shape> shape = context->InputXlaShape(i);
    if (!shape.ok()) return shape.status();
    if (!shape->is_static()) return NeedsStaticShapes(context);
    const std::optional<tf::Tensor> constant = SmallConstant(context, i);
    tf::TensorProto& description = *inputs.add_tensor();
    if (constant) constant->AsProtoTensorContent(&description);
    description.set_dtype(context->input_type(i));
    ShapeOf(context, i).AsProto(description.mutable_tensor_shape());
    inputs.add_b(constant.has_value());
  }

  const std::string bytes = request.SerializeAsString();
  absl::StatusOr<tf::FunctionDefLibrary> answer =
      absl::InternalError("tf_plugin's tracer did not reply");
  tracer(
      bytes.data(), bytes.size(),
      [](void* destination, bool ok, const char* reply, size_t size) {
        auto& answer = *static_cast<absl::StatusOr<tf::FunctionDefLibrary>*>(destination);
        if (!ok) {
          answer = absl::InvalidArgumentError(std::string(reply, size));
        } else if (tf::FunctionDefLibrary functions; functions.ParseFromArray(reply, size)) {
          answer = std::move(functions);
        }
      },
      &answer);
  return answer;
}

void CompilePortableForm(tf::XlaOpKernelContext* context, const tf::FunctionDefLibrary& functions) {
  // The caller's compiler cannot be told of more functions, such as the bodies of loops.
  const tf::FunctionLibraryDefinition library(tf::OpRegistry::Global(), functions);
  tf::XlaCompiler::Options compiler_options = context->compiler()->options();
  compiler_options.flib_def = &library;
  compiler_options.populate_resource_manager = nullptr;
  tf::XlaCompiler compiler(compiler_options);
  std::unique_ptr<tf::FunctionBody> body;
  OP_REQUIRES_OK(context, tf::FunctionDefToBodyHelper(functions.function(0), tf::AttrSlice(),
                                                      &library, &body));
  auto graph = std::make_unique<tf::Graph>(body->graph->flib_def());
  tf::CopyGraph(*body->graph, graph.get());

  std::vector<tf::XlaCompiler::Argument> arguments(context->num_inputs());
  std::vector<xla::XlaOp> operands;
  for (int i = 0; i < context->num_inputs(); ++i) {
    arguments[i].kind = tf::XlaCompiler::Argument::kParameter;
    arguments[i].type = context->input_type(i);
    arguments[i].shape = ShapeOf(context, i);
    operands.push_back(context->Input(i));
  }
  tf::XlaCompiler::CompileOptions options;
  options.is_entry_computation = false;
  tf::XlaCompiler::CompilationResult result;
  OP_REQUIRES_OK(context, compiler.CompileGraph(options, context->op_kernel().type_string(),
                                                std::move(graph), arguments, &result));
  const xla::XlaOp computed = xla::Call(context->builder(), *result.computation, operands);
  for (int i = 0, element = 0; i < context->num_outputs(); ++i) {
    if (result.outputs[i].is_constant) {
      context->SetConstantOutput(i, result.outputs[i].constant_value);
    } else {
      context->SetOutput(i, xla::GetTupleElement(computed, element++));
    }
  }
}

}  // namespace tf_plugin
