// What XLA knows of an op's inputs as it compiles.
#ifndef TF_PLUGIN_CC_XLA_INPUTS_H_
#define TF_PLUGIN_CC_XLA_INPUTS_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "tensorflow/compiler/tf2xla/xla_compiler.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"

namespace tf_plugin {

namespace tf = ::tensorflow;

inline const tf::TensorShape& ShapeOf(tf::XlaOpKernelContext* context, int input) {
  return context->op_kernel_context()->input(input).shape();
}

inline bool OnCpu(tf::XlaOpKernelContext* context) {
  return context->compiler()->options().device_type.type_string() == tf::DEVICE_CPU_XLA_JIT;
}

inline bool MustBeConstant(tf::XlaOpKernelContext* context, int input) {
  std::vector<int> inputs;
  return tf::XlaOpRegistry::CompileTimeConstantInputs(context->op_kernel(), &inputs).ok() &&
         std::count(inputs.begin(), inputs.end(), input) > 0;
}

inline std::optional<tf::Tensor> SmallConstant(tf::XlaOpKernelContext* context, int input) {
  constexpr int64_t kLargestUsefulConstant = 8;  // One transform.
  if (ShapeOf(context, input).num_elements() > kLargestUsefulConstant) return std::nullopt;
  // XLA's search for a value can abort the process where the value comes from a call, so it is
  // asked only for values that are made of constants, or that the op cannot do without.
  if (!MustBeConstant(context, input) &&
      !context->builder()->IsConstant(context->Input(input)).value_or(false)) {
    return std::nullopt;
  }
  // An input that cannot be evaluated now is simply not a constant.
  return context->InputExpression(input)
      .ResolveConstant(context->compiler()->client())
      .value_or(std::nullopt);
}

inline absl::Status NeedsStaticShapes(tf::XlaOpKernelContext* context) {
  return absl::UnimplementedError(context->op_kernel().type_string() +
                                  " needs shapes that do not depend on the data");
}

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_XLA_INPUTS_H_
