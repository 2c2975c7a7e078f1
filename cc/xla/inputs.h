// What XLA knows of an op's inputs as it compiles.
#ifndef TF_PLUGIN_CC_XLA_INPUTS_H_
#define TF_PLUGIN_CC_XLA_INPUTS_H_

#include <cstdint>
#include <optional>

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

inline std::optional<tf::Tensor> SmallConstant(tf::XlaOpKernelContext* context, int input) {
  constexpr int64_t kLargestUsefulConstant = 8;  // One transform.
  if (ShapeOf(context, input).num_elements() > kLargestUsefulConstant) return std::nullopt;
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
