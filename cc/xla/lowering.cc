// The XLA kernel of every op: it calls the op's native kernel or compiles its portable form.
#include <algorithm>
#include <string>
#include <vector>

#include "cc/xla/native_call.h"
#include "cc/xla/portable_form.h"
#include "tensorflow/core/framework/kernel_def_builder.h"

namespace tf_plugin {
namespace {

Tracer tracer = nullptr;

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
    OP_REQUIRES_VALUE(const tf::FunctionDefLibrary functions, context, Trace(context, tracer));
    if (functions.function().empty()) {
      OP_REQUIRES_OK(context, CallNativeKernel(context));
    } else {
      CompilePortableForm(context, functions);
    }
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
