// The XLA kernel of every op. On the CPU it calls the op's native kernel. Elsewhere it compiles the
// portable form, which Python traces for the shapes and constants that XLA has resolved; the other
// half of that exchange is tf_plugin/_native/lowering.py.
#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cc/xla/hosted_kernel.h"
#include "tensorflow/compiler/tf2xla/shape_util.h"
#include "tensorflow/compiler/tf2xla/xla_compiler.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
#include "tensorflow/core/common_runtime/function_body.h"
#include "tensorflow/core/common_runtime/function_def_utils.h"
#include "tensorflow/core/common_runtime/graph_constructor.h"
#include "tensorflow/core/framework/kernel_def_builder.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/public/version.h"

#include "xla/hlo/builder/xla_builder.h"

namespace tf_plugin {
namespace {

namespace tf = ::tensorflow;

// The request is the op's NodeDef, with an attribute that describes each input. The reply is a
// FunctionDefLibrary that starts with the function to compile, or is empty to ask for the
// native kernel; or else an error message.
using Reply = void (*)(void* destination, bool ok, const char* bytes, size_t size);
using Tracer = void (*)(const char* request, size_t size, Reply reply, void* destination);

constexpr int64_t kLargestUsefulConstant = 8;  // One transform.

Tracer tracer = nullptr;

const tf::TensorShape& ShapeOf(tf::XlaOpKernelContext* context, int input) {
  return context->op_kernel_context()->input(input).shape();
}

bool OnCpu(tf::XlaOpKernelContext* context) {
  return context->compiler()->options().device_type.type_string() == tf::DEVICE_CPU_XLA_JIT;
}

std::optional<tf::Tensor> SmallConstant(tf::XlaOpKernelContext* context, int input) {
  if (ShapeOf(context, input).num_elements() > kLargestUsefulConstant) return std::nullopt;
  // An input that cannot be evaluated now is simply not a constant.
  return context->InputExpression(input)
      .ResolveConstant(context->compiler()->client())
      .value_or(std::nullopt);
}

class LoweringKernel : public tf::XlaOpKernel {
 public:
  explicit LoweringKernel(tf::OpKernelConstruction* context) : XlaOpKernel(context) {}

  void Compile(tf::XlaOpKernelContext* context) override {
    if (context->num_inputs() > 0 && context->input_type(0) == tf::DT_RESOURCE) {
      OP_REQUIRES(
          context, OnCpu(context),
          absl::UnimplementedError(type_string() + " compiles only for the CPU. For another "
                                                   "device, trace it with jit_compile=True there"));
      OP_REQUIRES_OK(context, CallNativeKernel(context));
      return;
    }
    OP_REQUIRES_VALUE(const tf::FunctionDefLibrary functions, context, Trace(context));
    if (functions.function().empty()) {
      OP_REQUIRES_OK(context, CallNativeKernel(context));
    } else {
      CompilePortableForm(context, functions);
    }
  }

 private:
  absl::Status CallNativeKernel(tf::XlaOpKernelContext* context) const {
    std::vector<xla::XlaOp> operands(context->num_inputs());
    std::vector<xla::Shape> operand_shapes;
    absl::StatusOr<std::vector<xla::Shape>> result_shapes = OutputShapes(context);
    if (!result_shapes.ok()) return result_shapes.status();
    std::vector<std::pair<xla::ShapeIndex, std::pair<int64_t, xla::ShapeIndex>>> aliases;
    std::vector<tf::DataType> variable_types;
    for (int i = 0; i < context->num_inputs(); ++i) {
      tf::DataType dtype = context->input_type(i);
      tf::TensorShape shape = ShapeOf(context, i);
      const bool is_variable = dtype == tf::DT_RESOURCE;
      if (is_variable) {
        absl::Status status = context->GetVariableTypeAndShape(i, &dtype, &shape);
        if (status.ok()) status = context->ReadVariableInput(i, dtype, &shape, &operands[i]);
        if (!status.ok()) return status;
      } else {
        operands[i] = context->Input(i);
      }
      const absl::StatusOr<xla::Shape> actual = context->builder()->GetShape(operands[i]);
      if (!actual.ok()) return actual.status();
      if (!actual->is_static()) return NeedsStaticShapes();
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
                                  "{node = \"" + Describe(def()) + "\"}", false, aliases, nullptr,
                                  xla::SCHEDULE_NONE, xla::API_VERSION_TYPED_FFI);
    const int outputs = context->num_outputs();
    for (int i = 0; i < outputs; ++i) context->SetOutput(i, xla::GetTupleElement(results, i));
    absl::Status status;
    for (size_t i = 0; i < variable_types.size(); ++i) {
      status.Update(context->AssignVariable(i, variable_types[i],
                                            xla::GetTupleElement(results, outputs + i)));
    }
    return status;
  }

  // By the op's shape function.
  absl::StatusOr<std::vector<xla::Shape>> OutputShapes(tf::XlaOpKernelContext* context) const {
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
    const tf::OpRegistrationData& op = *tf::OpRegistry::Global()->LookUp(type_string());
    tf::shape_inference::InferenceContext inference(TF_GRAPH_DEF_VERSION, def(), op.op_def,
                                                    input_shapes, constant_pointers, {}, {});
    absl::Status status = inference.construction_status();
    if (status.ok()) status = inference.Run(op.shape_inference_fn);
    for (int i = 0; status.ok() && i < context->num_outputs(); ++i) {
      if (!inference.FullyDefined(inference.output(i))) return NeedsStaticShapes();
      tf::TensorShapeProto proto;
      tf::TensorShape shape;
      inference.ShapeHandleToProto(inference.output(i), &proto);
      status = tf::TensorShape::BuildTensorShape(proto, &shape);
      status.Update(tf::TensorShapeToXLAShape(output_type(i), shape, &shapes.emplace_back()));
    }
    if (!status.ok()) return status;
    return shapes;
  }

  absl::Status NeedsStaticShapes() const {
    return absl::UnimplementedError(type_string() + " needs shapes that do not depend on the data");
  }

  void CompilePortableForm(tf::XlaOpKernelContext* context,
                           const tf::FunctionDefLibrary& functions) const {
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

  absl::StatusOr<tf::FunctionDefLibrary> Trace(tf::XlaOpKernelContext* context) const {
    tf::NodeDef request = def();
    (*request.mutable_attr())["_on_cpu"].set_b(OnCpu(context));
    auto& inputs = *(*request.mutable_attr())["_inputs"].mutable_list();
    for (int i = 0; i < context->num_inputs(); ++i) {
      const absl::StatusOr<xla::Shape> shape = context->InputXlaShape(i);
      if (!shape.ok()) return shape.status();
      if (!shape->is_static()) return NeedsStaticShapes();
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
  builder.AllowResourceTypes();
  if (constant_input != nullptr) builder.CompileTimeConstantInput(constant_input);
  const tf::XlaOpRegistrar metadata(builder.Build(make));
  for (const char* device : {tf::DEVICE_CPU_XLA_JIT, tf::DEVICE_GPU_XLA_JIT}) {
    const tf::kernel_factory::OpKernelRegistrar kernel(
        tf::KernelDefBuilder(op).Device(device).Priority(1).Build(), op, make);
  }
  return true;
}
