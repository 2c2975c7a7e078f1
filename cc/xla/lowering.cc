// An XLA kernel that lowers an op by compiling its portable form, so that each op's mathematics is
// written once. Python traces that form for the shapes and constants that XLA has resolved; the
// other half of the exchange is tf_plugin/_native/lowering.py.
#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tensorflow/compiler/tf2xla/xla_compiler.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
#include "tensorflow/core/common_runtime/function_body.h"
#include "tensorflow/core/common_runtime/function_def_utils.h"
#include "tensorflow/core/common_runtime/graph_constructor.h"
#include "tensorflow/core/framework/kernel_def_builder.h"

#include "xla/hlo/builder/xla_builder.h"

namespace tf_plugin {
namespace {

namespace tf = ::tensorflow;

// The request is the op's NodeDef, with an attribute that describes each input. The reply is a
// FunctionDefLibrary that starts with the function to compile, or else an error message.
using Reply = void (*)(void* destination, bool ok, const char* bytes, size_t size);
using Tracer = void (*)(const char* request, size_t size, Reply reply, void* destination);

constexpr int64_t kLargestUsefulConstant = 8;  // One transform.

Tracer tracer = nullptr;

const tf::TensorShape& ShapeOf(tf::XlaOpKernelContext* context, int input) {
  return context->op_kernel_context()->input(input).shape();
}

class LoweringKernel : public tf::XlaOpKernel {
 public:
  explicit LoweringKernel(tf::OpKernelConstruction* context) : XlaOpKernel(context) {}

  void Compile(tf::XlaOpKernelContext* context) override {
    OP_REQUIRES_VALUE(const tf::FunctionDefLibrary functions, context, Trace(context));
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
    OP_REQUIRES_OK(context, compiler.CompileGraph(options, type_string(), std::move(graph),
                                                  arguments, &result));
    const xla::XlaOp computed = xla::Call(context->builder(), *result.computation, operands);
    for (int i = 0, element = 0; i < context->num_outputs(); ++i) {
      if (result.outputs[i].is_constant) {
        context->SetConstantOutput(i, result.outputs[i].constant_value);
      } else {
        context->SetOutput(i, xla::GetTupleElement(computed, element++));
      }
    }
  }

 private:
  absl::StatusOr<tf::FunctionDefLibrary> Trace(tf::XlaOpKernelContext* context) const {
    tf::NodeDef request = def();
    auto& inputs = *(*request.mutable_attr())["_inputs"].mutable_list();
    for (int i = 0; i < context->num_inputs(); ++i) {
      const absl::StatusOr<xla::Shape> shape = context->InputXlaShape(i);
      if (!shape.ok()) return shape.status();
      if (!shape->is_static()) {
        return absl::UnimplementedError(type_string() +
                                        " needs input shapes that do not depend on the data");
      }
      std::optional<tf::Tensor> constant;
      if (ShapeOf(context, i).num_elements() <= kLargestUsefulConstant) {
        // An input that cannot be evaluated now is simply not a constant.
        constant = context->InputExpression(i)
                       .ResolveConstant(context->compiler()->client())
                       .value_or(std::nullopt);
      }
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
};

}  // namespace
}  // namespace tf_plugin

// Returns false, and registers nothing, if the op has an XLA kernel: a second would abort the
// process. `constant_input` may be null.
extern "C" __attribute__((visibility("default"))) bool TfPluginRegisterLowering(
    const char* op, const char* constant_input, tf_plugin::Tracer tracer) {
  namespace tf = ::tensorflow;
  const std::vector<std::string> lowered = tf::XlaOpRegistry::GetAllRegisteredOps();
  if (std::find(lowered.begin(), lowered.end(), op) != lowered.end()) return false;
  tf_plugin::tracer = tracer;
  const auto make = +[](tf::OpKernelConstruction* context) -> tf::OpKernel* {
    return new tf_plugin::LoweringKernel(context);
  };
  // REGISTER_XLA_OP alone does nothing once any op has run, so the kernels are registered directly.
  auto builder = tf::XlaOpRegistrationBuilder::Name(op);
  if (constant_input != nullptr) builder.CompileTimeConstantInput(constant_input);
  const tf::XlaOpRegistrar metadata(builder.Build(make));
  for (const char* device : {tf::DEVICE_CPU_XLA_JIT, tf::DEVICE_GPU_XLA_JIT}) {
    const tf::kernel_factory::OpKernelRegistrar kernel(
        tf::KernelDefBuilder(op).Device(device).Priority(1).Build(), op, make);
  }
  return true;
}
